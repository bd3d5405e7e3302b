package scenario

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/kube-up/kube-up/test/harness"
)

// Backup makes a backup that only its owner can read, and returns its path.
func Backup(t testing.TB, c *harness.Cluster) string {
	path := filepath.Join(c.Env.Dir, c.Name+".backup")
	run(t, c, "backup", path)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the backup is missing or open to others: %v, %v", info, err)
	}
	return path
}

// Restore changes a cluster that held the data when the backup was made, and restores it; the command is killed
// once. It shows that revisions move forward and a watcher resyncs. It returns what the cluster then holds.
func Restore(t testing.TB, c *harness.Cluster, path string, saved Data) Data {
	later := Write(t, c)
	objects := c.Client.CoreV1().ConfigMaps(namespace)
	extra, err := objects.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "after-backup"}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithNamespace(namespace))
	watcher := factory.Core().V1().ConfigMaps().Lister().ConfigMaps(namespace)
	stop := make(chan struct{})
	defer close(stop)
	factory.Start(stop)
	harness.Eventually(t, "the watcher to see the later object", func() error {
		_, err := watcher.Get(extra.Name)
		return err
	})

	KillAt(t, c, "Stop the machines for the restore", "restore", path)
	run(t, c, "restore", path)
	// Volumes are not in a backup, so the file stays as it is.
	restored := Data{Object: saved.Object, File: later.File}
	restored.Check(t, c)
	c.Kubectl(t, "get", "configmap", extra.Name).Expect(t, 1, "NotFound")
	list, err := objects.List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if revision(t, list.ResourceVersion) <= revision(t, extra.ResourceVersion)+1e6 {
		t.Errorf("the revision went from %s to only %s", extra.ResourceVersion, list.ResourceVersion)
	}
	harness.Eventually(t, "the watcher to resync", func() error {
		object, err := watcher.Get(keeper)
		if _, gone := watcher.Get(extra.Name); err == nil && (gone == nil || object.Data["value"] != saved.Object) {
			return errors.New("it still has the later objects")
		}
		return err
	})
	return restored
}

func revision(t testing.TB, resourceVersion string) int64 {
	t.Helper()
	number, err := strconv.ParseInt(resourceVersion, 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return number
}

// RestoreAfterDown shows that a backup brings a removed cluster back, and that its old credentials work there.
// The flags tell restore where to make the cluster.
func RestoreAfterDown(t testing.TB, c *harness.Cluster, path string, saved Data, flags ...string) *harness.Cluster {
	run(t, c, "down")
	run(t, c, append([]string{"restore", path}, flags...)...)
	old := c.Config
	c = c.Env.Connect(t, c.Name)
	saved.CheckObject(t, c)
	useKubeconfig(t, c)
	c.Kubectl(t, "get", "configmap", keeper,
		"--kubeconfig="+c.Env.WriteFile(t, "empty.kubeconfig", ""), "--server="+c.Config.Host,
		"--certificate-authority="+c.Env.WriteFile(t, "old-ca.crt", string(old.CAData)),
		"--client-certificate="+c.Env.WriteFile(t, "old.crt", string(old.CertData)),
		"--client-key="+c.Env.WriteFile(t, "old.key", string(old.KeyData)),
	).Expect(t, 0)
	c.LoadWorkload(t)
	c.Probe(t, c.Namespace(t))
	return c
}
