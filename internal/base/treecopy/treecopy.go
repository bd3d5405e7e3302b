//go:build linux

package treecopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Copy copies the file or folder source to the new target. Unless source changes meanwhile it follows no link, and it
// keeps owners, modes, times, extended attributes, special files, hard links and holes. Files share their blocks
// where the file system can do that, and are hard links to the originals if immutable is true of their relative path.
func Copy(ctx context.Context, source, target string, immutable func(path string) bool) error {
	c := copier{source: source, target: target, immutable: immutable, linked: map[inode]string{}}
	return c.copy(ctx, ".")
}

type inode struct{ device, number uint64 }

type copier struct {
	source, target string
	immutable      func(string) bool
	// linked holds the first copy of each file that has several names.
	linked map[inode]string
}

func (c *copier) copy(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	from, to := filepath.Join(c.source, path), filepath.Join(c.target, path)
	var stat unix.Stat_t
	if err := unix.Lstat(from, &stat); err != nil {
		return &os.PathError{Op: "lstat", Path: from, Err: err}
	}
	kind := stat.Mode & unix.S_IFMT
	if kind == unix.S_IFREG && c.immutable(path) && os.Link(from, to) == nil {
		return nil
	}
	if id := (inode{stat.Dev, stat.Ino}); kind != unix.S_IFDIR && stat.Nlink > 1 {
		if first, seen := c.linked[id]; seen {
			return os.Link(first, to)
		}
		c.linked[id] = to
	}
	var err error
	switch kind {
	case unix.S_IFDIR:
		if err := c.copyFolder(ctx, path); err != nil {
			return err
		}
	case unix.S_IFREG:
		err = copyData(from, to, stat.Size)
	case unix.S_IFLNK:
		var destination string
		if destination, err = os.Readlink(from); err == nil {
			err = os.Symlink(destination, to)
		}
	default: // Among these are overlayfs's whiteouts.
		err = unix.Mknod(to, stat.Mode, int(stat.Rdev))
	}
	if err == nil {
		err = copyAttributes(from, to, &stat)
	}
	if err != nil {
		return fmt.Errorf("copying %s: %w", from, err)
	}
	return nil
}

func (c *copier) copyFolder(ctx context.Context, path string) error {
	entries, err := os.ReadDir(filepath.Join(c.source, path))
	if err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(c.target, path), 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.copy(ctx, filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func copyData(from, to string, size int64) (err error) {
	source, err := os.OpenFile(from, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	if size == 0 || unix.IoctlFileClone(int(target.Fd()), int(source.Fd())) == nil {
		return nil
	}
	for end := int64(0); end < size; {
		start, err := source.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // The rest is a hole.
		}
		if err != nil {
			return err
		}
		if end, err = source.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(source, target, start, end); err != nil {
			return err
		}
	}
	return target.Truncate(size)
}

func copyRange(source, target *os.File, start, end int64) error {
	for _, file := range []*os.File{source, target} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.CopyN(target, source, end-start)
	return err
}

// copyAttributes sets the owner first, since that clears set-id bits and file capabilities.
func copyAttributes(from, to string, stat *unix.Stat_t) error {
	if err := unix.Lchown(to, int(stat.Uid), int(stat.Gid)); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		if err := unix.Chmod(to, stat.Mode&0o7777); err != nil {
			return err
		}
	}
	names, err := readSized(func(buffer []byte) (int, error) { return unix.Llistxattr(from, buffer) })
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		value, err := readSized(func(buffer []byte) (int, error) { return unix.Lgetxattr(from, name, buffer) })
		if err == nil {
			err = unix.Lsetxattr(to, name, value, 0)
		}
		if err != nil {
			return fmt.Errorf("the extended attribute %s: %w", name, err)
		}
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, to, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

// readSized calls a system call that, given no buffer, tells the size it needs.
func readSized(read func([]byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	if size, err = read(buffer); err != nil {
		return nil, err
	}
	return buffer[:size], nil
}
