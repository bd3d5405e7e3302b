package registry

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kube-up/kube-up/internal/base/treecopy"
)

// Copy copies all that was pushed to a registry, which may be running, to a new folder. The two share their files.
func Copy(ctx context.Context, source, target string) error {
	// A push writes its repository last, so all that the copied ones need is among the blobs that are listed after them.
	for _, dir := range []string{repositoriesDir, blobsDir} {
		entries, err := os.ReadDir(filepath.Join(source, dir))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Join(target, dir), 0o700); err != nil {
			return err
		}
		for _, entry := range entries {
			// A name with a leading dot is that of a file which is still being written.
			if entry.Name()[0] == '.' {
				continue
			}
			err := treecopy.Copy(ctx, filepath.Join(source, dir, entry.Name()), filepath.Join(target, dir, entry.Name()), func(string) bool { return true })
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}
