package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
)

const (
	indexType      = "application/vnd.oci.image.index.v1+json"
	manifestType   = "application/vnd.oci.image.manifest.v1+json"
	configType     = "application/vnd.oci.image.config.v1+json"
	layerType      = "application/vnd.oci.image.layer.v1.tar"
	nameAnnotation = "io.containerd.image.name"
)

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int               `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type index struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Manifests     []descriptor `json:"manifests"`
}

// A layer is a set of files over those of its parent.
type layer struct {
	parent *layer
	files  tree
}

func (l *layer) has(name string) bool {
	if l == nil {
		return false
	}
	_, found := l.files[name]
	return found || l.parent.has(name)
}

// An image is its top layer and what a container of it runs.
type image struct {
	top        *layer
	Entrypoint []string `json:",omitempty"`
	Cmd        []string `json:",omitempty"`
	User       string   `json:",omitempty"`
	WorkingDir string   `json:",omitempty"`
	StopSignal string   `json:",omitempty"`
}

// A layout is an OCI image layout in memory. Layers are not compressed: they travel no further than this host.
type layout struct {
	blobs  map[string][]byte
	layers map[*layer]descriptor
	images []descriptor
}

func newLayout() *layout {
	return &layout{blobs: map[string][]byte{}, layers: map[*layer]descriptor{}}
}

func (l *layout) addBlob(mediaType string, data []byte) descriptor {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	l.blobs[digest] = data
	return descriptor{MediaType: mediaType, Digest: digest, Size: len(data)}
}

func (l *layout) addJSON(mediaType string, value any) (descriptor, error) {
	data, err := json.Marshal(value)
	return l.addBlob(mediaType, data), err
}

// addLayers returns the layers up to top, lowest first.
func (l *layout) addLayers(top *layer) ([]descriptor, error) {
	if top == nil {
		return nil, nil
	}
	below, err := l.addLayers(top.parent)
	if err != nil {
		return nil, err
	}
	if _, added := l.layers[top]; !added {
		data, err := top.files.tar()
		if err != nil {
			return nil, err
		}
		l.layers[top] = l.addBlob(layerType, data)
	}
	return append(below, l.layers[top]), nil
}

// add returns the image's manifest.
func (l *layout) add(name string, img image) (descriptor, error) {
	layers, err := l.addLayers(img.top)
	if err != nil {
		return descriptor{}, err
	}
	var digests []string
	for _, layer := range layers {
		digests = append(digests, layer.Digest)
	}
	config, err := l.addJSON(configType, map[string]any{
		"architecture": runtime.GOARCH, "os": "linux",
		"rootfs": map[string]any{"type": "layers", "diff_ids": digests},
		"config": struct {
			image
			Env []string
			// The label gives each name an image ID of its own, as specs that change a pod's image expect.
			Labels map[string]string
		}{img, []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, map[string]string{"kube-up.stands-for": name}},
	})
	if err != nil {
		return descriptor{}, err
	}
	manifest, err := l.addJSON(manifestType, map[string]any{"schemaVersion": 2, "mediaType": manifestType, "config": config, "layers": layers})
	manifest.Annotations = map[string]string{nameAnnotation: name}
	l.images = append(l.images, manifest)
	return manifest, err
}

func blobPath(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }

func (l *layout) archive() ([]byte, error) {
	listing, err := json.Marshal(index{2, indexType, l.images})
	if err != nil {
		return nil, err
	}
	files := tree{"oci-layout": text(`{"imageLayoutVersion":"1.0.0"}`), "index.json": text(string(listing))}
	for digest, data := range l.blobs {
		files[blobPath(digest)] = regular(data, 0o644)
	}
	return files.tar()
}

// splitName parts HOST/REPOSITORY:TAG.
func splitName(name string) (repository, tag string) {
	_, rest, _ := strings.Cut(name, "/")
	repository, tag, _ = strings.Cut(rest, ":")
	return repository, tag
}
