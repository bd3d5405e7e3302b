package agentapi

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// Blob is a manifest, a config or a layer.
type Blob struct {
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// DiffID is the digest of a layer's plain content. Whoever loads an image has checked it.
	DiffID string `json:"diffID,omitempty"`
}

// BlobSource opens blobs.
type BlobSource func(Blob) (io.ReadCloser, error)

// Each gives use the content of one blob after another, and stops at the first error.
func (open BlobSource) Each(blobs []Blob, use func(Blob, io.Reader) error) error {
	for _, blob := range blobs {
		content, err := open(blob)
		if err != nil {
			return err
		}
		if err := errors.Join(use(blob, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Content is what an image is made of.
type Content struct {
	MediaType string `json:"mediaType"`
	Manifest  Blob   `json:"manifest"`
	Config    Blob   `json:"config"`
	Layers    []Blob `json:"layers,omitempty"`
}

// ChainIDs names each layer together with those below it, as containerd names its snapshots.
func (c Content) ChainIDs() (chain []string) {
	for i, layer := range c.Layers {
		id := layer.DiffID
		if i > 0 {
			id = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(chain[i-1]+" "+id)))
		}
		chain = append(chain, id)
	}
	return chain
}

// BlobsOf lists the blobs of some images, each once.
func BlobsOf(images []NamedImage) (blobs []Blob) {
	seen := map[string]bool{}
	for _, image := range images {
		for _, blob := range append([]Blob{image.Content.Manifest, image.Content.Config}, image.Content.Layers...) {
			if blob.Digest != "" && !seen[blob.Digest] {
				seen[blob.Digest], blobs = true, append(blobs, blob)
			}
		}
	}
	return blobs
}

// OfferedImages names the first file of an offer, which lists its images. The others are blobs, named by their digests.
const OfferedImages = "images"

// ErrTakesOnlyArchives means that an agent is too old for OfferImages.
var ErrTakesOnlyArchives = errors.New("the agent takes only whole archives")

// OfferImages sends a master some images, with the given ones of their blobs. The master either loads them, or changes
// no image and answers with the blobs that it lacks.
func (c *Client) OfferImages(ctx context.Context, images []NamedImage, blobs []Blob, open BlobSource) (lacking []Blob, err error) {
	offer, feed := io.Pipe()
	defer offer.Close()
	go func() { _ = feed.CloseWithError(writeOffer(NewFileWriter(feed), images, blobs, open)) }()
	lacking, err = decode[[]Blob](c.send(ctx, http.MethodPost, PathOfferImages, offer, nil))
	if errors.Is(err, Refusal("404 page not found")) {
		return nil, ErrTakesOnlyArchives
	}
	return lacking, err
}

func writeOffer(files FileWriter, images []NamedImage, blobs []Blob, open BlobSource) error {
	list, err := json.Marshal(images)
	if err != nil {
		return err
	}
	if err := files.Add(OfferedImages, bytes.NewReader(list)); err != nil {
		return err
	}
	if err := open.Each(blobs, func(blob Blob, content io.Reader) error { return files.Add(blob.Digest, content) }); err != nil {
		return err
	}
	return files.Close()
}

// Blob returns one of a master's blobs.
func (c *Client) Blob(ctx context.Context, blob Blob) (io.ReadCloser, error) {
	return c.get(ctx, PathBlobs+"/"+blob.Digest)
}
