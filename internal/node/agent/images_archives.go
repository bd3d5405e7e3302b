//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
)

// Older agents and drivers deal in whole archives, and older masters have left theirs as files.

func (s *imageStore) archivePath(digest string) string {
	return filepath.Join(s.dir, filepath.Base(digest)+".tar")
}

func (s *imageStore) serveArchive(w http.ResponseWriter, r *http.Request, digest string) error {
	archives, err := s.list()
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if archive.SHA256 == digest && archive.InBlobs() {
			return imagearchive.Assemble(w, archive.Named, agentapi.BlobsOf(archive.Named), s.openBlob)
		}
	}
	http.ServeFile(w, r, s.archivePath(digest))
	return nil
}

func (s *imageStore) read(archive io.Reader) (*imagearchive.Reader, []imagearchive.Image, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, nil, err
	}
	reader, err := imagearchive.NewReader(s.dir, runtime.GOARCH)
	if err != nil {
		return nil, nil, err
	}
	images, err := reader.Read(archive)
	if err != nil {
		return nil, nil, errors.Join(err, reader.Close())
	}
	return reader, images, nil
}

func importFile(ctx context.Context, into imageRuntime, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return into.add(ctx, file)
}

// takeUpSlack rewrites the archives that hold more than they serve. One that cannot be rewritten still serves.
func (s *imageStore) takeUpSlack(images agentapi.Images) error {
	changed := false
	for i, image := range images {
		if !image.Slack || !exists(s.archivePath(image.SHA256)) {
			continue
		}
		if err := s.rewrite(image); err != nil {
			log.Printf("freeing the images that were replaced or removed in %s: %v", s.archivePath(image.SHA256), err)
			continue
		}
		images[i].Slack, changed = false, true
	}
	if !changed {
		return nil
	}
	return files.WriteJSON(s.indexPath(), images)
}

func (s *imageStore) rewrite(archive agentapi.Image) error {
	file, err := os.Open(s.archivePath(archive.SHA256))
	if err != nil {
		return err
	}
	defer file.Close()
	reader, held, err := s.read(file)
	if err != nil {
		return err
	}
	defer reader.Close()
	var kept []imagearchive.Image
	for _, named := range archive.Names() {
		at := slices.IndexFunc(held, func(image imagearchive.Image) bool { return image.Name == named.Name })
		if at < 0 {
			return fmt.Errorf("it has no image %s", named.Name)
		}
		kept = append(kept, held[at])
	}
	return files.WriteWith(file.Name(), 0o600, func(w io.Writer) error { return imagearchive.Write(w, kept) })
}
