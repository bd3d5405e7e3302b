package imagearchive

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/kube-up/kube-up/internal/base/archive"
)

// Verify checks that containerd could unpack every layer. It finds out only after it has moved the image's name.
func Verify(ctx context.Context, images []Image) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	seen := map[layer]bool{}
	for _, image := range images {
		for _, layer := range image.layers {
			if seen[layer] {
				continue
			}
			seen[layer] = true
			group.Go(func() error {
				if err := layer.verify(ctx); err != nil {
					return fmt.Errorf("%s: its layer %s %w", image, layer.digest, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

func (l layer) verify(ctx context.Context) error {
	plain, compression, err := archive.Decompress(l.open())
	switch {
	case strings.HasSuffix(string(l.mediaType), "+encrypted"):
		return errors.New("is encrypted, and the nodes have no key")
	case compression == archive.XZ || compression == archive.Bzip2:
		return fmt.Errorf("is compressed with %s, and containerd reads only gzip and zstd", compression)
	case compression != archive.Plain && l.mediaType == types.OCIUncompressedLayer:
		return fmt.Errorf("is damaged: the manifest calls it plain, and it is compressed with %s", compression)
	case l.checkedDiffID == l.diffID && l.diffID.Hex != "":
		return nil
	}
	diffID := l.digest
	if err == nil && compression == archive.Plain {
		// Its digest is known, so the files' content is skipped.
		err = walkLayer(ctx, l.open())
	} else if err == nil {
		diffID, err = hashLayer(ctx, plain)
	}
	if diffID != l.diffID && err == nil {
		err = fmt.Errorf("the config expects the content %s", l.diffID)
	}
	if err != nil {
		return fmt.Errorf("is damaged: %w", err)
	}
	return nil
}

func hashLayer(ctx context.Context, plain io.Reader) (v1.Hash, error) {
	hash := sha256.New()
	err := walkLayer(ctx, io.TeeReader(plain, hash))
	if err == nil {
		_, err = io.Copy(hash, plain)
	}
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(hash.Sum(nil))}, err
}

// walkLayer, like containerd, does not ask for a tar archive's end marker.
func walkLayer(ctx context.Context, plain io.Reader) error {
	for members := tar.NewReader(plain); ctx.Err() == nil; {
		if _, err := members.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
	}
	return context.Cause(ctx)
}
