//go:build linux

package agent

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/services/images/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// loadedLabel tells the loaded images from those that were pulled, or imported by hand.
const loadedLabel = "io.kube-up.loaded"

// imageRuntime is where pods get their images from.
type imageRuntime interface {
	// references lists every name of every image.
	references(context.Context) (map[string]imageTarget, error)
	add(ctx context.Context, archive io.Reader) error
	remove(ctx context.Context, references []string) error
	// adopt takes what it can of some images' layers from a supply. During use, the runtime has the given blobs.
	adopt(ctx context.Context, images []agentapi.NamedImage, from layerSupply, use func(has map[string]bool) error) error
	// withUnpacked calls use with the folder of each unpacked layer, unless the runtime keeps layers in another form.
	withUnpacked(ctx context.Context, chainIDs []string, use func(chainID, tree string) error) error
}

// imageTarget is what a reference leads to.
type imageTarget struct {
	digest string
	loaded bool
}

type containerdImages struct{ machine render.Machine }

func (containerdImages) references(ctx context.Context) (map[string]imageTarget, error) {
	ctx, containerd, err := dialContainerd(ctx)
	if err != nil {
		return nil, err
	}
	defer containerd.Close()
	list, err := images.NewImagesClient(containerd).List(ctx, &images.ListImagesRequest{})
	if err != nil {
		return nil, fmt.Errorf("listing containerd's images: %w", err)
	}
	references := map[string]imageTarget{}
	for _, image := range list.Images {
		references[image.Name] = imageTarget{digest: image.Target.GetDigest(), loaded: image.Labels[loadedLabel] == "true"}
	}
	return references, nil
}

func (c containerdImages) add(ctx context.Context, archive io.Reader) error {
	// Otherwise a power cut could leave an unpacked layer with empty files, which a master would then lend.
	return importImage(ctx, archive, c.machine, "--sync-fs", "--label="+loadedLabel+"=true")
}

func (containerdImages) remove(ctx context.Context, references []string) error {
	ctx, containerd, err := dialContainerd(ctx)
	if err != nil {
		return err
	}
	defer containerd.Close()
	containerd.dropLease(ctx)
	for i, reference := range references {
		// The last waits until the space is free.
		_, err := images.NewImagesClient(containerd).Delete(ctx, &images.DeleteImageRequest{Name: reference, Sync: i == len(references)-1})
		if err != nil && status.Code(err) != codes.NotFound {
			return fmt.Errorf("deleting %s: %w", reference, err)
		}
	}
	return nil
}

// importImage pins what it imports, because the kubelet could not pull it again.
func importImage(ctx context.Context, archive io.Reader, machine render.Machine, flags ...string) error {
	snapshotter := "native"
	if machine.Overlay {
		snapshotter = overlayfs
	}
	always := []string{"--address=" + nodeconfig.ContainerdSocket, "--namespace=" + criNamespace, "images", "import", "--local", "--snapshotter=" + snapshotter, "--label=io.cri-containerd.pinned=pinned"}
	_, err := run(ctx, archive, program("ctr"), slices.Concat(always, flags, []string{"-"})...)
	return err
}

// staleReferences returns the loaded references that are no longer wanted. The first release set no label, so those
// that were wanted until now count as loaded too.
func staleReferences(present map[string]imageTarget, wantedBefore, wanted map[string]bool) (stale []string) {
	isID := func(reference string) bool { return strings.HasPrefix(reference, "sha256:") }
	named := map[string]bool{}
	for reference, target := range present {
		switch {
		case isID(reference):
		case (target.loaded || wantedBefore[reference]) && !wanted[reference] && reference != nodeconfig.BaseImage:
			stale = append(stale, reference)
		default:
			named[target.digest] = true
		}
	}
	// The CRI plugin adds each image's ID as a name, which would keep its content for good.
	for reference, target := range present {
		if isID(reference) && !named[target.digest] {
			stale = append(stale, reference)
		}
	}
	slices.Sort(stale)
	return stale
}
