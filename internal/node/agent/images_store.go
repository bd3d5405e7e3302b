//go:build linux

package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// imageStore lists the archives that this machine has imported. Masters also keep their content, for other machines.
// Every change ends in settle, which finishes what a killed one left.
type imageStore struct {
	dir string
	// lender is nil unless machines share a host.
	lender lender
	// lends is true on a master.
	lends bool
	// changing is held through a whole change, so that the last archive to load a name wins.
	changing sync.Mutex
	// uploads holds the folders of those that are under way. They take no lock, so a driver that stalls holds up no other.
	uploads sync.Map
}

func newImageStore(config nodeconfig.NodeConfig) *imageStore {
	return &imageStore{dir: layerstore.Dir, lender: lenderFor(config), lends: config.IsMaster()}
}

func (s *imageStore) indexPath() string { return filepath.Join(s.dir, layerstore.Index) }

func (s *imageStore) list() (images agentapi.Images, err error) {
	if err := files.ReadJSON(s.indexPath(), &images); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return images.Current(), nil
}

func (s *imageStore) remove(ctx context.Context, from imageRuntime, names []string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.settle(ctx, from, nil, names)
}

// settle records a change, and frees what nothing needs any more.
func (s *imageStore) settle(ctx context.Context, in imageRuntime, loaded agentapi.Images, removed []string) error {
	before, err := s.list()
	if err != nil {
		return err
	}
	after := before.Change(loaded, removed)
	present, err := in.references(ctx)
	if err != nil {
		return err
	}
	// This comes first, since it makes room on a full disk.
	if stale := staleReferences(present, before.References(), after.References()); stale != nil {
		if err := in.remove(ctx, stale); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := files.WriteJSON(s.indexPath(), after); err != nil {
		return err
	}
	return errors.Join(s.deleteUnlisted(after), s.takeUpSlack(after))
}

func (s *imageStore) deleteUnlisted(archives agentapi.Images) error {
	listed := map[string]bool{s.indexPath(): true}
	for _, archive := range archives {
		listed[s.archivePath(archive.SHA256)] = !archive.InBlobs()
	}
	for _, blob := range agentapi.BlobsOf(archives.Named()) {
		listed[s.blobPath(blob.Digest)] = true
	}
	for _, chainID := range chainIDsOf(archives.Named()) {
		listed[s.unpackedPath(chainID)] = true
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		if _, uploading := s.uploads.Load(path); !uploading && !listed[path] {
			err = errors.Join(err, s.discard(path))
		}
	}
	return err
}

// discard takes a file's or folder's name away first, so that a kill leaves no half of it under that name.
func (s *imageStore) discard(path string) error {
	trash := filepath.Join(s.dir, "trash")
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(path, trash); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		// A full disk may have no room for another name.
		return os.RemoveAll(path)
	}
	return os.RemoveAll(trash)
}
