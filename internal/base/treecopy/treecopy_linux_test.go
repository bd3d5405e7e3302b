package treecopy

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestCopyIsExact(t *testing.T) {
	source, target := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	t.Chdir(source)
	sparse, err := os.Create("sparse")
	if err != nil {
		t.Fatal(err)
	}
	_, err = sparse.WriteAt([]byte("middle"), 1<<20)
	err = errors.Join(err, sparse.Truncate(4<<20), sparse.Close(),
		os.Mkdir("dir", 0o750), os.WriteFile("dir/file", []byte("data"), 0o600), os.Link("dir/file", "link"),
		os.WriteFile("blob", []byte("blob"), 0o444), os.Symlink("/absent", "symlink"), unix.Mkfifo("fifo", 0o640))
	attribute := "user.test"
	if os.Geteuid() == 0 {
		attribute = "trusted.overlay.opaque"
		err = errors.Join(err, os.Chown("dir/file", 12, 34), unix.Mknod("whiteout", unix.S_IFCHR, 0))
	}
	hasAttribute := unix.Setxattr("dir", attribute, []byte("y"), 0) == nil
	err = errors.Join(err, unix.Chmod("dir/file", 0o4711), os.Chtimes("dir", time.Unix(1, 2), time.Unix(3, 4)))
	if err = errors.Join(err, Copy(t.Context(), source, target, func(path string) bool { return path == "blob" })); err != nil {
		t.Fatal(err)
	}
	stat := func(dir, name string) (s unix.Stat_t) {
		_ = unix.Lstat(filepath.Join(dir, name), &s)
		return s
	}
	for _, name := range []string{".", "dir", "dir/file", "link", "sparse", "blob", "symlink", "fifo", "whiteout"} {
		from, to := stat(source, name), stat(target, name)
		if from.Mode != to.Mode || from.Uid != to.Uid || from.Gid != to.Gid || from.Mtim != to.Mtim || from.Rdev != to.Rdev {
			t.Errorf("%s: %+v became %+v", name, from, to)
		}
		if from.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		original, _ := os.ReadFile(name)
		copied, _ := os.ReadFile(filepath.Join(target, name))
		if !bytes.Equal(original, copied) || to.Blocks > from.Blocks+64 || (from.Ino == to.Ino) != (name == "blob") {
			t.Errorf("%s differs in its data, its holes or what it shares", name)
		}
	}
	if stat(target, "link").Ino != stat(target, "dir/file").Ino {
		t.Error("a hard link was broken")
	}
	if size, err := unix.Getxattr(filepath.Join(target, "dir"), attribute, nil); hasAttribute && size != 1 {
		t.Errorf("the attribute was lost: %v", err)
	}
}

func TestCopyFollowsNoLink(t *testing.T) {
	source, outside := t.TempDir(), t.TempDir()
	target, secret := filepath.Join(t.TempDir(), "copy"), filepath.Join(outside, "secret")
	links := map[string]string{"folder": outside, "file": secret, "relative": "../" + filepath.Base(outside) + "/secret"}
	err := os.WriteFile(secret, []byte("secret"), 0o600)
	for name, destination := range links {
		err = errors.Join(err, os.Symlink(destination, filepath.Join(source, name)))
	}
	err = errors.Join(err, os.Link(secret, filepath.Join(source, "hard")))
	var before, after unix.Stat_t
	mutable := func(string) bool { return false }
	if err := errors.Join(err, unix.Stat(secret, &before), Copy(t.Context(), source, target, mutable)); err != nil {
		t.Fatal(err)
	}
	for name, destination := range links {
		if got, err := os.Readlink(filepath.Join(target, name)); got != destination {
			t.Errorf("%s became a link to %q: %v", name, got, err)
		}
	}
	if err := Copy(t.Context(), source, filepath.Join(target, "folder"), mutable); !errors.Is(err, os.ErrExist) {
		t.Errorf("a target that is a link: %v", err)
	}
	if err := errors.Join(os.WriteFile(filepath.Join(target, "hard"), nil, 0o600), unix.Stat(secret, &after)); err != nil {
		t.Fatal(err)
	}
	after.Atim = before.Atim
	if entries, _ := os.ReadDir(outside); len(entries) != 1 || after != before {
		t.Errorf("outside are %v, and the file went from %+v to %+v", entries, before, after)
	}
}
