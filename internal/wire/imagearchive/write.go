package imagearchive

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// These annotations let Read recover the images that Write was given.
const (
	digestsAnnotation = "io.kube-up.digests"
	aliasAnnotation   = "io.kube-up.alias-of"
)

// Write writes named images as an OCI archive. The same images give the same bytes.
func Write(w io.Writer, images []Image) error {
	described, open := Split(images)
	return Assemble(w, described, agentapi.BlobsOf(described), open)
}

// Assemble is Write for described images, with only the given ones of their blobs.
func Assemble(w io.Writer, images []agentapi.NamedImage, blobs []agentapi.Blob, open agentapi.BlobSource) error {
	index, err := indexOf(images)
	if err != nil {
		return err
	}
	members := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) error {
		err := members.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size})
		if err == nil {
			_, err = io.Copy(members, content)
		}
		return err
	}
	const layout = `{"imageLayoutVersion":"1.0.0"}`
	if err := add("oci-layout", int64(len(layout)), strings.NewReader(layout)); err != nil {
		return err
	}
	err = open.Each(blobs, func(blob agentapi.Blob, content io.Reader) error {
		return add(blobPath(blob.Digest), blob.Size, content)
	})
	if err != nil {
		return err
	}
	// It comes last because containerd takes an archive that ends between two members for whole, and would give the
	// names to images that lack layers.
	if err := add("index.json", int64(len(index)), bytes.NewReader(index)); err != nil {
		return err
	}
	return members.Close()
}

// indexOf makes each digest a name too, since containerd finds an image only by the very names that it was imported
// under. An index's leads straight to the manifest: containerd would want every platform that the machine can run.
func indexOf(images []agentapi.NamedImage) ([]byte, error) {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, image := range images {
		digest, err := v1.NewHash(image.Content.Manifest.Digest)
		if err != nil {
			return nil, err
		}
		for _, reference := range image.References() {
			descriptor := v1.Descriptor{MediaType: types.MediaType(image.Content.MediaType), Digest: digest, Size: image.Content.Manifest.Size}
			descriptor.Annotations = map[string]string{nameAnnotation: reference, aliasAnnotation: image.Name}
			if reference == image.Name {
				descriptor.Annotations = map[string]string{nameAnnotation: reference, digestsAnnotation: strings.Join(image.Digests, " ")}
			}
			index.Manifests = append(index.Manifests, descriptor)
		}
	}
	return json.Marshal(index)
}
