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

// Release is the commit whose clusters, snapshots and backups must keep working.
const Release = "1b5b53a"

// The flags are those of make build, so the libraries come from the Go cache. Tests run as root, who may not own
// the clone.
const buildRelease = `
source=$(mktemp -d) && trap 'rm -rf "$source" "$2.$$"' EXIT
git -c safe.directory="$PWD" archive "$1" | tar -x -C "$source"
cd "$source" && go build -ldflags='-s -w' -o "$2.$$" ./cmd/kube-up && mv "$2.$$" "$2"`

// BuildReleased returns the kube-up of Release. It builds it from the clone's history once, and keeps it in bin.
var BuildReleased = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the clone: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	path := filepath.Join(root, "bin", "kube-up-"+Release)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	build := exec.Command("bash", "-eo", "pipefail", "-c", buildRelease, "bash", Release, path)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s, which needs a clone with its history (git fetch --unshallow): %w: %s", Release, err, output)
	}
	return path, nil
})

// Released returns the same scratch folders, with the kube-up of Release.
func (e *Env) Released(t testing.TB) *Env {
	t.Helper()
	released := *e
	var err error
	if released.Binary, err = BuildReleased(); err != nil {
		t.Fatal(err)
	}
	return &released
}
