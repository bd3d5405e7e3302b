package imagearchive

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/kube-up/kube-up/internal/base/archive"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

const (
	// maxDocumentSize bounds an index, a manifest or a config.
	maxDocumentSize = 16 << 20
	maxLinks        = 8
)

// Reader copies archives' members into a scratch file. That has no name, so a kill leaves nothing behind, and no
// member's name ever becomes a path.
type Reader struct {
	scratch      *os.File
	end          int64
	architecture string
	// documentsOnly keeps only the digests of large members, for a check that needs no room for layers.
	documentsOnly bool
	known         []layerstore.Held
	// opened are the files of known layers that members have turned out to need.
	opened []*os.File
}

// NewReader returns a Reader with a scratch file in dir, for machines of a GOARCH, or of any if that is empty.
func NewReader(dir, architecture string) (*Reader, error) {
	scratch, err := os.CreateTemp(dir, ".spool-")
	if err != nil {
		return nil, err
	}
	if err := os.RemoveAll(scratch.Name()); err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return &Reader{scratch: scratch, architecture: architecture}, nil
}

// Close frees the content of all images that were read.
func (r *Reader) Close() error {
	for _, file := range r.opened {
		_ = file.Close()
	}
	return r.scratch.Close()
}

// Read returns an archive's images for the machines' platform. It reads the archive to its end, and fails if an image
// has no such platform, or lacks a part. A failure of the scratch file is an *fs.PathError.
func (r *Reader) Read(source io.Reader) ([]Image, error) {
	c := contents{Reader: r, files: map[string]blob{}, links: map[string]string{}, blobs: map[v1.Hash]blob{}}
	if err := archive.Walk(source, c.keep); err != nil {
		return nil, err
	}
	_, isLayout := c.file("oci-layout")
	index, hasIndex := c.file("index.json")
	manifest, hasManifest := c.file("manifest.json")
	var candidates []candidate
	var err error
	switch {
	// Docker writes both, and only the layout has the digests.
	case isLayout && hasIndex:
		candidates, err = c.readLayout(index)
	case hasManifest:
		candidates, err = c.readSaved(manifest)
	default:
		err = errors.New("not an image archive: it has neither an OCI layout nor a manifest.json; make one with `docker save`, not `docker export`")
	}
	if err != nil {
		return nil, err
	}
	return r.choose(candidates)
}

// blob is a file's content.
type blob struct {
	digest       v1.Hash
	in           io.ReaderAt
	offset, size int64
	// checkedDiffID is set for a layer that Verify passed in an earlier load.
	checkedDiffID v1.Hash
}

func (b blob) open() io.Reader { return io.NewSectionReader(b.in, b.offset, b.size) }

func blobOf(data []byte) blob {
	digest, size, _ := v1.SHA256(bytes.NewReader(data))
	return blob{digest: digest, in: bytes.NewReader(data), size: size}
}

// parse decodes a JSON document.
func parse[Document any](what string, b blob, decode func(io.Reader) (Document, error)) (document Document, err error) {
	if b.size > maxDocumentSize {
		return document, fmt.Errorf("%s is damaged: it has %d bytes", what, b.size)
	}
	if document, err = decode(b.open()); err != nil {
		return document, fmt.Errorf("%s is damaged: %w", what, err)
	}
	return document, nil
}

// contents are the members of one archive.
type contents struct {
	*Reader
	files map[string]blob
	links map[string]string
	blobs map[v1.Hash]blob
}

func (c contents) keep(header *tar.Header, content io.Reader) error {
	switch name := path.Clean(header.Name); header.Typeflag {
	case tar.TypeSymlink:
		c.links[name] = path.Join(path.Dir(name), header.Linkname)
	case tar.TypeLink:
		c.links[name] = path.Clean(header.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse:
		kept, unknown, err := c.recognise(content, header.Size)
		if unknown != nil {
			kept, err = c.store(unknown, header.Size)
		}
		if err != nil {
			return err
		}
		c.files[name], c.blobs[kept.digest] = kept, kept
	}
	return nil
}

func (r *Reader) store(member io.Reader, size int64) (blob, error) {
	if !r.documentsOnly || size <= maxDocumentSize {
		member = io.TeeReader(member, io.NewOffsetWriter(r.scratch, r.end))
	}
	digest, size, err := v1.SHA256(member)
	stored := blob{digest: digest, in: r.scratch, offset: r.end, size: size}
	r.end += size
	return stored, err
}

// file follows links within the archive.
func (c contents) file(name string) (blob, bool) {
	name = path.Clean(name)
	for range maxLinks {
		if found, ok := c.files[name]; ok {
			return found, true
		}
		name = c.links[name]
	}
	return blob{}, false
}

var errAbsent = errors.New("is not in the archive")

// described finds a blob by its content, whatever its file is called.
func (c contents) described(what string, descriptor v1.Descriptor) (blob, error) {
	found, ok := c.blobs[descriptor.Digest]
	_, isInLayout := c.file(blobPath(descriptor.Digest.String()))
	_, isInFolder := c.file(descriptor.Digest.Hex)
	switch {
	case descriptor.Digest.Algorithm != "sha256":
		return found, fmt.Errorf("%s has the digest %q, and only sha256 is supported", what, descriptor.Digest)
	case ok && found.size == descriptor.Size:
		return found, nil
	case ok:
		return found, fmt.Errorf("%s %s is damaged: it has %d bytes, not %d", what, descriptor.Digest, found.size, descriptor.Size)
	case isInLayout || isInFolder:
		return found, fmt.Errorf("%s %s is damaged: its content has another digest", what, descriptor.Digest)
	}
	return found, fmt.Errorf("%s %s %w", what, descriptor.Digest, errAbsent)
}

func blobPath(digest string) string { return "blobs/" + strings.Replace(digest, ":", "/", 1) }
