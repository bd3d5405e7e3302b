//go:build linux

package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

func (s *imageStore) blobPath(digest string) string {
	return filepath.Join(s.dir, layerstore.Blob(filepath.Base(digest)))
}

func (s *imageStore) hasBlob(blob agentapi.Blob) bool { return isFileOf(blob, s.blobPath(blob.Digest)) }

func isFileOf(blob agentapi.Blob, path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == blob.Size
}

func (s *imageStore) openBlob(blob agentapi.Blob) (io.ReadCloser, error) {
	return os.Open(s.blobPath(blob.Digest))
}

// writeBlob gives no file a digest's name that it does not have, since those who link it take that on trust.
func writeBlob(dir, digest string, content io.Reader) error {
	name := layerstore.Blob(digest)
	if !layerstore.IsItem(name) {
		return fmt.Errorf("%q is not a digest", digest)
	}
	return files.WriteWith(filepath.Join(dir, name), 0o444, func(w io.Writer) error {
		hash := sha256.New()
		if _, err := io.Copy(io.MultiWriter(w, hash), content); err != nil {
			return err
		}
		if got := fmt.Sprintf("sha256:%x", hash.Sum(nil)); got != digest {
			return fmt.Errorf("the blob %s has the digest %s", digest, got)
		}
		return nil
	})
}

func copyBlobs(dir string, blobs []agentapi.Blob, open agentapi.BlobSource) error {
	return open.Each(blobs, func(blob agentapi.Blob, content io.Reader) error { return writeBlob(dir, blob.Digest, content) })
}

// borrowLacking gets a master the blobs that the host can lend, and returns those that it still lacks.
func (s *imageStore) borrowLacking(ctx context.Context, images []agentapi.NamedImage) (lacking []agentapi.Blob) {
	supply := s.openSupply()
	defer supply.close()
	for _, blob := range agentapi.BlobsOf(images) {
		if s.hasBlob(blob) {
			continue
		}
		if path, ok := supply.blob(ctx, blob); !ok || os.Rename(path, s.blobPath(blob.Digest)) != nil {
			lacking = append(lacking, blob)
		}
	}
	return lacking
}

// importBlobs opens only the blobs that the runtime neither has nor can link.
func (s *imageStore) importBlobs(ctx context.Context, into imageRuntime, images []agentapi.NamedImage, open agentapi.BlobSource) error {
	supply := s.openSupply()
	defer supply.close()
	return into.adopt(ctx, images, supply, func(has map[string]bool) error {
		lacking := slices.DeleteFunc(agentapi.BlobsOf(images), func(blob agentapi.Blob) bool { return has[blob.Digest] })
		archive, feed := io.Pipe()
		assembled := make(chan error, 1)
		go func() {
			err := imagearchive.Assemble(feed, images, lacking, open)
			assembled <- err
			_ = feed.CloseWithError(err)
		}()
		defer archive.Close()
		err := into.add(ctx, archive)
		select {
		// The runtime would say only that the archive has no index.
		case cause := <-assembled:
			return cmp.Or(cause, err)
		default:
			return err
		}
	})
}

// importKept imports images whose blobs this master has.
func (s *imageStore) importKept(ctx context.Context, into imageRuntime, images []agentapi.NamedImage) error {
	if err := s.importBlobs(ctx, into, images, s.openBlob); err != nil || s.lender == nil {
		return err
	}
	if err := s.keepUnpacked(ctx, into, images); err != nil {
		log.Printf("other machines will unpack layers themselves: %v", err)
	}
	return nil
}
