//go:build linux

package agent

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// takeOffer loads a driver's images on a master, or returns the blobs that it lacks for that.
func (s *imageStore) takeOffer(ctx context.Context, into imageRuntime, offer io.Reader) (lacking []agentapi.Blob, err error) {
	upload, end, err := s.beginUpload()
	if err != nil {
		return nil, err
	}
	defer end()
	var images []agentapi.NamedImage
	err = agentapi.ReadFiles(offer, func(name string, content io.Reader) error {
		if name == agentapi.OfferedImages {
			return json.NewDecoder(io.LimitReader(content, maxRequestSize)).Decode(&images)
		}
		return writeBlob(upload, name, content)
	})
	if err != nil {
		return nil, err
	}
	_, lacking, err = s.commit(ctx, into, images, upload)
	return lacking, err
}

// load is takeOffer for an older driver's archive, whose layers nobody has checked.
func (s *imageStore) load(ctx context.Context, into imageRuntime, archive io.Reader) (added agentapi.Image, err error) {
	reader, images, err := s.read(archive)
	if err != nil {
		return added, err
	}
	defer reader.Close()
	images = slices.DeleteFunc(images, func(image imagearchive.Image) bool { return image.Name == "" })
	if err := imagearchive.Verify(ctx, images); err != nil {
		return added, err
	}
	upload, end, err := s.beginUpload()
	if err != nil {
		return added, err
	}
	defer end()
	described, open := imagearchive.Split(images)
	if err := errors.Join(copyBlobs(upload, agentapi.BlobsOf(described), open), reader.Close()); err != nil {
		return added, err
	}
	added, _, err = s.commit(ctx, into, described, upload)
	return added, err
}

func (s *imageStore) beginUpload() (dir string, end func(), err error) {
	dir = filepath.Join(s.dir, "upload-"+rand.Text())
	s.uploads.Store(dir, true)
	end = func() {
		_ = os.RemoveAll(dir)
		s.uploads.Delete(dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		end()
		return "", nil, err
	}
	return dir, end, nil
}

// commit keeps and imports some images, unless it lacks blobs that the upload does not have either.
func (s *imageStore) commit(ctx context.Context, into imageRuntime, images []agentapi.NamedImage, upload string) (added agentapi.Image, lacking []agentapi.Blob, err error) {
	if added, err = archiveOfImages(images); err != nil {
		return added, nil, err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, blob := range agentapi.BlobsOf(images) {
		if sent := filepath.Join(upload, layerstore.Blob(blob.Digest)); exists(sent) && !s.hasBlob(blob) {
			err = errors.Join(err, os.Rename(sent, s.blobPath(blob.Digest)))
		}
	}
	if err == nil {
		if lacking = s.borrowLacking(ctx, images); lacking != nil {
			return added, lacking, nil
		}
		err = s.importKept(ctx, into, images)
	}
	if err != nil {
		// It may have filled the disk.
		if listed, unread := s.list(); unread == nil {
			_ = s.deleteUnlisted(listed)
		}
		return added, nil, err
	}
	added.Loaded = time.Now().UTC()
	return added, nil, s.settle(ctx, into, agentapi.Images{added}, nil)
}

func archiveOfImages(images []agentapi.NamedImage) (archive agentapi.Image, err error) {
	if len(images) == 0 {
		return archive, errors.New("the archive names no image")
	}
	for _, image := range images {
		if image.Content.Manifest.Digest == "" || len(image.Digests) == 0 {
			return archive, fmt.Errorf("%s has no manifest", image.Name)
		}
		archive.Tags = append(archive.Tags, image.References()...)
	}
	list, err := json.Marshal(images)
	archive.SHA256, archive.Named = fmt.Sprintf("%x", sha256.Sum256(list)), images
	return archive, err
}
