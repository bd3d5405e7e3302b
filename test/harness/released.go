package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// BuildReleased returns the released kube-up, which hack/build-released.sh builds from the clone's history.
var BuildReleased = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the clone: %w", err)
	}
	build := exec.Command(filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "hack", "build-released.sh"))
	build.Stderr = os.Stderr
	path, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("building the released kube-up, which needs a clone with its history (git fetch --unshallow): %w", err)
	}
	return strings.TrimSpace(string(path)), nil
})

// Released returns the same scratch folders, with the released kube-up.
func (e *Env) Released(t testing.TB) *Env {
	t.Helper()
	released := *e
	var err error
	if released.Binary, err = BuildReleased(); err != nil {
		t.Fatal(err)
	}
	return &released
}
