// Package harness runs the built kube-up for the real-cluster tests, apart from the user's own clusters.
package harness

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

const commandTimeout = 15 * time.Minute

// Binary returns the kube-up under test. A test that cannot run fails.
func Binary(t testing.TB) string {
	t.Helper()
	path := os.Getenv("KUBE_UP_BINARY")
	if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) || os.Geteuid() != 0 {
		t.Fatal("real-cluster tests need root, and KUBE_UP_BINARY naming the built binary by its absolute path: run make test")
	}
	return path
}

// Kubernetes is the version of the tests' clusters. make test-versions sets the variable.
func Kubernetes() string { return cmp.Or(os.Getenv("TEST_KUBERNETES"), config.Default().Kubernetes) }

// PinnedDefault is the variable that keeps a newer Kubernetes in the shared cache from becoming the tests' default.
func PinnedDefault() string { return "KUBE_UP_DEFAULT_KUBERNETES=" + Kubernetes() }

// Env is a scratch KUBE_UP_HOME and KUBECONFIG, whose clusters have no way out.
type Env struct {
	Binary string
	// Dir holds Home and Kubeconfig, is the commands' working folder, and is free for the test's own files.
	Dir, Home, Kubeconfig string
	Environ               []string
}

// NewEnv returns an Env whose clusters and snapshots go when the test ends.
func NewEnv(t testing.TB) *Env {
	t.Helper()
	// Machines' disks do not belong in a /tmp that may be memory.
	dir, err := os.MkdirTemp("/var/tmp", "kube-up-test-")
	if err != nil {
		t.Fatal(err)
	}
	e := &Env{Binary: Binary(t), Dir: dir, Home: filepath.Join(dir, "home"), Kubeconfig: filepath.Join(dir, "kubeconfig")}
	// The rest of the caller's environment could hold legacy variables.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains([]string{"PATH", "HOME", "KUBE_UP_CACHE", "KUBE_UP_SOURCES"}, name) || strings.HasPrefix(name, "GO") {
			e.Environ = append(e.Environ, entry)
		}
	}
	if os.Getenv("KUBE_UP_SOURCES") == "" {
		e.Environ = append(e.Environ, "KUBE_UP_SOURCES=conda,go")
	}
	e.Environ = append(e.Environ, "KUBE_UP_ISOLATED=1", PinnedDefault(), "KUBE_UP_HOME="+e.Home, "KUBECONFIG="+e.Kubeconfig)
	t.Cleanup(func() { e.clean(t) })
	return e
}

func (e *Env) clean(t testing.TB) {
	clusters, _ := os.ReadDir(filepath.Join(e.Home, "clusters"))
	for _, cluster := range clusters {
		if !cluster.IsDir() {
			continue
		}
		if artifacts := os.Getenv("ARTIFACTS"); t.Failed() && artifacts != "" {
			e.Run(t, "logs", "--name", cluster.Name(), filepath.Join(artifacts, t.Name(), cluster.Name()))
		}
		if result := e.Run(t, "down", "--name", cluster.Name()); result.Status != 0 {
			t.Errorf("leaving %s: %s", e.Dir, result)
			return
		}
	}
	if err := os.RemoveAll(e.Dir); err != nil {
		t.Error(err)
	}
}

// Result is what a command did.
type Result struct {
	Args           []string
	Stdout, Stderr string
	Status         int
}

func (r Result) String() string {
	return fmt.Sprintf("%q exited with %d\nstdout:\n%s\nstderr:\n%s", r.Args, r.Status, r.Stdout, r.Stderr)
}

// Command prepares any program to run in the Env.
func (e *Env) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.WaitDelay = e.Dir, e.Environ, time.Second
	return command
}

// RunProgram runs any program in the Env. Its input may be nil.
func (e *Env) RunProgram(t testing.TB, stdin io.Reader, program string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	command := e.Command(ctx, program, args...)
	var stdout, stderr bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = stdin, &stdout, &stderr
	status, err := stream.ExitStatus(command.Run())
	if err != nil {
		t.Fatalf("running %q: %v", command.Args, err)
	}
	return Result{Args: command.Args, Stdout: stdout.String(), Stderr: stderr.String(), Status: status}
}

// Run runs kube-up.
func (e *Env) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return e.RunProgram(t, nil, e.Binary, args...)
}

// Must runs kube-up, and ends the test unless it succeeds.
func (e *Env) Must(t testing.TB, args ...string) Result {
	t.Helper()
	return e.Run(t, args...).Expect(t, 0)
}

// Expect ends the test unless the command had the status, and printed each of the texts on either stream.
func (r Result) Expect(t testing.TB, status int, texts ...string) Result {
	t.Helper()
	if r.Status != status {
		t.Fatalf("want status %d, but %s", status, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("want %q in the output, but %s", text, r)
		}
	}
	return r
}

// WriteFile writes a file below Dir, and returns its path.
func (e *Env) WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(e.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Eventually ends the test with check's last error unless it succeeds in time. The time is generous: it bounds a
// failure, and measures nothing.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}
