package scenario

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/test/harness"
)

// writer creates objects without pause, and remembers those that the API acknowledged.
type writer struct {
	stop         func()
	mu           sync.Mutex
	acknowledged []string
}

func startWriter(t testing.TB, c *harness.Cluster) *writer {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	w := &writer{stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			callCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "write-"}}
			object, err := c.Client.CoreV1().ConfigMaps(namespace).Create(callCtx, object, metav1.CreateOptions{})
			cancel()
			if err == nil {
				w.mu.Lock()
				w.acknowledged = append(w.acknowledged, object.Name)
				w.mu.Unlock()
			}
		}
	})
	return w
}

func (w *writer) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.acknowledged)
}

func (w *writer) awaitWrites(t testing.TB) {
	t.Helper()
	want := w.count() + 10
	harness.Eventually(t, "the API to take writes", func() error {
		if have := w.count(); have < want {
			return fmt.Errorf("it acknowledged %d of %d", have, want)
		}
		return nil
	})
}

// check ends the writing, and looks for every acknowledged object.
func (w *writer) check(t testing.TB, c *harness.Cluster) {
	t.Helper()
	w.awaitWrites(t)
	w.stop()
	listed := c.Kubectl(t, "get", "configmaps", "-o=name").Expect(t, 0).Stdout
	for _, name := range w.acknowledged {
		if !strings.Contains(listed, "/"+name+"\n") {
			t.Errorf("the acknowledged write %s is lost", name)
		}
	}
	t.Logf("%d writes were acknowledged", len(w.acknowledged))
}

// GrowMasters takes a cluster from one master to three while it takes writes. The command is killed once,
// while the second master joins.
func GrowMasters(t testing.TB, c *harness.Cluster) {
	w := startWriter(t, c)
	defer w.stop()
	KillAt(t, c, `Configure the machines .*-master-.*(etcd|kube-apiserver)`, "up", "--masters=3")
	run(t, c, "up", "--masters=3")
	if masters := Masters(t, c); len(masters) != 3 {
		t.Fatalf("the masters are %v, want three", masters)
	}
	w.check(t, c)
}

// KillEachMaster powers each of three masters off and on in turn. Meanwhile the API takes writes and loses none,
// and the other masters' controllers lead. Each leader is thus killed at least once.
func KillEachMaster(t testing.TB, c *harness.Cluster, powerOff, powerOn func(machine string)) {
	w := startWriter(t, c)
	defer w.stop()
	for _, master := range Masters(t, c) {
		powerOff(master)
		killed := time.Now()
		w.awaitWrites(t)
		t.Logf("without %s, ten writes took %s", master, time.Since(killed))
		for _, lease := range []string{"kube-controller-manager", "cloud-controller-manager", "kube-scheduler"} {
			awaitOtherLeader(t, c, lease, master, killed)
		}
		t.Logf("without %s, all controllers led after %s", master, time.Since(killed))
		// Its default service account shows that the leading controller manager works.
		c.Namespace(t)
		powerOn(master)
		AwaitUsable(t, c)
	}
	w.check(t, c)
}

func awaitOtherLeader(t testing.TB, c *harness.Cluster, name, killed string, since time.Time) {
	t.Helper()
	harness.Eventually(t, "another "+name+" to lead", func() error {
		lease, err := c.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if spec := lease.Spec; spec.HolderIdentity == nil || *spec.HolderIdentity == "" || strings.HasPrefix(*spec.HolderIdentity, killed+"_") || spec.RenewTime.Time.Before(since) {
			return fmt.Errorf("its lease is %s", spec.String())
		}
		return nil
	})
}

// ReplaceMaster destroys the first of three masters, which founded etcd, while the cluster takes writes. Plain up
// replaces it, and is killed once.
func ReplaceMaster(t testing.TB, c *harness.Cluster, destroy func(machine string)) {
	w := startWriter(t, c)
	defer w.stop()
	masters := Masters(t, c)
	before := Nodes(t, c)[masters[0]]
	w.awaitWrites(t)
	destroy(masters[0])
	w.awaitWrites(t)
	KillAt(t, c, `Bring the masters into etcd .*(etcd|containerd|kubelet)`, "up")
	run(t, c, "up")
	if now := Masters(t, c); len(now) != 3 || Nodes(t, c)[masters[0]].UID == before.UID {
		t.Errorf("the masters are %v, and the first must have a new Node", now)
	}
	c.Run(t, "exec", masters[0], "--", "cat", "/etc/kubernetes/manifests/etcd.manifest").Expect(t, 0, "--initial-cluster-state=existing")
	w.check(t, c)
}

// ShrinkMasters takes a cluster from three masters to one while it takes writes. One is off, and must be the first to go.
// The command is killed once, as the other leaves. It returns the one that stays.
func ShrinkMasters(t testing.TB, c *harness.Cluster, dead string, powerOff func(machine string)) string {
	w := startWriter(t, c)
	defer w.stop()
	w.awaitWrites(t)
	powerOff(dead)
	w.awaitWrites(t)
	KillAt(t, c, `Remove masters .* to leave etcd`, "up", "--masters=1")
	run(t, c, "up", "--masters=1")
	masters := Masters(t, c)
	if len(masters) != 1 || masters[0] == dead {
		t.Fatalf("the masters are %v, want one other than %s", masters, dead)
	}
	if nodes := Nodes(t, c); len(nodes) != 1+len(Workers(t, c)) {
		t.Errorf("the Nodes are %v", slices.Sorted(maps.Keys(nodes)))
	}
	w.check(t, c)
	// Events may have an etcd of their own.
	c.Kubectl(t, "get", "events", "--all-namespaces").Expect(t, 0)
	c.Run(t, "exec", masters[0], "--", "cat", "/var/lib/kube-up/images/index.json").Expect(t, 0, harness.Image)
	return masters[0]
}

// LoseOnlyMaster shows that up makes no empty cluster in the place of one whose data is gone, and that restore works.
func LoseOnlyMaster(t testing.TB, c *harness.Cluster, destroy func(machine string)) {
	backup := filepath.Join(c.Env.Dir, "only.backup")
	run(t, c, "backup", backup)
	destroy(Masters(t, c)[0])
	if result := c.Run(t, "up"); result.Status == 0 || !strings.Contains(result.Stderr, "kube-up restore") {
		t.Fatalf("up does not point to restore: %s", result)
	}
	run(t, c, "restore", backup)
}
