package components

import (
	"archive/tar"
	"context"
	"io"
	"path"
	"slices"

	"github.com/kube-up/kube-up/internal/base/archive"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// addArchive stores the first regular file of each wanted base name. Members are stored under their digests,
// never their own paths, so no archive can write outside the cache.
func (w *workspace) addArchive(ctx context.Context, content io.Reader, version string, wanted []string) ([]blob, error) {
	var blobs []blob
	wanted = slices.Clone(wanted)
	err := archive.Walk(interruptible{ctx, content}, func(header *tar.Header, member io.Reader) error {
		i := slices.Index(wanted, path.Base(header.Name))
		if i < 0 || header.Typeflag != tar.TypeReg {
			return nil
		}
		b, err := w.add(ctx, nodeconfig.Program{Name: wanted[i], Version: version}, member)
		blobs, wanted = append(blobs, b), slices.Delete(wanted, i, i+1)
		return err
	})
	return blobs, err
}
