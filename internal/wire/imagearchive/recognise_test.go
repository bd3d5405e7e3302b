package imagearchive

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	made "github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// noisy returns a layer of several compareSize, with one byte changed at each offset.
func noisy(offsets ...int) made.Files {
	content := make([]byte, 3*compareSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, offset := range offsets {
		content[offset]++
	}
	return made.Files{"noise": content}
}

func held(t *testing.T, blob, plain []byte) layerstore.Held {
	path := filepath.Join(t.TempDir(), "blob")
	if err := os.WriteFile(path, blob, 0o600); err != nil {
		t.Fatal(err)
	}
	described := agentapi.Blob{Digest: made.Digest(blob), Size: int64(len(blob)), DiffID: made.Digest(plain)}
	return layerstore.Held{Blob: described, Open: func() (*os.File, error) { return os.Open(path) }}
}

// readKnowing also returns how much the Reader had to store.
func readKnowing(t *testing.T, data []byte, known ...layerstore.Held) (images []Image, stored int64, err error) {
	reader := must(NewReader(t.TempDir(), ""))
	t.Cleanup(func() { _ = reader.Close() })
	reader.Know(known)
	if images, err = reader.Read(bytes.NewReader(data)); err == nil {
		err = Verify(t.Context(), images)
	}
	return images, reader.end, err
}

func TestOnlyAnEqualLayerIsRecognised(t *testing.T) {
	gone := held(t, noisy(5).Tar(), noisy(5).Tar())
	gone.Open = func() (*os.File, error) { return nil, os.ErrNotExist }
	known := []layerstore.Held{gone}
	for _, layer := range []made.Files{noisy(0), noisy(), noisy(2 * compareSize)} {
		known = append(known, held(t, layer.Tar(), layer.Tar()))
	}
	for name, c := range map[string]struct {
		layer      made.Files
		recognised bool
	}{
		"one of several of its size":    {noisy(), true},
		"one that begins like another":  {noisy(2 * compareSize), true},
		"one whose file has gone":       {noisy(5), false},
		"one that differs at once":      {noisy(1), false},
		"one that differs at its end":   {noisy(3*compareSize - 1), false},
		"one that follows two, in turn": {noisy(0, 2*compareSize), false},
	} {
		images, stored, err := readKnowing(t, made.DockerLegacy(made.Image{Layers: []made.Files{c.layer}}, "app:1").Tar(), known...)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		layer, want := images[0].layers[0], c.layer.Tar()
		if layer.digest.String() != made.Digest(want) || !bytes.Equal(must(io.ReadAll(layer.open())), want) || (stored < compareSize) != c.recognised {
			t.Errorf("%s: got %s, having stored %d bytes", name, layer.digest, stored)
		}
	}
}

func TestKnownLayersHideNoDamage(t *testing.T) {
	plain, other := noisy().Tar(), noisy(1).Tar()
	zipped := made.Gzip(plain)
	known := []layerstore.Held{held(t, zipped, plain), held(t, other, other)}
	archiveOf := func(config made.Files, edit func([]byte)) []byte {
		files := made.Files{}
		layer := files.Blob("application/vnd.oci.image.layer.v1.tar+gzip", slices.Clone(zipped))
		edit(files[made.BlobPath(layer["digest"])])
		manifest := files.Manifest(files.Blob("application/vnd.oci.image.config.v1+json", made.Image{Layers: []made.Files{config}}.Config()), layer)
		return files.Layout(made.Named(manifest, "r.test/app:1")).Tar()
	}
	sound := archiveOf(noisy(), func([]byte) {})
	if _, stored, err := readKnowing(t, sound, known...); err != nil || stored >= compareSize {
		t.Errorf("a sound archive: %v, having stored %d bytes", err, stored)
	}
	for want, data := range map[string][]byte{
		"its content has another digest": archiveOf(noisy(), func(blob []byte) { blob[len(blob)-20]++ }),
		"the config expects the content": archiveOf(noisy(1), func([]byte) {}),
		"truncated":                      sound[:len(sound)/2],
	} {
		if _, _, err := readKnowing(t, data, known...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
