//go:build linux

package agent

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// loadedLabel tells the loaded images from those that were pulled, or imported by hand.
const loadedLabel = "io.kube-up.loaded=true"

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

func ctrImages(ctx context.Context, stdin io.Reader, args ...string) ([]byte, error) {
	return run(ctx, stdin, program("ctr"), slices.Concat([]string{"--address=" + nodeconfig.ContainerdSocket, "--namespace=k8s.io", "images"}, args)...)
}

func (containerdImages) references(ctx context.Context) (map[string]imageTarget, error) {
	table, err := ctrImages(ctx, nil, "list")
	if err != nil {
		return nil, err
	}
	references := map[string]imageTarget{}
	for line := range strings.Lines(string(table)) {
		// The columns are the reference, the type, the digest and, last, the labels.
		if fields := strings.Fields(line); len(fields) > 3 && strings.Contains(fields[2], ":") {
			references[fields[0]] = imageTarget{digest: fields[2], loaded: strings.Contains(line, loadedLabel)}
		}
	}
	return references, nil
}

func (c containerdImages) add(ctx context.Context, archive io.Reader) error {
	return importImage(ctx, archive, c.machine, "--label="+loadedLabel)
}

func (containerdImages) remove(ctx context.Context, references []string) error {
	dropLeftLease(ctx)
	_, err := ctrImages(ctx, nil, slices.Concat([]string{"delete", "--sync", "--"}, references)...)
	return err
}

// importImage pins what it imports, because the kubelet could not pull it again.
func importImage(ctx context.Context, archive io.Reader, machine render.Machine, flags ...string) error {
	snapshotter := "native"
	if machine.Overlay {
		snapshotter = overlayfs
	}
	always := []string{"import", "--local", "--snapshotter=" + snapshotter, "--label=io.cri-containerd.pinned=pinned"}
	_, err := ctrImages(ctx, archive, slices.Concat(always, flags, []string{"-"})...)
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
