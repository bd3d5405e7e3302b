//go:build linux

package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/containerd/containerd/api/services/content/v1"
	"github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/api/types"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

const (
	// containerdBlobs is not there if containerd.patch has moved it. Blobs are then copied.
	containerdBlobs = "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256"
	overlayfs       = "overlayfs"
)

func (c containerdImages) adopt(ctx context.Context, images []agentapi.NamedImage, from layerSupply, use func(map[string]bool) error) error {
	return withLease(ctx, func(ctx context.Context, containerd containerdConn) error {
		has := map[string]bool{}
		for _, blob := range agentapi.BlobsOf(images) {
			has[blob.Digest] = blob.DiffID != "" && containerd.adoptBlob(ctx, blob, from)
		}
		for _, image := range images {
			if !c.machine.Overlay {
				break
			}
			if err := containerd.adoptChain(ctx, image.Content.ChainIDs(), from); err != nil {
				log.Printf("containerd will unpack %s itself: %v", image.Name, err)
			}
		}
		return use(has)
	})
}

// adoptBlob relies on containerd sharing content between its namespaces: it takes a write as complete if it finds the file.
func (c containerdConn) adoptBlob(ctx context.Context, blob agentapi.Blob, from layerSupply) bool {
	if path := filepath.Join(containerdBlobs, strings.TrimPrefix(filepath.Base(blob.Digest), "sha256:")); !exists(path) {
		if file, ok := from.blob(ctx, blob); !ok || os.Link(file, path) != nil {
			return false
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	write, err := content.NewContentClient(c).Write(ctx)
	if err == nil {
		// Recv reports a failure to send.
		_ = write.Send(&content.WriteContentRequest{
			Action: content.WriteAction_COMMIT, Ref: "kube-up-" + rand.Text(), Expected: blob.Digest, Total: blob.Size, Offset: blob.Size,
		})
		_, err = write.Recv()
	}
	if err != nil && status.Code(err) != codes.AlreadyExists {
		log.Printf("copying the layer %s, since containerd does not take a link: %v", blob.Digest, err)
		return false
	}
	return true
}

// adoptChain stops at the first layer that nobody has unpacked.
func (c containerdConn) adoptChain(ctx context.Context, chain []string, from layerSupply) error {
	client, parent := snapshots.NewSnapshotsClient(c), ""
	for _, chainID := range chain {
		_, err := client.Stat(ctx, &snapshots.StatSnapshotRequest{Snapshotter: overlayfs, Key: chainID})
		if status.Code(err) == codes.NotFound {
			tree, ok := from.unpacked(ctx, chainID)
			if !ok {
				return nil
			}
			err = c.adoptTree(ctx, tree, chainID, parent)
		}
		// A pull may have been quicker.
		if err != nil && status.Code(err) != codes.AlreadyExists {
			return err
		}
		parent = chainID
	}
	return nil
}

// adoptTree puts a tree in the place of a new snapshot's empty folder, where containerd would have unpacked the layer.
func (c containerdConn) adoptTree(ctx context.Context, tree, chainID, parent string) error {
	client, key := snapshots.NewSnapshotsClient(c), "kube-up-"+rand.Text()
	prepared, err := client.Prepare(ctx, &snapshots.PrepareSnapshotRequest{Snapshotter: overlayfs, Key: key, Parent: parent})
	if err != nil {
		return err
	}
	empty, err := topFolder(prepared.Mounts, "upperdir=")
	if err != nil {
		return err
	}
	// Unlike os.Rename, this replaces an empty folder.
	if err := unix.Rename(tree, empty); err != nil {
		return &os.LinkError{Op: "rename", Old: tree, New: empty, Err: err}
	}
	_, err = client.Commit(ctx, &snapshots.CommitSnapshotRequest{Snapshotter: overlayfs, Name: chainID, Key: key})
	return err
}

func (c containerdImages) withUnpacked(ctx context.Context, chainIDs []string, use func(chainID, tree string) error) error {
	if !c.machine.Overlay {
		return nil
	}
	return withLease(ctx, func(ctx context.Context, containerd containerdConn) error {
		for _, chainID := range chainIDs {
			view, err := snapshots.NewSnapshotsClient(containerd).View(ctx, &snapshots.ViewSnapshotRequest{Snapshotter: overlayfs, Key: "kube-up-" + rand.Text(), Parent: chainID})
			if err != nil {
				return err
			}
			tree, err := topFolder(view.Mounts, "lowerdir=")
			if err != nil {
				return err
			}
			if err := use(chainID, tree); err != nil {
				return err
			}
		}
		return nil
	})
}

// topFolder returns the first folder in an option of a snapshot's overlay. One with a single folder is a bind mount.
func topFolder(mounts []*types.Mount, option string) (string, error) {
	if len(mounts) == 1 && mounts[0].Type == "bind" {
		return mounts[0].Source, nil
	}
	if len(mounts) == 1 && mounts[0].Type == "overlay" {
		for _, given := range mounts[0].Options {
			if folders, ok := strings.CutPrefix(given, option); ok {
				top, _, _ := strings.Cut(folders, ":")
				return top, nil
			}
		}
	}
	return "", errors.New("containerd's snapshot is neither an overlay nor a folder")
}
