package local

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// lendingCluster has two masters and two workers, which all wait for a loan.
type lendingCluster struct {
	folder
	*inventory
}

const firstMaster, secondMaster, someWorker = 0, 1, 2

func newLendingCluster(t *testing.T, home, name string) lendingCluster {
	v, _ := filled(t, samplePlan())
	c := lendingCluster{folder(filepath.Join(home, "clusters", name, "local")), v}
	for machine := range v.Machines {
		must(t, os.MkdirAll(c.image(machine, layerstore.Borrowed), 0o700))
	}
	must(t, c.writeInventory(v))
	return c
}

func (c lendingCluster) image(machine int, names ...string) string {
	return filepath.Join(c.machine(c.Machines[machine].Name).Disk(), imagesOnDisk(), filepath.Join(names...))
}

func (c lendingCluster) borrow(from, item string) int {
	request, answer := httptest.NewRequest(http.MethodPost, layerstore.LendPath+item, nil), httptest.NewRecorder()
	request.RemoteAddr = from + ":1234"
	c.withLending(func() *inventory { return c.inventory }, http.NotFoundHandler()).ServeHTTP(answer, request)
	return answer.Code
}

func (c lendingCluster) wantLoan(t *testing.T, what string, machine int, item string, want int) {
	t.Helper()
	must(t, os.RemoveAll(c.image(machine, layerstore.Borrowed, item)))
	got := c.borrow(c.Machines[machine].Address.String(), item)
	if _, err := os.Lstat(c.image(machine, layerstore.Borrowed, item)); got != want || (err == nil) != (want == http.StatusOK) {
		t.Errorf("%s: got %d and %v, want %d", what, got, err, want)
	}
}

func sameFile(t *testing.T, a, b string) bool {
	t.Helper()
	first, err := os.Lstat(a)
	must(t, err)
	second, err := os.Lstat(b)
	must(t, err)
	return os.SameFile(first, second)
}

func someDigest(digit string) string { return "sha256:" + strings.Repeat(digit, 64) }

func TestWhoMayBorrowFromWhom(t *testing.T) {
	home, blob := t.TempDir(), layerstore.Blob(someDigest("a"))
	a, b := newLendingCluster(t, home, "a"), newLendingCluster(t, home, "b")
	must(t, os.WriteFile(a.image(someWorker, blob), nil, 0o600))
	a.wantLoan(t, "from a worker", firstMaster, blob, http.StatusNotFound)

	must(t, os.WriteFile(a.image(secondMaster, blob), []byte("layer"), 0o600))
	a.wantLoan(t, "a worker, from its own master", someWorker, blob, http.StatusOK)
	b.wantLoan(t, "a worker, from another cluster", someWorker, blob, http.StatusNotFound)
	b.wantLoan(t, "a master, from another cluster", firstMaster, blob, http.StatusOK)
	if !sameFile(t, a.image(secondMaster, blob), b.image(firstMaster, layerstore.Borrowed, blob)) {
		t.Error("the loan is a copy")
	}
	for from, item := range map[string]string{"10.1.0.5": blob, a.Machines[someWorker].Address.String(): "../agent.json"} {
		if got := a.borrow(from, item); got != http.StatusForbidden {
			t.Errorf("%s for %s: got %d", item, from, got)
		}
	}

	must(t, os.Remove(a.inventoryFile()))
	b.wantLoan(t, "from a cluster that is being removed", firstMaster, blob, http.StatusNotFound)
}

func TestNoLinkLeadsALoanOffTheDisks(t *testing.T) {
	c, outside := newLendingCluster(t, t.TempDir(), "a"), t.TempDir()
	blob, unpacked := layerstore.Blob(someDigest("a")), layerstore.Unpacked(someDigest("a"))
	must(t, errors.Join(os.WriteFile(filepath.Join(outside, blob), nil, 0o600), os.RemoveAll(c.image(firstMaster)), os.Symlink(outside, c.image(firstMaster))))
	c.wantLoan(t, "from a folder that is a link", someWorker, blob, http.StatusInternalServerError)

	must(t, os.Symlink(outside, c.image(secondMaster, unpacked)))
	c.wantLoan(t, "an item that is a link", someWorker, unpacked, http.StatusOK)
	if _, err := os.Readlink(c.image(someWorker, layerstore.Borrowed, unpacked)); err != nil {
		t.Errorf("the link was followed: %v", err)
	}

	must(t, errors.Join(os.RemoveAll(c.image(someWorker, layerstore.Borrowed)), os.Symlink(outside, c.image(someWorker, layerstore.Borrowed))))
	c.wantLoan(t, "into a folder that is a link", someWorker, unpacked, http.StatusInternalServerError)
}

func TestHeldLayersAreThoseOfEveryMasterInTheHome(t *testing.T) {
	home := t.TempDir()
	a, b := newLendingCluster(t, home, "a"), newLendingCluster(t, home, "b")
	layer := agentapi.Blob{Digest: someDigest("a"), Size: 5, DiffID: someDigest("b")}
	content := agentapi.Content{Manifest: agentapi.Blob{Digest: someDigest("c")}, Layers: []agentapi.Blob{layer, {Digest: "../../agent.json", DiffID: someDigest("d")}}}
	must(t, errors.Join(
		files.WriteJSON(a.image(secondMaster, layerstore.Index), agentapi.Images{{Named: []agentapi.NamedImage{{Name: "app", Content: content}}}}),
		os.WriteFile(a.image(secondMaster, layerstore.Blob(layer.Digest)), []byte("layer"), 0o600),
		os.WriteFile(b.image(firstMaster, layerstore.Index), []byte("damaged"), 0o600),
	))
	held := New(Options{Dir: string(b.folder)}).HeldLayers()
	if len(held) != 1 || held[0].Blob != layer {
		t.Fatalf("got %+v", held)
	}
	file, err := held[0].Open()
	must(t, err)
	defer file.Close()
	if data, _ := io.ReadAll(file); string(data) != "layer" {
		t.Errorf("it holds %q", data)
	}
}

func TestASnapshotLinksOnlyTheLayersThatMastersKeep(t *testing.T) {
	c, snapshot := newLendingCluster(t, t.TempDir(), "a"), folder(t.TempDir())
	kept := c.image(firstMaster, layerstore.Unpacked(someDigest("a")), "app")
	disk, copied := c.machine(c.Machines[someWorker].Name).Disk(), snapshot.machine(c.Machines[someWorker].Name).Disk()
	must(t, errors.Join(
		os.MkdirAll(c.programs(), 0o700), os.Mkdir(filepath.Dir(kept), 0o700), os.WriteFile(kept, nil, 0o600), os.Link(kept, disk+"/app"),
		os.WriteFile(disk+"/data", nil, 0o600), os.Link(disk+"/data", disk+"/same-data"),
	))
	must(t, c.copyTo(t.Context(), snapshot))
	if !sameFile(t, kept, copied+"/app") || sameFile(t, disk+"/data", copied+"/data") {
		t.Error("want a link to the layer's file, and a copy of the other")
	}
}
