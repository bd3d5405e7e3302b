// Package published lists the upstream images that kube-up renders, with the architectures that each is published
// for. A git tag is no proof of an image: after an edit, run make check-images.
package published

import (
	"maps"
	"slices"
)

// Registry holds all of the images.
const Registry = "registry.k8s.io"

// Image is one tag of a repository in Registry.
type Image struct {
	Repository, Tag string
	// Architectures are GOARCHes, of those that machines can have.
	Architectures []string
}

func (i Image) String() string { return Registry + "/" + i.Repository + ":" + i.Tag }

func amd64Only(repository, tag string) Image { return Image{repository, tag, []string{"amd64"}} }
func everywhere(repository, tag string) Image {
	return Image{repository, tag, []string{"amd64", "arm64"}}
}

// Images returns the whole list.
func Images() []Image {
	images := []Image{
		everywhere("cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver", "v1.17.15"),
		everywhere("cpa/cluster-proportional-autoscaler", "v1.8.9"),
		everywhere("dns/k8s-dns-dnsmasq-nanny", "1.23.1"),
		everywhere("dns/k8s-dns-kube-dns", "1.23.1"),
		everywhere("dns/k8s-dns-node-cache", "1.26.4"),
		everywhere("dns/k8s-dns-sidecar", "1.23.1"),
		everywhere("networking/ip-masq-agent", "v2.12.0"),
		everywhere("node-problem-detector/node-problem-detector", "v1.34.4"),
		everywhere("sig-storage/csi-attacher", "v4.8.1"),
		everywhere("sig-storage/csi-node-driver-registrar", "v2.13.0"),
		everywhere("sig-storage/csi-provisioner", "v5.2.0"),
		everywhere("sig-storage/csi-resizer", "v1.13.2"),
		everywhere("sig-storage/csi-snapshotter", "v8.2.1"),
		everywhere("sig-storage/snapshot-controller", "v8.2.1"),
	}
	managers := cloudManagers()
	for _, minor := range slices.Sorted(maps.Keys(managers)) {
		images = append(images, managers[minor])
	}
	return images
}

// cloudManagers holds an image for each minor version of Kubernetes, with no gap.
func cloudManagers() map[uint]Image {
	const repository = "cloud-provider-gcp/cloud-controller-manager"
	return map[uint]Image{
		32: amd64Only(repository, "v32.2.5"),
		33: amd64Only(repository, "v33.1.1"),
		34: everywhere(repository, "v34.2.0"),
		35: everywhere(repository, "v35.0.8"),
		36: everywhere(repository, "v36.4.8"),
	}
}

// CloudManager returns GCE's cloud-controller-manager for a minor version of Kubernetes, or else the nearest, and the
// minor version that it was made for.
func CloudManager(minor uint) (image Image, madeFor uint) {
	managers := cloudManagers()
	known := slices.Collect(maps.Keys(managers))
	madeFor = min(max(minor, slices.Min(known)), slices.Max(known))
	return managers[madeFor], madeFor
}
