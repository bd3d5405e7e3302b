package harness

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// BuildStandIn compiles test/standin into dir as e2e.test, with its ginkgo beside it.
func BuildStandIn(t testing.TB, dir string) {
	t.Helper()
	_, self, _, _ := runtime.Caller(0)
	for _, args := range [][]string{
		{"test", "-c", "-vet=off", "-ldflags=-s", "-o", filepath.Join(dir, "e2e.test")},
		{"build", "-ldflags=-s", "-o", filepath.Join(dir, "ginkgo"), "github.com/onsi/ginkgo/v2/ginkgo"},
	} {
		build := exec.Command("go", args...)
		build.Dir, build.Env = filepath.Join(self, "../../standin"), append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			t.Fatalf("building the stand-in for e2e.test: %v: %s", err, output)
		}
	}
}

// ServeStandIn returns a KUBERNETES_RELEASE_URL on loopback, whose test archive of every version holds the stand-in.
func ServeStandIn(t testing.TB) string {
	t.Helper()
	dir, members := t.TempDir(), map[string][]byte{}
	BuildStandIn(t, dir)
	for _, name := range []string{"e2e.test", "ginkgo"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		members["kubernetes/test/bin/"+name] = data
	}
	archive := Tar(t, members)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/kubernetes-test-"+runtime.GOOS+"-"+runtime.GOARCH+".tar.gz") {
			_, _ = w.Write(archive)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// KillAtSpec runs kube-up, sends it SIGKILL in the middle of one of the stand-in's specs, and waits until no process of
// the suite is left.
func (e *Env) KillAtSpec(t testing.TB, notes, word string, args ...string) {
	t.Helper()
	order := filepath.Join(notes, word+".hang")
	if err := os.WriteFile(order, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	command := e.Command(t.Context(), e.Binary, args...)
	// A killed run cannot remove its scratch folder.
	command.Stdout, command.Stderr, command.Env = output, output, append(slices.Clone(e.Environ), "TMPDIR="+t.TempDir())
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the spec to begin", func() error {
		if ran, _ := os.ReadFile(filepath.Join(notes, "ran")); strings.Contains(string(ran), word) {
			return nil
		}
		said, _ := os.ReadFile(output.Name())
		return fmt.Errorf("kube-up said:\n%s", said)
	})
	_ = command.Process.Kill()
	_ = command.Wait()
	Eventually(t, "the suite's processes to end", func() error {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if line, _ := os.ReadFile(path); strings.Contains(string(line), "--notes="+notes) {
				return fmt.Errorf("%q is left", line)
			}
		}
		return nil
	})
	if err := os.Remove(order); err != nil {
		t.Fatal(err)
	}
}
