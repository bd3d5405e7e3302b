//go:build linux

package agent

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
)

func TestMachinesFollowAnyOrderOfLoadsRemovalsAndKills(t *testing.T) {
	t.Run("apart", func(t *testing.T) { followAnyOrder(t, false) })
	t.Run("on one host", func(t *testing.T) { followAnyOrder(t, true) })
}

func followAnyOrder(t *testing.T, onOneHost bool) {
	names := []string{"r.test/a:1", "r.test/a:2", "r.test/b:1", "r.test/c:1"}
	var master *imageMachine
	newMachine := func() *imageMachine {
		if onOneHost {
			return newImageMachine(t).borrowsFrom(func() *imageMachine { return master })
		}
		return newImageMachine(t)
	}
	master = newMachine()
	worker, loaded := newMachine(), map[string]string{}
	random := rand.New(rand.NewPCG(1, 2))
	// A command that was killed is run again.
	persist := func(m *imageMachine, command func() error) {
		if m.dies = random.IntN(3) == 0; command() != nil {
			expect(t, "the second try", command(), "")
		}
		m.dies = false
	}
	for range 60 {
		for range 1 + random.IntN(3) {
			if name := names[random.IntN(len(names))]; random.IntN(3) == 0 {
				persist(master, func() error { return master.remove(t.Context(), master.runtime(), []string{name}) })
				delete(loaded, name)
				continue
			}
			marks := map[string]string{}
			for range 1 + random.IntN(3) {
				marks[names[random.IntN(len(names))]] = fmt.Sprint(random.IntN(3))
			}
			data, digests := archiveOf(marks)
			load := func() error { _, err := master.offer(t, data); return err }
			if byAnOlderDriver := random.IntN(3) == 0; byAnOlderDriver {
				load = func() error { _, err := master.load(t.Context(), master.runtime(), bytes.NewReader(data)); return err }
			}
			persist(master, load)
			maps.Copy(loaded, digests)
		}
		master.wantImages(t, "the master", loaded)
		if got, want := master.archived(t), slices.Sorted(maps.Keys(loaded)); !slices.Equal(got, want) {
			t.Fatalf("the master keeps %q for %q", got, want)
		}
		// The worker's try may be its last before further changes.
		if worker.dies = random.IntN(3) == 0; worker.copyFrom(master, false) == nil {
			worker.wantImages(t, "the worker", loaded)
			imports := worker.imports
			if expect(t, "another sync", worker.copyFrom(master, false), ""); worker.imports != imports {
				t.Fatal("the worker imported what it had")
			}
		}
		if random.IntN(10) == 0 {
			heir := newMachine()
			persist(heir, func() error { return heir.copyFrom(master, true) })
			heir.wantImages(t, "a later master", loaded)
			master = heir
		}
	}
	if onOneHost && (worker.copied != nil || worker.unpacked() > 0) {
		t.Errorf("the worker copied %q, and unpacked %d layers", worker.copied, worker.unpacked())
	}
}

func withTop(top string) []byte {
	image := imagetest.Image{Layers: []imagetest.Files{{"base": nil}, {"top": []byte(top)}}}
	return imagetest.DockerLegacy(image, "r.test/app:1").Tar()
}

func TestOnlyAChangedLayerTravels(t *testing.T) {
	master, worker := newImageMachine(t), newImageMachine(t)
	for i, want := range []int{2, 1} {
		sent := must(master.offer(t, withTop(fmt.Sprint(i))))
		worker.copied = nil
		expect(t, "syncing", worker.copyFrom(master, false), "")
		if len(sent) != want+2 || master.copied != nil || len(worker.copied) != want {
			t.Errorf("load %d: the driver sent %v, the master copied %q and the worker %q", i, sent, master.copied, worker.copied)
		}
	}
}

func TestASecondClusterBorrowsWhatIsWholeAndOutlivesTheFirst(t *testing.T) {
	first := newImageMachine(t)
	fromFirst := func() *imageMachine { return first }
	must(first.borrowsFrom(fromFirst).offer(t, withTop("1")))
	second := newImageMachine(t).borrowsFrom(fromFirst)
	if sent := must(second.offer(t, withTop("1"))); sent != nil || second.unpacked() > 0 {
		t.Errorf("the second was sent %v, and unpacked %d layers", sent, second.unpacked())
	}

	content := must(first.list())[0].Named[0].Content
	expect(t, "spoiling a tree", os.Remove(first.unpackedPath(content.ChainIDs()[1])+"/fs/file"), "")
	expect(t, "spoiling a blob", os.Remove(first.blobPath(content.Layers[1].Digest)), "")
	expect(t, "spoiling a blob", os.WriteFile(first.blobPath(content.Layers[1].Digest), nil, 0o600), "")
	third := newImageMachine(t).borrowsFrom(fromFirst)
	if sent := must(third.offer(t, withTop("1"))); !slices.Equal(sent, content.Layers[1:]) || third.unpacked() != 1 {
		t.Errorf("the third was sent %v, and unpacked %d layers", sent, third.unpacked())
	}

	expect(t, "removing", first.remove(t.Context(), first.runtime(), []string{"r.test/app:1"}), "")
	worker := newImageMachine(t)
	worker.lender = func(context.Context, string) (bool, error) { return false, io.ErrUnexpectedEOF }
	if expect(t, "syncing with no supervisor", worker.copyFrom(second, false), ""); first.archived(t) != nil || len(worker.copied) != 2 {
		t.Errorf("the first keeps %q, and the worker copied %q", first.archived(t), worker.copied)
	}
}

func TestAMasterKeepsNothingThatLies(t *testing.T) {
	master := newImageMachine(t)
	images, _ := split(t, withTop("1"))
	other := func(agentapi.Blob) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("other")), nil }
	for want, blob := range map[string]agentapi.Blob{"has the digest": images[0].Content.Layers[0], "is not a digest": {Digest: "x/../../index.json"}} {
		_, err := agentapi.NewOver(master).OfferImages(t.Context(), images, []agentapi.Blob{blob}, other)
		expect(t, blob.Digest, err, want)
	}
	files := imagetest.Files{}
	config := files.Blob("application/vnd.oci.image.config.v1+json", imagetest.Marked("promised").Config())
	manifest := files.Manifest(config, files.Blob("application/vnd.oci.image.layer.v1.tar", imagetest.Marked("given").Layers[0].Tar()))
	_, err := master.load(t.Context(), master.runtime(), bytes.NewReader(files.Layout(imagetest.Named(manifest, "r.test/a:1")).Tar()))
	expect(t, "an older driver's archive", err, "the config expects")
	if kept := master.archived(t); kept != nil || master.imports > 0 {
		t.Errorf("the master keeps %q after %d imports", kept, master.imports)
	}
}

func TestAnUploadOutlastsOtherChanges(t *testing.T) {
	master := newImageMachine(t)
	images, open := split(t, withTop("slow"))
	blobs := agentapi.BlobsOf(images)
	lacking, err := agentapi.NewOver(master).OfferImages(t.Context(), images, blobs, func(blob agentapi.Blob) (io.ReadCloser, error) {
		if blob == blobs[len(blobs)-1] {
			expect(t, "another change", master.remove(t.Context(), master.runtime(), []string{"r.test/other:1"}), "")
		}
		return open(blob)
	})
	if kept := master.archived(t); err != nil || lacking != nil || len(kept) != 1 {
		t.Errorf("got %v; the master lacks %v, and keeps %q", err, lacking, kept)
	}
}

func TestAWorkerDropsOnlyWhatWasRemoved(t *testing.T) {
	master, worker := newImageMachine(t), newImageMachine(t)
	load := func(m *imageMachine, name string) {
		data, _ := archiveOf(map[string]string{name: name})
		must(m.load(t.Context(), m.runtime(), bytes.NewReader(data)))
		expect(t, "syncing", worker.copyFrom(m, false), "")
	}
	load(master, "r.test/kept:1")
	load(master, "r.test/removed:1")
	expect(t, "removing", master.remove(t.Context(), master.runtime(), []string{"r.test/removed:1"}), "")
	expect(t, "syncing", worker.copyFrom(master, false), "")

	// One image is pulled under the removed name, and another is deleted by hand.
	worker.present["r.test/removed:1"], worker.present["sha256:id"] = imageTarget{digest: "sha256:pulled"}, imageTarget{digest: "sha256:pulled"}
	before := maps.Clone(worker.present)
	delete(worker.present, "r.test/kept:1")
	if expect(t, "syncing", worker.copyFrom(master, false), ""); !maps.Equal(worker.present, before) {
		t.Errorf("the worker has %v, not %v", worker.present, before)
	}

	load(newImageMachine(t), "r.test/after-a-restore:1")
	if _, ok := worker.present["r.test/kept:1"]; !ok {
		t.Errorf("a master that lost its images left the worker with %v", worker.present)
	}
}

func TestTheFirstReleasesStoreServesAndShrinks(t *testing.T) {
	master, worker := newImageMachine(t), newImageMachine(t)
	older, digests := archiveOf(map[string]string{"r.test/a:1": "old", "r.test/b:1": "b", "r.test/c:1": "c"})
	newer, replacing := archiveOf(map[string]string{"r.test/a:1": "new"})
	maps.Copy(digests, replacing)
	index := `[{"sha256": "older", "tags": ["r.test/a:1", "r.test/b:1", "r.test/c:1"]}, {"sha256": "newer", "tags": ["r.test/a:1"]}]`
	for path, data := range map[string][]byte{master.indexPath(): []byte(index), master.archivePath("older"): older, master.archivePath("newer"): newer} {
		expect(t, "writing", os.WriteFile(path, data, 0o600), "")
	}
	for name, digest := range digests {
		master.present[name] = imageTarget{digest: digest}
	}
	wantNames := func(m *imageMachine) {
		t.Helper()
		got := map[string]string{}
		for name, target := range m.present {
			if !strings.HasPrefix(name, "sha256:") {
				got[name] = target.digest
			}
		}
		if !maps.Equal(got, digests) {
			t.Fatalf("got %v, want %v", got, digests)
		}
	}
	expect(t, "syncing", worker.copyFrom(master, false), "")
	wantNames(worker)

	expect(t, "removing", master.remove(t.Context(), master.runtime(), []string{"r.test/b:1"}), "")
	delete(digests, "r.test/b:1")
	wantNames(master)
	for _, m := range []*imageMachine{worker, newImageMachine(t)} {
		expect(t, "syncing", m.copyFrom(master, false), "")
		wantNames(m)
	}
	if got := master.archived(t); !slices.Equal(got, []string{"r.test/a:1", "r.test/c:1"}) {
		t.Errorf("the master keeps %q", got)
	}
}

func TestAWorkerNamesNoImageWhoseLayersItCouldNotFetch(t *testing.T) {
	master, worker := newImageMachine(t), newImageMachine(t)
	must(master.offer(t, withTop("1")))
	last := master.blobPath(must(master.list())[0].Named[0].Content.Layers[1].Digest)
	expect(t, "hiding a layer", os.Rename(last, last+"-away"), "")
	if expect(t, "the first sync", worker.copyFrom(master, false), "no such file"); len(worker.present) > 0 {
		t.Errorf("the worker has %v", worker.present)
	}
	expect(t, "putting it back", os.Rename(last+"-away", last), "")
	if expect(t, "the second sync", worker.copyFrom(master, false), ""); len(worker.copied) != 2 || len(worker.present) == 0 {
		t.Errorf("the worker copied %q, and has %v", worker.copied, worker.present)
	}
}
