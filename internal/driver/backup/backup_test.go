package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kube-up/kube-up/internal/base/archive"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/pkg/config"
)

const etcdData = "what etcd held"

func written(t testing.TB, edit func(*state.State)) (*state.State, []byte) {
	cluster, err := state.New(config.Default())
	if err != nil {
		t.Fatal(err)
	}
	edit(cluster)
	var file bytes.Buffer
	if err := Write(&file, cluster, strings.NewReader(etcdData), int64(len(etcdData))); err != nil {
		t.Fatal(err)
	}
	return cluster, file.Bytes()
}

func TestRoundTrip(t *testing.T) {
	cluster, file := written(t, func(*state.State) {})
	var snapshot bytes.Buffer
	got, err := Read(bytes.NewReader(file), "file", &snapshot)
	if err != nil || got.ID != cluster.ID || got.Roots.ServiceAccountKey != cluster.Roots.ServiceAccountKey || snapshot.String() != etcdData {
		t.Fatalf("got %+v, %q, %v", got, snapshot.String(), err)
	}
}

func TestDamageIsRefused(t *testing.T) {
	_, file := written(t, func(*state.State) {})
	refused := func(what string, at int, damaged []byte) {
		if _, err := Read(bytes.NewReader(damaged), "file", io.Discard); err == nil || !strings.HasPrefix(err.Error(), "file is damaged") {
			t.Errorf("%s at %d of %d: got %v", what, at, len(file), err)
		}
	}
	for at := len(file) - 1; at >= 0; at -= 97 {
		refused("cut", at, file[:at])
	}
	// The last eight bytes are the sum and the length.
	for _, at := range []int{0, len(file) / 2, len(file) - 8, len(file) - 1} {
		flipped := bytes.Clone(file)
		flipped[at] ^= 0x10
		refused("flipped", at, flipped)
	}
}

func TestBadStateDoesNotAdviseRemoval(t *testing.T) {
	_, file := written(t, func(cluster *state.State) { cluster.Roots = nil })
	if _, err := Read(bytes.NewReader(file), "file", io.Discard); err == nil || strings.Contains(err.Error(), "down") || !strings.Contains(err.Error(), "keys") {
		t.Errorf("got %v", err)
	}
}

func TestAddonCannotLeaveItsFolder(t *testing.T) {
	for _, name := range []string{"../../manifests/pod.yaml", "/etc/pod.yaml"} {
		_, file := written(t, func(cluster *state.State) { cluster.Addons = map[string][]byte{name: nil} })
		if _, err := Read(bytes.NewReader(file), "file", io.Discard); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// around returns a backup of a sound header and then one member.
func around(t testing.TB, member tar.Header) []byte {
	_, sound := written(t, func(*state.State) {})
	var file bytes.Buffer
	compressed := gzip.NewWriter(&file)
	out := tar.NewWriter(compressed)
	err := archive.Walk(bytes.NewReader(sound), func(header *tar.Header, content io.Reader) error {
		if header.Name != headerName {
			return out.WriteHeader(&member)
		}
		err := out.WriteHeader(header)
		_, copyErr := io.Copy(out, content)
		return errors.Join(err, copyErr)
	})
	if err := errors.Join(err, out.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestOtherNamesAndLinksAreRefused(t *testing.T) {
	outside := t.TempDir()
	t.Chdir(outside)
	for _, member := range []tar.Header{
		{Name: "../" + filepath.Base(outside) + "/" + snapshotName},
		{Name: outside + "/" + snapshotName},
		{Name: snapshotName, Typeflag: tar.TypeSymlink, Linkname: outside + "/file"},
		{Name: snapshotName, Typeflag: tar.TypeLink, Linkname: outside + "/file"},
	} {
		if _, err := Read(bytes.NewReader(around(t, member)), "file", io.Discard); err == nil || !strings.HasPrefix(err.Error(), "file is damaged") {
			t.Errorf("%s to %q: got %v", member.Name, member.Linkname, err)
		}
	}
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Errorf("wrote %v", left)
	}
}

// FuzzRead compresses its input, since gzip's checksum would stop nearly every change.
func FuzzRead(f *testing.F) {
	_, file := written(f, func(*state.State) {})
	compressed, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		f.Fatal(err)
	}
	plain, _ := io.ReadAll(compressed)
	f.Add(plain)
	f.Fuzz(func(t *testing.T, plain []byte) {
		var file bytes.Buffer
		compressed, _ := gzip.NewWriterLevel(&file, gzip.NoCompression)
		_, _ = compressed.Write(plain)
		_ = compressed.Close()
		cluster, err := Read(&file, "file", io.Discard)
		if err == nil && !cluster.Roots.Complete() || err != nil && !strings.HasPrefix(err.Error(), "file ") {
			t.Errorf("got %+v, %v", cluster, err)
		}
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) {
	return 0, &fs.PathError{Op: "write", Path: "spool", Err: syscall.ENOSPC}
}

func TestFullDiskIsNotDamage(t *testing.T) {
	_, file := written(t, func(*state.State) {})
	if _, err := Read(bytes.NewReader(file), "file", fullDisk{}); !errors.Is(err, syscall.ENOSPC) || strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
}

func TestShortSnapshotIsNotWritten(t *testing.T) {
	cluster, _ := written(t, func(*state.State) {})
	if err := Write(io.Discard, cluster, strings.NewReader("short"), 100); err == nil {
		t.Error("a short snapshot made a backup")
	}
}
