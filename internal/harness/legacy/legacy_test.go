package legacy

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/pkg/config"
)

// world is an environment in which nothing can reach a cloud or a user's cluster. It gathers what the scripts say.
type world struct {
	strings.Builder
	dir, binary string
}

func newWorld(t *testing.T, variables ...string) *world {
	w := &world{dir: t.TempDir(), binary: standIn(t)}
	t.Chdir(w.dir)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "PATH" && name != "TMPDIR" {
			t.Setenv(name, "")
		}
	}
	for _, entry := range append([]string{
		"KUBERNETES_PROVIDER=local", "KUBE_UP_ISOLATED=1", "KUBE_UP_SOURCES=conda,go", "KUBE_UP_TREE=" + w.dir,
		"KUBE_UP_HOME=" + w.dir + "/home", "KUBE_UP_CACHE=" + w.dir + "/cache", "KUBECONFIG=" + w.dir + "/kubeconfig",
	}, variables...) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return w
}

func (w *world) host() Host {
	return Host{Binary: w.binary, Stdout: w}
}

func (w *world) context(t *testing.T) context.Context {
	return progress.WithListener(t.Context(), func(event progress.Event) { w.WriteString(event.Message + "\n") })
}

func (w *world) expect(t *testing.T, line string, status int, text string) {
	t.Helper()
	words := strings.Fields(line)
	got, err := Run(w.context(t), w.host(), words[0], words[1:])
	if err != nil {
		w.WriteString(err.Error())
	}
	if got != status || !strings.Contains(w.String(), text) {
		t.Errorf("%s: want status %d and %q, got %d and:\n%s", line, status, text, got, w)
	}
	w.Reset()
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func TestWithoutACluster(t *testing.T) {
	for _, test := range []struct {
		line, variable string
		status         int
		text           string
	}{
		{"kube-down.sh", "NUM_NODES=many", 0, "Done"},
		{"kube-down.sh --help", "X=", 1, "does not take"},
		{"kube-down.sh", "KUBE_DELETE_NODES=false", 1, "KUBE_DELETE_NODES"},
		{"e2e-down.sh", "USER=ann", 0, "no cluster named e2e-test-ann"},
		{"kube-up.sh", "NUM_NODES=many", 1, "NUM_NODES"},
		{"kube-up.sh", "CLUSTER_DNS_CORE_DNS=false", 1, "CLUSTER_DNS_CORE_DNS"},
		{"kube-up.sh", "KUBE_CLUSTER_INITIALIZATION_TIMEOUT=5m", 1, "KUBE_CLUSTER_INITIALIZATION_TIMEOUT"},
		{"kube-up.sh", "KUBERNETES_RELEASE=newest", 1, "KUBERNETES_RELEASE"},
		{"kube-up.sh", "KUBERNETES_RELEASE=ci/latest", 1, "KUBE_UP_SOURCES"},
		{"validate-cluster.sh", "X=", 1, "no cluster named kubernetes"},
		{"log-dump.sh out", "X=", 0, "no logs were collected"},
		{"kubectl.sh version", "KUBECTL_PATH=/absent", 1, "KUBECTL_PATH"},
		{"kube-push.sh", "X=", 1, "kube-up.sh"},
	} {
		t.Run(test.line, func(t *testing.T) { newWorld(t, test.variable).expect(t, test.line, test.status, test.text) })
	}
}

func TestChoiceOfKubernetes(t *testing.T) {
	w := newWorld(t, "KUBE_ROOT=kubernetes")
	expect := func(want, said string) {
		t.Helper()
		r := newRun(w.host(), false)
		spec, err := r.settings(w.context(t), nil)
		if err != nil || strings.TrimPrefix(spec.Kubernetes, w.dir+"/") != want || !strings.Contains(w.String(), said) {
			t.Errorf("want %s and %q, got %s, %v and:\n%s", want, said, spec.Kubernetes, err, w)
		}
		w.Reset()
	}
	expect(config.Default().Kubernetes, "using the default, Kubernetes "+config.Default().Kubernetes)
	write(t, "version", "v1.34.1\n")
	expect("1.34.1", "version says")
	t.Setenv("KUBERNETES_RELEASE", "v1.36.0-alpha.1.7+abc")
	expect("1.36.0-alpha.1.7+abc", "KUBERNETES_RELEASE says")
	for _, dir := range []string{"kubernetes/server", "server", "_output/release-tars"} {
		path := filepath.Join(dir, serverTarball(runtime.GOARCH))
		write(t, path, "")
		expect(path, path)
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestContextName(t *testing.T) {
	for variable, want := range map[string]string{
		"PROJECT=": "local_kubernetes", "PROJECT=p": "p_kubernetes", "KUBE_GCE_INSTANCE_PREFIX=ci": "local_ci", "OVERRIDE_CONTEXT=mine": "mine",
	} {
		r := newRun(newWorld(t, variable).host(), false)
		spec, err := r.settings(t.Context(), nil)
		if got, nameErr := r.contextName(t.Context(), spec); got != want || err != nil || nameErr != nil {
			t.Errorf("%s: got %s, %v, %v", variable, got, err, nameErr)
		}
	}
}

func TestKubectlOfTheTree(t *testing.T) {
	w := newWorld(t)
	path := filepath.Join(w.dir, "platforms", runtime.GOOS, runtime.GOARCH, "kubectl")
	write(t, path, "")
	w.expect(t, "kubectl.sh path", 0, path)
}

func TestAPITimeLimit(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	watch := &apiWatch{limit: time.Millisecond}
	watch.watch(func(progress.Event) {}, cancel)(progress.Event{Kind: "started", Step: health.ControlPlaneCheck})
	if <-ctx.Done(); !watch.waiting.Load() || !strings.Contains(context.Cause(ctx).Error(), "KUBE_CLUSTER_INITIALIZATION_TIMEOUT") {
		t.Errorf("got %v", context.Cause(ctx))
	}
}
