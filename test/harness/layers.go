package harness

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// WantUnpackedOnce fails unless that many machines, of all clusters and snapshots, have a path in a layer, and all as
// the same file.
func (e *Env) WantUnpackedOnce(t testing.TB, path string, machines int) {
	t.Helper()
	const layers = "*/*/local/machines/*/disk/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*/fs"
	found, _ := filepath.Glob(filepath.Join(e.Home, layers, path))
	var distinct []os.FileInfo
	for _, file := range found {
		info, err := os.Lstat(file)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(distinct, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			distinct = append(distinct, info)
		}
	}
	if len(found) != machines || len(distinct) != 1 {
		t.Errorf("want one %s for %d machines, but there are %d in %q", path, machines, len(distinct), found)
	}
}
