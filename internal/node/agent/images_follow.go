//go:build linux

package agent

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// imageSource is a master.
type imageSource interface {
	Image(context.Context, agentapi.Image) (io.ReadCloser, error)
	Blob(context.Context, agentapi.Blob) (io.ReadCloser, error)
}

// follow imports, in order, the archives that a master lists and this machine lacks, and drops what the master has
// replaced or removed. The caller holds changing.
func (s *imageStore) follow(ctx context.Context, into imageRuntime, wanted agentapi.Images, master imageSource, keep bool) error {
	have, err := s.list()
	if err != nil || len(wanted) == 0 {
		return err
	}
	present, err := into.references(ctx)
	if err != nil {
		return err
	}
	overwritten := false
	for _, archive := range wanted.Current() {
		lacks := slices.ContainsFunc(archive.Named, func(named agentapi.NamedImage) bool {
			return overwritten || keep && !s.keeps(archive) || !hasImported(have, present, archive, named)
		})
		if !lacks {
			continue
		}
		fetch := s.fetchFile
		if archive.InBlobs() {
			fetch = s.fetchBlobs
		}
		if err := fetch(ctx, into, archive, master, keep); err != nil {
			return fmt.Errorf("importing %s: %w", archive.Named[0].Name, err)
		}
		// Its slack may have taken names from later archives.
		overwritten = overwritten || archive.Slack
	}
	return s.settle(ctx, into, wanted, wanted.Removed())
}

// hasImported asks the runtime where it can, so that an image that was deleted by hand comes back.
func hasImported(have agentapi.Images, present map[string]imageTarget, archive agentapi.Image, named agentapi.NamedImage) bool {
	if !named.Exact() {
		return slices.ContainsFunc(have, func(had agentapi.Image) bool {
			return had.SHA256 == archive.SHA256 && slices.Contains(had.Tags, named.Name)
		})
	}
	want := imageTarget{digest: named.Digests[len(named.Digests)-1], loaded: true}
	return !slices.ContainsFunc(named.References(), func(reference string) bool { return present[reference] != want })
}

func (s *imageStore) keeps(archive agentapi.Image) bool {
	if archive.InBlobs() {
		return !slices.ContainsFunc(agentapi.BlobsOf(archive.Named), func(blob agentapi.Blob) bool { return !s.hasBlob(blob) })
	}
	return exists(s.archivePath(archive.SHA256))
}

func (s *imageStore) fetchBlobs(ctx context.Context, into imageRuntime, archive agentapi.Image, master imageSource, keep bool) error {
	open := func(blob agentapi.Blob) (io.ReadCloser, error) { return master.Blob(ctx, blob) }
	if !keep {
		return s.importBlobs(ctx, into, archive.Named, open)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := copyBlobs(s.dir, s.borrowLacking(ctx, archive.Named), open); err != nil {
		return err
	}
	return s.importKept(ctx, into, archive.Named)
}

func (s *imageStore) fetchFile(ctx context.Context, into imageRuntime, archive agentapi.Image, master imageSource, keep bool) error {
	content, err := master.Image(ctx, archive)
	if err != nil {
		return err
	}
	defer content.Close()
	if !keep {
		return into.add(ctx, content)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	path := s.archivePath(archive.SHA256)
	err = files.WriteWith(path, 0o600, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil {
		return err
	}
	return importFile(ctx, into, path)
}
