//go:build linux

package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// scratchDir holds the root's overlay layers and stand-in files. Like all relative paths here, it is below the new
// root, which is the working directory until enterRoot.
const scratchDir = ".machine"

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, target, err)
	}
	return nil
}

// mountNew mounts a new file system on a folder, which it makes.
func mountNew(kind, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(kind, target, kind, flags, options)
}

// bind mounts source on target with exactly the given flags, whatever the source's mount has.
func bind(source, target string, flags uintptr) error {
	if err := mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|unix.MS_REMOUNT|flags, "")
}

// makeRoot makes a root in memory, with the host's programs and the machine's disk in it.
func (s *setup) makeRoot() error {
	// Nothing mounted from here on may reach the host.
	if err := mount("none", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if err := mountNew("tmpfs", s.Dir.root(), 0, "mode=755"); err != nil {
		return err
	}
	if err := os.Chdir(s.Dir.root()); err != nil {
		return err
	}
	for name, mode := range map[string]fs.FileMode{
		scratchDir: 0o700, "etc": 0o755, "home": 0o755, "mnt": 0o755, "opt": 0o755, "root": 0o700, "srv": 0o755,
		"var": 0o755, "tmp": 0o777 | fs.ModeSticky,
	} {
		if err := errors.Join(os.Mkdir(name, 0o700), os.Chmod(name, mode)); err != nil {
			return err
		}
	}
	for _, name := range []string{"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32"} {
		if err := overlayHost(name); err != nil {
			return err
		}
	}
	return errors.Join(mountNew("tmpfs", "run", unix.MS_NOSUID, "mode=755"), bind(s.Dir.Disk(), "var", 0))
}

// overlayHost gives the machine a copy-on-write view of one of the host's top folders, or the link in its place.
func overlayHost(name string) error {
	if _, err := os.Stat("/" + name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if target, err := os.Readlink("/" + name); err == nil && name != "usr" {
		return os.Symlink(target, name)
	}
	upper, work := filepath.Join(scratchDir, name), filepath.Join(scratchDir, name+".work")
	if err := errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755)); err != nil {
		return err
	}
	return mountNew("overlay", name, 0, fmt.Sprintf("lowerdir=/%s,upperdir=%s,workdir=%s", name, upper, work))
}

// enterRoot leaves the host's files behind. Paths on the disk, which may hold any link, are touched only after that.
func (s *setup) enterRoot() error {
	trees := make([]int, len(s.Mounts))
	for i, m := range s.Mounts {
		tree, err := cloneTree(m.Host)
		if err != nil {
			return fmt.Errorf("opening %s: %w", m.Host, err)
		}
		trees[i] = tree
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/")); err != nil {
		return err
	}
	for _, dir := range []string{"/var/lib", "/var/log", "/var/tmp", "/run/lock", "/lib/modules"} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Chmod("/var/tmp", 0o777|fs.ModeSticky), link("../run", "/var/run"), link("../run/lock", "/var/lock")); err != nil {
		return err
	}
	for i, m := range s.Mounts {
		if err := attach(trees[i], m); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", m.Host, m.Machine, err)
		}
	}
	// Containers' mounts propagate within the machine.
	return mount("none", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

func link(target, name string) error {
	if err := os.Symlink(target, name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func attach(tree int, m Mount) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	if err := makeMountPoint(m.Machine, stat.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
		return err
	}
	if err := moveTree(tree, m.Machine); err != nil || !m.ReadOnly {
		return err
	}
	return makeReadOnly(m.Machine)
}

func cloneTree(path string) (int, error) {
	return unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
}

func moveTree(tree int, point string) error {
	return unix.MoveMount(tree, "", unix.AT_FDCWD, point, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}

func makeMountPoint(path string, isDir bool) error {
	if isDir {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}
