package logs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Rotate moves the content of each log in dir that has outgrown maxSize to NAME.1, and keeps that many copies.
// It copies and truncates, because the writers hold their logs open.
func Rotate(dir string, maxSize int64, keep int) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.log"))
	for _, path := range paths {
		if info, statErr := os.Lstat(path); statErr == nil && info.Mode().IsRegular() && info.Size() > maxSize {
			err = errors.Join(err, rotate(path, info, keep))
		}
	}
	return err
}

func rotate(path string, info fs.FileInfo, keep int) error {
	numbered := func(n int) string { return fmt.Sprintf("%s.%d", path, n) }
	for n := keep - 1; n >= 1; n-- {
		if err := os.Rename(numbered(n), numbered(n+1)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	log, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	if keep == 0 {
		return log.Truncate(0)
	}
	rotated, err := os.OpenFile(numbered(1), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm())
	if err != nil {
		return err
	}
	defer rotated.Close()
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		if err := rotated.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if _, err := io.Copy(rotated, log); err != nil {
		return err
	}
	return log.Truncate(0)
}
