package agentapi

import (
	"slices"
	"strings"
	"time"
)

// Image is an archive that was loaded into the cluster. A master keeps its blobs, or its file if an older agent took it.
type Image struct {
	// SHA256 identifies the archive as it was loaded. It stays when images are taken out.
	SHA256 string `json:"sha256"`
	// Tags are all the references that the archive serves.
	Tags []string `json:"tags"`
	// Named and Loaded are absent from what an agent of level 0 recorded.
	Named  []NamedImage `json:"named,omitempty"`
	Loaded time.Time    `json:"loaded,omitzero"`
	// Slack is true while the archive's file holds images that have been replaced or removed.
	Slack bool `json:"slack,omitempty"`
	// Removed is set, and nothing else, in the first item of a list. Machines drop only these names, so that they
	// keep their images if the masters have lost theirs.
	Removed []string `json:"removed,omitempty"`
}

// NamedImage is an image under one name.
type NamedImage struct {
	Name string `json:"name"`
	// Digests end with the manifest's, after those of the indexes that lead to it.
	Digests []string `json:"digests,omitempty"`
	Size    int64    `json:"size,omitempty"`
	// Content is zero if the archive is kept as a file.
	Content Content `json:"content,omitzero"`
}

// InBlobs reports whether a master keeps the archive's blobs, and not its file.
func (i Image) InBlobs() bool { return len(i.Named) > 0 && i.Named[0].Content.Manifest.Digest != "" }

// Exact is false of what an agent of level 0 recorded: the size is unknown, and Digests are all of the repository's
// in the archive.
func (n NamedImage) Exact() bool { return n.Size > 0 }

// References returns the name, and the repository with each digest.
func (n NamedImage) References() []string {
	references := []string{n.Name}
	for _, digest := range n.Digests {
		if reference := repository(n.Name) + "@" + digest; reference != n.Name {
			references = append(references, reference)
		}
	}
	return references
}

func repository(reference string) string {
	name, _, _ := strings.Cut(reference, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon]
	}
	return name
}

// Names returns an archive's images, whichever agent recorded it.
func (i Image) Names() (named []NamedImage) {
	if i.Named != nil {
		return i.Named
	}
	tagged, digests := map[string]bool{}, map[string][]string{}
	for _, reference := range i.Tags {
		if name, digest, ok := strings.Cut(reference, "@"); ok {
			digests[repository(name)] = append(digests[repository(name)], digest)
		} else {
			tagged[repository(name)] = true
		}
	}
	for _, reference := range i.Tags {
		if !strings.Contains(reference, "@") {
			named = append(named, NamedImage{Name: reference, Digests: digests[repository(reference)]})
		} else if !tagged[repository(reference)] {
			named = append(named, NamedImage{Name: reference})
		}
	}
	return named
}

// Images lists the loaded archives, oldest first.
type Images []Image

// Removed returns the names that were removed, and not loaded again.
func (l Images) Removed() []string {
	if len(l) == 0 {
		return nil
	}
	return l[0].Removed
}

// Named returns the images of all the archives.
func (l Images) Named() (named []NamedImage) {
	for _, archive := range l {
		named = append(named, archive.Names()...)
	}
	return named
}

// References returns all that the archives serve.
func (l Images) References() map[string]bool {
	references := map[string]bool{}
	for _, archive := range l {
		for _, reference := range archive.Tags {
			references[reference] = true
		}
	}
	return references
}

// Current leaves each name only to the last archive that has it, and drops the archives that are left with none.
func (l Images) Current() Images { return l.Change(nil, nil) }

// Change returns the current list after some archives have been loaded, and then some names removed.
func (l Images) Change(loaded Images, removed []string) (changed Images) {
	taken := map[string]bool{}
	for _, name := range removed {
		taken[name] = true
	}
	for _, archive := range slices.Backward(slices.Concat(l, loaded)) {
		before := archive.Names()
		archive.Named, archive.Tags = nil, nil
		for _, named := range before {
			if !taken[named.Name] {
				taken[named.Name] = true
				archive.Named, archive.Tags = append(archive.Named, named), append(archive.Tags, named.References()...)
			}
		}
		if archive.Named != nil {
			archive.Slack = archive.Slack || len(archive.Named) < len(before) && !archive.InBlobs()
			changed = append(changed, archive)
		}
	}
	gone := slices.Concat(slices.DeleteFunc(slices.Clone(l.Removed()), func(name string) bool { return taken[name] }), removed)
	if slices.Sort(gone); len(gone) > 0 {
		changed = append(changed, Image{Removed: slices.Compact(gone)})
	}
	slices.Reverse(changed)
	return changed
}
