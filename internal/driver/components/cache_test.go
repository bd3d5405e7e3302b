package components

import (
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
)

func TestDamageIsRepaired(t *testing.T) {
	server := serveReleases(t)
	options := mirrored(t, server.url)
	set := obtain(t, options, released())
	program, _ := set.Program("runc")
	index := filepath.Join(options.CacheDir, "index/linux-amd64/runc@"+runcVersion+".json")
	for _, test := range []struct {
		name      string
		damage    func() error
		downloads int
	}{
		{"nothing", func() error { return nil }, 0},
		{"touched", func() error { return os.Chtimes(program.Path, time.Now(), time.Now()) }, 0},
		{"mode", func() error { return os.Chmod(program.Path, 0o600) }, 0},
		{"overwritten", func() error { return os.WriteFile(program.Path, []byte("OFFICIAL RUNC"), 0o755) }, 1},
		{"truncated", func() error { _ = os.Truncate(program.Path, 3); return seal(program.Path) }, 1},
		{"deleted", func() error { return os.Remove(program.Path) }, 1},
		{"index cut", func() error { return os.Truncate(index, 20) }, 1},
		{"index emptied", func() error { return os.WriteFile(index, []byte("{}"), 0o644) }, 1},
	} {
		before := server.count("runc.amd64")
		if err := test.damage(); err != nil {
			t.Fatal(err)
		}
		again := obtain(t, options, released())
		wantContent(t, again, "runc", "official runc")
		info, _ := os.Stat(program.Path)
		if got := server.count("runc.amd64") - before; got != test.downloads || !reflect.DeepEqual(again, set) || info.Mode() != 0o755 {
			t.Errorf("%s: %d downloads, mode %v, set %v", test.name, got, info.Mode(), again)
		}
	}
}

func TestCopiedCacheServesOffline(t *testing.T) {
	options := mirrored(t, serveReleases(t).url)
	obtain(t, options, released())
	copied := t.TempDir()
	if err := os.CopyFS(copied, os.DirFS(options.CacheDir)); err != nil {
		t.Fatal(err)
	}
	options.CacheDir, options.Sources = copied, nil
	wantContent(t, obtain(t, options, released()), "etcd", "official etcd")
	spec := released()
	spec.Konnectivity.Enabled = true
	_, err := Obtain(t.Context(), options, spec)
	wantError(t, err, "konnectivity", copied, "KUBE_UP_SOURCES")
}

func TestParallelRunsDownloadOnce(t *testing.T) {
	server := serveReleases(t)
	options := mirrored(t, server.url)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if _, err := Obtain(t.Context(), options, released()); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if server.count("kubelet") != 1 || server.count(etcdArchive) != 1 {
		t.Errorf("requests: %v", server.requests)
	}
}

func TestOnlyLeftoversOfDeadRunsAreSwept(t *testing.T) {
	options := mirrored(t, serveReleases(t).url)
	c := cache(options.CacheDir)
	live, err := c.open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, c.path("tmp/killed/blob1"), []byte("half"))
	writeFile(t, c.path("tmp/killed.lock"), nil)
	writeFile(t, c.path("tmp/orphan/out"), nil)
	obtain(t, options, released())
	if left, _ := filepath.Glob(c.path("tmp/*")); !reflect.DeepEqual(left, []string{live.dir, live.dir + ".lock"}) {
		t.Errorf("left: %q", left)
	}
	live.close()
}

func TestImport(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	set, target := obtain(t, mirrored(t, serveReleases(t).url), released()), filepath.Join(t.TempDir(), "root")
	program, _ := set.Program("etcd")
	imported, err := Import(target, program)
	if err != nil || imported.Program != program.Program || imported.Path != filepath.Join(target, "blobs", program.SHA256) {
		t.Fatalf("got %+v, %v", imported, err)
	}
	wantContent(t, Set{Programs: []cloud.Program{imported}}, "etcd", "official etcd")
	for _, path := range []string{target, filepath.Dir(imported.Path), imported.Path} {
		if info, _ := os.Stat(path); info.Mode().Perm() != 0o755 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	_ = os.Remove(program.Path)
	if again, err := Import(target, program); err != nil || again != imported {
		t.Errorf("once present: %+v, %v", again, err)
	}

	altered, _ := set.Program("runc")
	writeFile(t, altered.Path, []byte("altered"))
	_, err = Import(target, altered)
	wantError(t, err, "wrong checksum")
	altered.SHA256 = "../../escape"
	_, err = Import(target, altered)
	wantError(t, err, "not a SHA-256 digest")
	if blobs, _ := os.ReadDir(filepath.Join(target, "blobs")); len(blobs) != 1 {
		t.Errorf("blobs: %v", blobs)
	}
}
