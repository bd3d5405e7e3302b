package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
)

// sendImages has every master load some images.
func (s *session) sendImages(ctx context.Context, images []imagearchive.Image) error {
	described, open := imagearchive.Split(images)
	sent := newByteMeter(ctx, 0)
	_, shares := s.provider.(cloud.LayerSharer)
	var turn sync.Mutex
	return s.changeMastersImages(ctx, func(master *agentapi.Client) error {
		// The later masters then get the layers from the first.
		if shares {
			turn.Lock()
			defer turn.Unlock()
		}
		err := offerImages(ctx, master, described, open, sent)
		if errors.Is(err, agentapi.ErrTakesOnlyArchives) {
			return sendArchive(ctx, master, described, open, sent)
		}
		return err
	})
}

// offerImages sends only the blobs that a master lacks. Another command may free some meanwhile, so each offer has all
// that the one before had.
func offerImages(ctx context.Context, master *agentapi.Client, images []agentapi.NamedImage, open agentapi.BlobSource, sent *byteMeter) error {
	var blobs []agentapi.Blob
	for {
		lacking, err := master.OfferImages(ctx, images, blobs, sent.expect(blobs, open))
		if err != nil || len(lacking) == 0 {
			return err
		}
		for _, blob := range lacking {
			if slices.Contains(blobs, blob) {
				return fmt.Errorf("the master lacks %s, although it was sent", blob.Digest)
			}
			blobs = append(blobs, blob)
		}
	}
}

func sendArchive(ctx context.Context, master *agentapi.Client, images []agentapi.NamedImage, open agentapi.BlobSource, sent *byteMeter) error {
	blobs := agentapi.BlobsOf(images)
	archive, feed := io.Pipe()
	defer archive.Close()
	go func() { _ = feed.CloseWithError(imagearchive.Assemble(feed, images, blobs, sent.expect(blobs, open))) }()
	_, err := master.LoadImage(ctx, archive)
	return err
}
