//go:build extended

package legacy

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/clustertest"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

// lingerer starts a child in a session of its own, says so in a file, and waits.
const lingerer = `setsid sleep 1000 & echo $! > child.new; mv child.new child; wait`

func wantChildGone(t *testing.T, e *harness.Env) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(read(t, e.Dir, "child")))
	if err != nil || syscall.Kill(pid, 0) == nil {
		t.Errorf("the command's child %d is left (%v)", pid, err)
	}
}

// wantTornDown checks what every run of kube-up test leaves.
func wantTornDown(t *testing.T, e *harness.Env, steps string) {
	t.Helper()
	artifacts := filepath.Join(e.Dir, "_artifacts")
	wantSteps(t, artifacts, steps)
	wantNoClusters(t, e)
	if values := metadata(t, artifacts); values["provider"] != "local" || !strings.HasPrefix(values["revision"], "v1.") {
		t.Errorf("metadata.json holds %v", values)
	}
	wantText(t, "the kubelet's log", read(t, artifacts, "cluster-logs/kubernetes-master/kubelet.log"), "kubelet")
	if _, err := os.Stat(e.Kubeconfig); err == nil {
		t.Error("the user's kubeconfig was written")
	}
}

func TestTestCommand(t *testing.T) {
	t.Run("success with an own build", func(t *testing.T) {
		t.Parallel()
		e := harness.NewEnv(t)
		for name, program := range ownBuild(t) {
			writeProgram(t, e, "tree/_output/bin/"+name, string(program))
		}
		e.Must(t, "test", "--nodes", "0", "--kubernetes", "tree", "--", "sh", "-ec",
			`kubectl version > "$ARTIFACTS/version"; "$0" exec kubernetes-master -- sh -c 'echo marker > /var/log/late.log'`, e.Binary)
		wantTornDown(t, e, "Up Test DumpClusterLogs Down")
		wantText(t, "kubectl version", read(t, e.Dir, "_artifacts/version"), "Server Version: "+ownVersion)
		wantText(t, "the log that the test wrote", read(t, e.Dir, "_artifacts/cluster-logs/kubernetes-master/late.log"), "marker")
	})
	t.Run("failure", func(t *testing.T) {
		t.Parallel()
		e := harness.NewEnv(t)
		e.Run(t, "test", "--nodes", "0", "--", "sh", "-c", "sleep 1000 & echo $! > child; exit 7").Expect(t, 7)
		wantTornDown(t, e, "Up Test! DumpClusterLogs Down")
		wantChildGone(t, e)
	})
	t.Run("timeout", func(t *testing.T) {
		t.Parallel()
		e := harness.NewEnv(t)
		e.Run(t, "test", "--nodes", "0", "--timeout", "5s", "--", "sh", "-c", lingerer).Expect(t, 124, "timed out after 5s")
		wantTornDown(t, e, "Up Test! DumpClusterLogs Down")
		wantChildGone(t, e)
	})
	t.Run("SIGTERM", func(t *testing.T) {
		t.Parallel()
		e := harness.NewEnv(t)
		command := e.Command(t.Context(), e.Binary, "test", "--nodes", "0", "--", "sh", "-c", "trap 'exit 0' TERM; "+lingerer)
		var output strings.Builder
		command.Stdout, command.Stderr = &output, &output
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, "the command to start", func() error {
			_, err := os.Stat(filepath.Join(e.Dir, "child"))
			return err
		})
		// A CI system repeats itself during the teardown.
		harness.Eventually(t, "the teardown to start", func() error {
			_ = command.Process.Signal(syscall.SIGTERM)
			_, err := os.Stat(filepath.Join(e.Dir, "_artifacts/cluster-logs"))
			return err
		})
		if status, err := stream.ExitStatus(command.Wait()); status != 143 || strings.Count(output.String(), "ok   Remove the cluster") != 1 {
			t.Errorf("want status 143 and one teardown, got %d, %v:\n%s", status, err, &output)
		}
		wantTornDown(t, e, "Up Test! DumpClusterLogs Down")
		wantChildGone(t, e)
	})
}

func TestGoHelper(t *testing.T) {
	e := harness.NewEnv(t)
	t.Setenv("KUBE_UP_ISOLATED", "1")
	t.Setenv("KUBE_UP_DEFAULT_KUBERNETES", config.Default().Kubernetes)
	t.Setenv("KUBE_UP_HOME", e.Home)
	t.Setenv("KUBECONFIG", e.Kubeconfig)
	t.Run("test", func(t *testing.T) {
		c := clustertest.New(t, func(spec *config.Spec) { spec.Nodes.Count = 0 })
		nodes, err := kubernetes.NewForConfigOrDie(c.Config).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if err != nil || len(nodes.Items) != 1 || nodes.Items[0].Name != c.Name+"-master" {
			t.Errorf("got the nodes %v, %v", nodes, err)
		}
	})
	wantNoClusters(t, e)
	if _, err := os.Stat(e.Kubeconfig); err == nil {
		t.Error("the user's kubeconfig was written")
	}
}
