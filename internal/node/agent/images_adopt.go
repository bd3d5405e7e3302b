//go:build linux

package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/containerd/api/services/content/v1"
	"github.com/containerd/containerd/api/services/leases/v1"
	"github.com/containerd/containerd/api/services/snapshots/v1"
	"github.com/containerd/containerd/api/types"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	// containerdBlobs is not there if containerd.patch has moved it. Blobs are then copied.
	containerdBlobs = "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256"
	// layerLease has one name, so that the next change finds what a killed agent left.
	layerLease = "kube-up-layers"
	overlayfs  = "overlayfs"
)

// leased is a connection to containerd. Its garbage collector spares what is made or claimed through it, until it ends.
type leased struct{ *grpc.ClientConn }

func dialContainerd(ctx context.Context) (context.Context, leased, error) {
	conn, err := grpc.NewClient("unix://"+nodeconfig.ContainerdSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	return metadata.AppendToOutgoingContext(ctx, "containerd-namespace", "k8s.io", "containerd-lease", layerLease), leased{conn}, err
}

func (l leased) dropLease(ctx context.Context) {
	_, _ = leases.NewLeasesClient(l).Delete(ctx, &leases.DeleteRequest{ID: layerLease})
}

func dropLeftLease(ctx context.Context) {
	if ctx, containerd, err := dialContainerd(ctx); err == nil {
		defer containerd.Close()
		containerd.dropLease(ctx)
	}
}

func withLease(ctx context.Context, use func(context.Context, leased) error) error {
	ctx, containerd, err := dialContainerd(ctx)
	if err != nil {
		return err
	}
	defer containerd.Close()
	containerd.dropLease(ctx)
	expiry := map[string]string{"containerd.io/gc.expire": time.Now().Add(imageChangeLimit).Format(time.RFC3339)}
	if _, err := leases.NewLeasesClient(containerd).Create(ctx, &leases.CreateRequest{ID: layerLease, Labels: expiry}); err != nil {
		return fmt.Errorf("asking containerd for a lease: %w", err)
	}
	defer containerd.dropLease(ctx)
	return use(ctx, containerd)
}

func (c containerdImages) adopt(ctx context.Context, images []agentapi.NamedImage, from layerSupply, use func(map[string]bool) error) error {
	return withLease(ctx, func(ctx context.Context, containerd leased) error {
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
func (l leased) adoptBlob(ctx context.Context, blob agentapi.Blob, from layerSupply) bool {
	if path := filepath.Join(containerdBlobs, strings.TrimPrefix(filepath.Base(blob.Digest), "sha256:")); !exists(path) {
		if file, ok := from.blob(ctx, blob); !ok || os.Link(file, path) != nil {
			return false
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	write, err := content.NewContentClient(l).Write(ctx)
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
func (l leased) adoptChain(ctx context.Context, chain []string, from layerSupply) error {
	client, parent := snapshots.NewSnapshotsClient(l), ""
	for _, chainID := range chain {
		_, err := client.Stat(ctx, &snapshots.StatSnapshotRequest{Snapshotter: overlayfs, Key: chainID})
		if status.Code(err) == codes.NotFound {
			tree, ok := from.unpacked(ctx, chainID)
			if !ok {
				return nil
			}
			err = l.adoptTree(ctx, tree, chainID, parent)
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
func (l leased) adoptTree(ctx context.Context, tree, chainID, parent string) error {
	client, key := snapshots.NewSnapshotsClient(l), "kube-up-"+rand.Text()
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
	return withLease(ctx, func(ctx context.Context, containerd leased) error {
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
