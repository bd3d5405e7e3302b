//go:build linux

package agent

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/archive"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive"
	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// imageMachine is a store beside a stand-in for containerd, whose changes can be made to fail.
type imageMachine struct {
	*imageStore
	present map[string]imageTarget
	imports int
	// blobs and layers are what the runtime has. The second tells which were unpacked on this machine.
	blobs, layers map[string]bool
	// copied lists the layers that the runtime was sent.
	copied []string
	// dies makes the next change take effect and fail, as if the agent were killed.
	dies bool
}

func newImageMachine(t *testing.T) *imageMachine {
	// The store waits for the disk after every write.
	dir, err := os.MkdirTemp("/dev/shm", "kube-up-test-")
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return &imageMachine{imageStore: &imageStore{dir: dir}, present: map[string]imageTarget{}, blobs: map[string]bool{}, layers: map[string]bool{}}
}

// borrowsFrom stands in for the host.
func (m *imageMachine) borrowsFrom(master func() *imageMachine) *imageMachine {
	m.lender = func(ctx context.Context, item string) (bool, error) {
		from := filepath.Join(master().dir, item)
		if !exists(from) {
			return false, nil
		}
		return true, layerstore.Link(ctx, from, filepath.Join(m.dir, layerstore.Borrowed, item))
	}
	return m
}

func (m *imageMachine) runtime() imageRuntime { return standInRuntime{m} }

type standInRuntime struct{ *imageMachine }

func (r standInRuntime) references(context.Context) (map[string]imageTarget, error) {
	return maps.Clone(r.present), nil
}

func (r standInRuntime) add(_ context.Context, content io.Reader) error {
	r.imports++
	return errors.Join(archive.Walk(content, func(header *tar.Header, member io.Reader) error {
		var index struct {
			Manifests []struct {
				Digest      string
				Annotations map[string]string
			}
		}
		if hex, isBlob := strings.CutPrefix(header.Name, "blobs/sha256/"); isBlob {
			if r.blobs["sha256:"+hex] = true; isTar(member) {
				r.copied = append(r.copied, "sha256:"+hex)
			}
		}
		if header.Name != "index.json" {
			return nil
		}
		err := json.NewDecoder(member).Decode(&index)
		for _, manifest := range index.Manifests {
			r.present[manifest.Annotations["io.containerd.image.name"]] = imageTarget{manifest.Digest, true}
			r.present[manifest.Digest+"-id"] = imageTarget{digest: manifest.Digest}
		}
		return err
	}), r.death())
}

func isTar(content io.Reader) bool {
	_, err := tar.NewReader(content).Next()
	return err == nil
}

func (r standInRuntime) adopt(ctx context.Context, images []agentapi.NamedImage, from layerSupply, use func(map[string]bool) error) error {
	has := map[string]bool{}
	for _, blob := range agentapi.BlobsOf(images) {
		if blob.DiffID != "" && !r.blobs[blob.Digest] {
			_, r.blobs[blob.Digest] = from.blob(ctx, blob)
		}
		has[blob.Digest] = blob.DiffID != "" && r.blobs[blob.Digest]
	}
	for _, chainID := range chainIDsOf(images) {
		if _, ok := r.layers[chainID]; !ok {
			_, lent := from.unpacked(ctx, chainID)
			r.layers[chainID] = !lent
		}
	}
	err := use(has)
	if err == nil && slices.ContainsFunc(agentapi.BlobsOf(images), func(blob agentapi.Blob) bool { return !r.blobs[blob.Digest] }) {
		panic("an image was imported without one of its blobs")
	}
	return err
}

func (r standInRuntime) withUnpacked(_ context.Context, chainIDs []string, use func(chainID, tree string) error) (err error) {
	tree := filepath.Join(r.dir, "tree")
	defer func() { _ = os.RemoveAll(tree) }()
	for _, chainID := range chainIDs {
		err = errors.Join(err, os.MkdirAll(tree, 0o700), os.WriteFile(tree+"/file", nil, 0o600), use(chainID, tree))
	}
	return err
}

func (r standInRuntime) remove(_ context.Context, references []string) error {
	for _, reference := range references {
		delete(r.present, reference)
	}
	return r.death()
}

func (m *imageMachine) unpacked() (layers int) {
	for _, here := range m.layers {
		if here {
			layers++
		}
	}
	return layers
}

func (m *imageMachine) death() error {
	if !m.dies {
		return nil
	}
	m.dies = false
	return errors.New("killed")
}

func (m *imageMachine) copyFrom(master *imageMachine, keep bool) error {
	return m.follow(context.Background(), m.runtime(), must(master.list()), master, keep)
}

func (m *imageMachine) Image(_ context.Context, image agentapi.Image) (io.ReadCloser, error) {
	return os.Open(m.archivePath(image.SHA256))
}

func (m *imageMachine) Blob(_ context.Context, blob agentapi.Blob) (io.ReadCloser, error) {
	return m.openBlob(blob)
}

// RoundTrip takes a driver's offer.
func (m *imageMachine) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	reply(answer, r, func(http.ResponseWriter, *http.Request) (any, error) {
		return m.takeOffer(r.Context(), m.runtime(), r.Body)
	})
	return answer.Result(), nil
}

func split(t *testing.T, archive []byte) ([]agentapi.NamedImage, agentapi.BlobSource) {
	reader := must(imagearchive.NewReader(t.TempDir(), ""))
	t.Cleanup(func() { _ = reader.Close() })
	return imagearchive.Split(must(reader.Read(bytes.NewReader(archive))))
}

// offer loads an archive as a driver does, and returns the blobs that it had to send.
func (m *imageMachine) offer(t *testing.T, archive []byte) (sent []agentapi.Blob, err error) {
	images, open := split(t, archive)
	if sent, err = agentapi.NewOver(m).OfferImages(t.Context(), images, nil, open); sent != nil {
		_, err = agentapi.NewOver(m).OfferImages(t.Context(), images, sent, open)
	}
	return sent, err
}

// archiveOf returns an archive with an image for each name, and their digests.
func archiveOf(marks map[string]string) ([]byte, map[string]string) {
	files, digests := imagetest.Files{}, map[string]string{}
	var manifests []imagetest.Object
	for _, name := range slices.Sorted(maps.Keys(marks)) {
		image := imagetest.Marked(marks[name])
		manifest := files.Manifest(files.Blob("application/vnd.oci.image.config.v1+json", image.Config()), files.Blob("application/vnd.oci.image.layer.v1.tar", image.Layers[0].Tar()))
		manifests, digests[name] = append(manifests, imagetest.Named(manifest, name)), manifest["digest"].(string)
	}
	return files.Layout(manifests...).Tar(), digests
}

// wantImages fails unless the runtime has exactly the names, their digests and their IDs.
func (m *imageMachine) wantImages(t *testing.T, who string, digests map[string]string) {
	t.Helper()
	want := map[string]imageTarget{}
	for name, digest := range digests {
		repository, _, _ := strings.Cut(name, ":")
		want[name], want[repository+"@"+digest], want[digest+"-id"] = imageTarget{digest, true}, imageTarget{digest, true}, imageTarget{digest: digest}
	}
	if !maps.Equal(m.present, want) {
		t.Fatalf("%s has\n%v, not\n%v", who, m.present, want)
	}
}

// archived lists the names in all that a master serves an older worker, and fails if it keeps a file that they do not need.
func (m *imageMachine) archived(t *testing.T) (names []string) {
	t.Helper()
	needed := map[string]bool{m.indexPath(): true}
	for _, archive := range must(m.list()) {
		if archive.Named == nil {
			continue
		}
		served := httptest.NewRecorder()
		expect(t, "serving", m.serveArchive(served, httptest.NewRequest(http.MethodGet, "/", nil), archive.SHA256), "")
		images, _ := split(t, served.Body.Bytes())
		needed[m.archivePath(archive.SHA256)] = true
		for _, image := range images {
			names = append(names, image.Name)
			needed[m.unpackedPath(image.Content.ChainIDs()[0])] = true
		}
		for _, blob := range agentapi.BlobsOf(images) {
			needed[m.blobPath(blob.Digest)] = true
		}
	}
	for _, path := range must(filepath.Glob(m.dir + "/*")) {
		if !needed[path] {
			t.Fatalf("the master keeps %s", path)
		}
	}
	slices.Sort(names)
	return names
}
