// Package imagetags reads the names of the images in an archive, for the driver that sends it and the agent that gets it.
package imagetags

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/archive"
)

const maxIndexSize = 4 << 20

// DockerImage is an item of the manifest.json that docker save writes.
type DockerImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// contents is what Read keeps of an archive.
type contents struct {
	members map[string]bool
	indexes map[string][]byte
}

// Read returns the sorted, normalised names of the images in an OCI or docker save archive, which may be
// gzip-compressed. It reads the archive to its end.
func Read(r io.Reader) ([]string, error) {
	c := contents{map[string]bool{}, map[string][]byte{}}
	if err := archive.Walk(r, c.visit); err != nil {
		return nil, err
	}
	var names, needed []string
	var err error
	// containerd makes the same choice.
	switch {
	case c.members["oci-layout"] && c.members["index.json"]:
		names, needed, err = readOCI(c.indexes["index.json"])
	case c.members["manifest.json"]:
		names, needed, err = readDocker(c.indexes["manifest.json"])
	default:
		err = errors.New("not an image archive: it has neither an OCI layout nor a manifest.json; make one with `docker save`, not `docker export`")
	}
	if err != nil {
		return nil, err
	}
	for _, name := range needed {
		if !c.members[path.Clean(name)] {
			return nil, fmt.Errorf("the archive is incomplete: it lacks %q", name)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the archive names no image, so no pod could use it: save the image by NAME:TAG, not by its ID")
	}
	for i, name := range names {
		if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fmt.Errorf("%q is not an image name", name)
		}
		names[i] = normalise(name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (c contents) visit(header *tar.Header, content io.Reader) (err error) {
	name := path.Clean(header.Name)
	c.members[name] = true
	if name != "index.json" && name != "manifest.json" {
		return nil
	}
	if header.Size > maxIndexSize {
		return fmt.Errorf("not an image archive: its %s has %d bytes", name, header.Size)
	}
	c.indexes[name], err = io.ReadAll(content)
	return err
}

func readOCI(data []byte) (names, needed []string, err error) {
	var index struct {
		Manifests []struct {
			Digest      string            `json:"digest"`
			Annotations map[string]string `json:"annotations"`
		} `json:"manifests"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, nil, fmt.Errorf("the archive's index.json is damaged: %w", err)
	}
	for _, manifest := range index.Manifests {
		needed = append(needed, "blobs/"+strings.Replace(manifest.Digest, ":", "/", 1))
		reference := manifest.Annotations["org.opencontainers.image.ref.name"]
		// The standard annotation often holds only a tag.
		if !strings.ContainsAny(reference, "/:@") {
			reference = ""
		}
		if name := cmp.Or(manifest.Annotations["io.containerd.image.name"], reference); name != "" {
			names = append(names, name)
		}
	}
	return names, needed, nil
}

func readDocker(data []byte) (names, needed []string, err error) {
	var images []DockerImage
	if err := json.Unmarshal(data, &images); err != nil {
		return nil, nil, fmt.Errorf("the archive's manifest.json is not that of `docker save`: %w", err)
	}
	for _, image := range images {
		names = append(names, image.RepoTags...)
		needed = append(append(needed, image.Config), image.Layers...)
	}
	return names, needed, nil
}

// normalise spells a name as the runtime does. github.com/distribution/reference would do this too, but it
// compiles its regular expressions at the start of every process.
func normalise(name string) string {
	registry, repository, found := strings.Cut(name, "/")
	if !found || (!strings.ContainsAny(registry, ".:") && registry != "localhost" && registry == strings.ToLower(registry)) {
		registry, repository = "docker.io", name
	}
	if registry == "index.docker.io" {
		registry = "docker.io"
	}
	if registry == "docker.io" && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	if !strings.ContainsAny(repository, ":@") {
		repository += ":latest"
	}
	return registry + "/" + repository
}
