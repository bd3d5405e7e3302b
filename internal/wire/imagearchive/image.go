// Package imagearchive reads the archives that image tools write, and writes the one form that machines get: an OCI
// layout with a single manifest for each name. go-containerregistry parses every document and name.
package imagearchive

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// Image is one platform's image under one name. Its content lasts until the Reader is closed.
type Image struct {
	// Name is spelled as the runtime does, and is empty if the archive gives none.
	Name string
	// bareTag is what an OCI layout calls an image that has no repository.
	bareTag string
	// unfit says why each of the archive's other bare tags was passed over.
	unfit map[string]error
	// digests are those that a registry would answer for: the indexes' from the outermost, then the manifest's.
	digests  []string
	platform v1.Platform

	mediaType        types.MediaType
	manifest, config blob
	layers           []layer
}

type layer struct {
	blob
	mediaType types.MediaType
	diffID    v1.Hash
}

func (i Image) blobs() []blob {
	blobs := []blob{i.manifest, i.config}
	for _, layer := range i.layers {
		blobs = append(blobs, layer.blob)
	}
	return blobs
}

// Describe returns what a master lists of an image.
func (i Image) Describe() agentapi.NamedImage {
	content := agentapi.Content{MediaType: string(i.mediaType), Manifest: i.manifest.describe(), Config: i.config.describe()}
	for _, layer := range i.layers {
		described := layer.describe()
		described.DiffID = layer.diffID.String()
		content.Layers = append(content.Layers, described)
	}
	named := agentapi.NamedImage{Name: i.Name, Digests: i.digests, Content: content}
	for _, blob := range agentapi.BlobsOf([]agentapi.NamedImage{named}) {
		named.Size += blob.Size
	}
	return named
}

func (b blob) describe() agentapi.Blob { return agentapi.Blob{Digest: b.digest.String(), Size: b.size} }

// Split returns the descriptions of some images, and the source of their blobs.
func Split(images []Image) (described []agentapi.NamedImage, open agentapi.BlobSource) {
	blobs := map[string]blob{}
	for _, image := range images {
		described = append(described, image.Describe())
		for _, blob := range image.blobs() {
			blobs[blob.digest.String()] = blob
		}
	}
	return described, func(wanted agentapi.Blob) (io.ReadCloser, error) {
		found, ok := blobs[wanted.Digest]
		if !ok {
			return nil, fmt.Errorf("%s %w", wanted.Digest, errAbsent)
		}
		return io.NopCloser(found.open()), nil
	}
}

// SameAs reports whether two images have the same manifest.
func (i Image) SameAs(other Image) bool { return i.manifest.digest == other.manifest.digest }

// String is what messages call an image.
func (i Image) String() string {
	switch {
	case i.Name != "":
		return i.Name
	case i.bareTag != "":
		return fmt.Sprintf("the image %q", i.bareTag)
	}
	if len(i.digests) == 0 {
		return "the unnamed image"
	}
	return "the unnamed image " + i.digests[0]
}

// Names returns the sorted names of the images that have one.
func Names(images []Image) (names []string) {
	for _, image := range images {
		if image.Name != "" {
			names = append(names, image.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Check returns the names in an archive, unless it is unfit for a cluster of any architecture.
func Check(archive io.Reader) ([]string, error) {
	reader, err := NewReader(os.TempDir(), "")
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	reader.documentsOnly = true
	images, err := reader.Read(archive)
	if err != nil {
		return nil, err
	}
	if names := Names(images); names != nil {
		return names, nil
	}
	return nil, errors.New("the archive names no image: save the image by NAME:TAG, not by its ID")
}
