package driver

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud/providers"
	"github.com/kube-up/kube-up/internal/driver/backup"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

func format1(t *testing.T) state.Home {
	home := t.TempDir()
	if err := os.CopyFS(home, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBE_UP_HOME", home)
	return state.Home(home)
}

func openNamed(t *testing.T, home state.Home, name string, needs access) (*session, error) {
	s, err := open(t.Context(), New(providers.All()), target{Home: home, Spec: config.Spec{Name: name, Provider: config.ProviderLocal}, Timeout: time.Minute}, needs)
	if err == nil {
		t.Cleanup(s.close)
	}
	return s, err
}

// rootless has the real providers, whose files any user may copy.
func rootless() *Driver {
	d := New(providers.All())
	d.Providers[0].NeedsRoot = false
	return d
}

func cloneBase(t *testing.T) error {
	return rootless().Cluster(config.Spec{Name: "copy"}, Options{}).Clone(t.Context(), "base")
}

func checkRecorded(t *testing.T, st *state.State, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if st.Spec.Prefix != "old" || !slices.Equal(st.Spec.Scheduler.Args, []string{"--v=3"}) || st.Release.Kubernetes != "1.34.3" ||
		len(st.Release.Programs) != 1 || !st.Usable || st.Founders != 1 || len(st.AgentKeys) != 1 || len(st.Addons["mine.yaml"]) == 0 {
		t.Errorf("the state is %+v", st)
	}
	if err := st.Spec.Resolve(); err != nil {
		t.Errorf("the settings are no longer valid: %v", err)
	}
	for _, authority := range []pki.Authority{pki.Cluster, pki.Etcd, pki.FrontProxy, pki.Agent} {
		if _, err := st.Roots.Issue(pki.Identity{Authority: authority, CommonName: "test", Client: true}, time.Now(), time.Hour); err != nil {
			t.Errorf("the %s authority cannot sign: %v", authority, err)
		}
	}
}

func TestFormat1Opens(t *testing.T) {
	home := format1(t)
	s, err := openNamed(t, home, "old", reads)
	if err != nil {
		t.Fatal(err)
	}
	checkRecorded(t, s.state, nil)

	var etcd bytes.Buffer
	saved, err := backup.Read(strings.NewReader(tree(t, home)["old.backup"]), "old.backup", &etcd)
	checkRecorded(t, saved, err)
	if etcd.String() != "stands for etcd's snapshot" {
		t.Errorf("the backup holds %q", etcd.String())
	}

	if err := cloneBase(t); err != nil {
		t.Fatal(err)
	}
	cloned, err := home.Cluster("copy").Load()
	checkRecorded(t, cloned, err)
	if data := tree(t, home)["clusters/copy/local/machines/old-master/disk/file"]; data != "a volume's data\n" || cloned.Spec.Local.APIPort != 0 {
		t.Errorf("the clone has the file %q and the API port %d", data, cloned.Spec.Local.APIPort)
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	useSnapshot := func(t *testing.T, _ state.Home) []error {
		_, err := rootless().DeleteSnapshot(t.Context(), "base", 0)
		return []error{cloneBase(t), err}
	}
	useCluster := func(t *testing.T, home state.Home) (failures []error) {
		// Every operation opens the cluster in one of these ways, down too.
		for _, needs := range []access{reads, changes, creates, inspects} {
			_, err := openNamed(t, home, "old", needs)
			failures = append(failures, err)
		}
		return failures
	}
	for file, use := range map[string]func(*testing.T, state.Home) []error{
		"snapshots/base/snapshot.json":        useSnapshot,
		"snapshots/base/state.json":           useSnapshot,
		"snapshots/base/local/inventory.json": useSnapshot,
		"snapshots/base/local/cloud.json":     useSnapshot,
		"clusters/old/local/inventory.json":   useCluster,
		"clusters/old/local/cloud.json":       useCluster,
		"clusters/old/state.json": func(t *testing.T, home state.Home) []error {
			if summary := rootless().summarizeDir(t.Context(), home.Cluster("old")); summary.State != "newer" {
				t.Errorf("list calls it %s", summary.State)
			}
			return useCluster(t, home)
		},
		"old.backup": func(t *testing.T, home state.Home) []error {
			return []error{rootless().Cluster(config.Spec{Name: "old"}, Options{}).Restore(t.Context(), filepath.Join(string(home), "old.backup"))}
		},
	} {
		t.Run(file, func(t *testing.T) {
			home := format1(t)
			// Nothing but the version can be relied on in a later format.
			newer := []byte(`{"version": 2, "spec": "changed", "created": 7}`)
			if file == "old.backup" {
				newer = gzippedTar(t, "backup.json", newer)
			}
			path := filepath.Join(string(home), file)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, newer, 0o600)); err != nil {
				t.Fatal(err)
			}
			before := tree(t, home)
			for _, err := range use(t, home) {
				if err == nil || !strings.Contains(err.Error(), "has format 2") || !strings.Contains(err.Error(), "newer kube-up") {
					t.Errorf("got %v, want a refusal that names the format", err)
				}
			}
			if !maps.Equal(before, tree(t, home)) {
				t.Error("files changed")
			}
		})
	}
}

func gzippedTar(t *testing.T, name string, data []byte) []byte {
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(compressed)
	err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data))})
	_, writeErr := archive.Write(data)
	if err := errors.Join(err, writeErr, archive.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

// tree returns every file's content by its path.
func tree(t *testing.T, home state.Home) map[string]string {
	found, root := map[string]string{}, os.DirFS(string(home))
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, path)
		found[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}
