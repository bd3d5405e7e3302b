package layerstore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/files"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lentTree returns a tree with the files, and an item that has been through a master and the host.
func lentTree(t *testing.T, paths ...string) (tree, item string) {
	dir := t.TempDir()
	tree, item = dir+"/tree", dir+"/lent"
	for _, path := range paths {
		path = filepath.Join(tree, path)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(path), 0o644)))
	}
	must(t, KeepUnpacked(t.Context(), tree, dir+"/kept"))
	must(t, Link(t.Context(), dir+"/kept", item))
	return tree, item
}

func TestFilesAreSharedButForThoseThatMustHaveOneLink(t *testing.T) {
	original, item := lentTree(t, "bin/app", "usr/etc/conf", "etc/crontab", "var/spool/cron/root")
	lent, err := Tree(item)
	must(t, err)
	for path, shared := range map[string]bool{"bin/app": true, "usr/etc/conf": true, "etc/crontab": false, "var/spool/cron/root": false} {
		first, err := os.Stat(filepath.Join(original, path))
		must(t, err)
		kept, err := os.Stat(filepath.Join(item, "../kept", treeName, path))
		must(t, err)
		last, err := os.Stat(filepath.Join(lent, path))
		must(t, err)
		if os.SameFile(first, kept) != shared || os.SameFile(kept, last) != shared || first.Size() != last.Size() {
			t.Errorf("%s: want it whole, and shared: %t", path, shared)
		}
	}
}

func TestATreeThatWillNotDoIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(item string) error{
		"3 of its 4 entries": func(item string) error { return os.Remove(item + "/fs/bin/b") },
		"bytes":              func(item string) error { return os.Truncate(item+"/fs/bin/b", 0) },
		"no such file":       func(item string) error { return os.Remove(item + "/" + recordName) },
		"other user ids": func(item string) error {
			return files.WriteJSON(item+"/"+recordName, record{Entries: 4, IDMaps: "0 1000 1 1 100000 65536\n"})
		},
	} {
		_, item := lentTree(t, "bin/a", "bin/b")
		must(t, spoil(item))
		if _, err := Tree(item); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
