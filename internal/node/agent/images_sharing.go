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
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// loanLimit guards against a supervisor that hangs.
const loanLimit = 2 * time.Minute

// lender has an item put into the folder layerstore.Borrowed, if any master has it. A machine cannot make the links
// itself, since they cross no mount.
type lender func(ctx context.Context, item string) (lent bool, err error)

func lenderFor(node nodeconfig.NodeConfig) lender {
	if node.Spec.Provider != config.ProviderLocal {
		return nil
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: loanLimit}
	return func(ctx context.Context, item string) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+os.Getenv(metadataHostVariable)+layerstore.LendPath+item, nil)
		if err != nil {
			return false, err
		}
		response, err := client.Do(request)
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		// An older supervisor answers as if no master had it.
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
			message, _ := io.ReadAll(io.LimitReader(response.Body, 1<<12))
			return false, fmt.Errorf("%s: %s", response.Status, message)
		}
		return response.StatusCode == http.StatusOK, nil
	}
}

// layerSupply has layers that need no copying. The caller may link a blob's file, and move an unpacked tree.
type layerSupply interface {
	blob(context.Context, agentapi.Blob) (file string, ok bool)
	unpacked(ctx context.Context, chainID string) (tree string, ok bool)
}

// storeSupply offers a master's own blobs, and what the host lends. Its user holds the store's lock.
type storeSupply struct {
	store  *imageStore
	lender lender
	dir    string
}

func (s *imageStore) openSupply() *storeSupply {
	supply := &storeSupply{store: s, dir: filepath.Join(s.dir, layerstore.Borrowed)}
	if s.lender != nil && os.RemoveAll(supply.dir) == nil && os.MkdirAll(supply.dir, 0o700) == nil {
		supply.lender = s.lender
	}
	return supply
}

func (s *storeSupply) close() { _ = os.RemoveAll(s.dir) }

func (s *storeSupply) borrow(ctx context.Context, item string) (path string, lent bool) {
	if s.lender == nil {
		return "", false
	}
	lent, err := s.lender(ctx, item)
	// A loan may hold copies, and what a master takes it lends on.
	if lent && s.store.lends {
		err = files.Flush(s.dir)
	}
	if err != nil {
		log.Printf("copying layers, since the host does not lend %s: %v", item, err)
		s.lender = nil
	}
	return filepath.Join(s.dir, item), lent && err == nil
}

func (s *storeSupply) blob(ctx context.Context, blob agentapi.Blob) (string, bool) {
	if s.store.hasBlob(blob) {
		return s.store.blobPath(blob.Digest), true
	}
	path, lent := s.borrow(ctx, layerstore.Blob(blob.Digest))
	return path, lent && isFileOf(blob, path)
}

func (s *storeSupply) unpacked(ctx context.Context, chainID string) (string, bool) {
	path, lent := s.borrow(ctx, layerstore.Unpacked(chainID))
	if !lent {
		return "", false
	}
	tree, err := layerstore.Tree(path)
	if err != nil {
		log.Printf("not using the unpacked layer %s that the host lent: %v", chainID, err)
	}
	return tree, err == nil
}

func (s *imageStore) unpackedPath(chainID string) string {
	return filepath.Join(s.dir, layerstore.Unpacked(filepath.Base(chainID)))
}

func chainIDsOf(images []agentapi.NamedImage) (ids []string) {
	for _, image := range images {
		ids = append(ids, image.Content.ChainIDs()...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// keepUnpacked links the layers that the runtime has unpacked into the store, from where the host lends them.
func (s *imageStore) keepUnpacked(ctx context.Context, from imageRuntime, images []agentapi.NamedImage) error {
	lacking := slices.DeleteFunc(chainIDsOf(images), func(chainID string) bool { return exists(s.unpackedPath(chainID)) })
	if len(lacking) == 0 {
		return nil
	}
	pending := filepath.Join(s.dir, "pending")
	if err := errors.Join(os.RemoveAll(pending), os.Mkdir(pending, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(pending) }()
	err := from.withUnpacked(ctx, lacking, func(chainID, tree string) error {
		return layerstore.KeepUnpacked(ctx, tree, filepath.Join(pending, filepath.Base(s.unpackedPath(chainID))))
	})
	if err != nil {
		return err
	}
	made, err := os.ReadDir(pending)
	if len(made) == 0 {
		return err
	}
	// Some files are copies, and what a power cut emptied must not reach other machines.
	if err := files.Flush(pending); err != nil {
		return err
	}
	for _, item := range made {
		err = errors.Join(err, os.Rename(filepath.Join(pending, item.Name()), filepath.Join(s.dir, item.Name())))
	}
	return err
}
