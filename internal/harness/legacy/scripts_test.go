package legacy

import (
	"archive/tar"
	"bytes"
	"crypto/sha512"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	kubeup "github.com/kube-up/kube-up"
)

// standIn returns a program that takes kube-up's place.
func standIn(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "kube-up")
	write(t, binary, "#!/bin/sh\nprintf '%s|' \"$@\" \"$KUBE_UP_TREE\" \"$NUM_NODES\" \"$KUBE_ROOT\"; exit 9\n")
	return binary
}

func TestEntryPoints(t *testing.T) {
	tree := filepath.Join(t.TempDir(), "a tree")
	write(t, tree+"/cluster/kube-up.sh", "the bash")
	write(t, tree+"/cluster/env.sh", "echo chatter; set -- other; NUM_NODES=${KUBE_ROOT##*/}")
	for range 2 {
		if err := Install(tree, standIn(t)); err != nil {
			t.Fatal(err)
		}
	}
	if kept, _ := filepath.Glob(tree + "/cluster/*.orig"); len(kept) != 1 {
		t.Errorf("kept %q", kept)
	} else if data, _ := os.ReadFile(kept[0]); string(data) != "the bash" {
		t.Errorf("kept %q", data)
	}
	var names []string
	_ = fs.WalkDir(kubeup.Scripts, ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() || entry.Name() == "exec-kube-up.sh" {
			return nil
		}
		names = append(names, entry.Name())
		command := exec.Command(filepath.Join(tree, name), "two words", "")
		command.Dir, command.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "KUBE_UP_BINARY=", "KUBE_ROOT=exported"}
		output, _ := command.Output()
		if want := "legacy|" + entry.Name() + "|two words||" + tree + "|a tree|exported|"; string(output) != want || command.ProcessState.ExitCode() != 9 {
			t.Errorf("%s: want %s, got %s and %s", name, want, output, command.ProcessState)
		}
		return nil
	})
	if slices.Sort(names); !slices.Equal(names, Names()) {
		t.Errorf("the scripts are %q, and their work is %q", names, Names())
	}
}

// serveRelease publishes v1.35.0-rc.1 on loopback. Each archive holds one file.
func serveRelease(t *testing.T, change func(files map[string][]byte)) string {
	files, host := map[string][]byte{}, runtime.GOOS+"-"+runtime.GOARCH
	for name, member := range map[string]string{
		"kubernetes": "hack/ginkgo-e2e.sh", "kubernetes-client-" + host: "client/bin/kubectl", "kubernetes-server-linux-" + runtime.GOARCH: "server/bin/kubelet",
		"kubernetes-test-portable": "test/images", "kubernetes-test-" + host: "test/bin/e2e.test", "kubernetes-test-linux-" + runtime.GOARCH: "test/bin/e2e.test",
	} {
		files[name+".tar.gz"] = tarOf(&tar.Header{Name: "kubernetes/" + member, Mode: 0o755})
	}
	files["kubernetes.tar.gz.sha512"] = fmt.Appendf(nil, "%x", sha512.Sum512(files["kubernetes.tar.gz"]))
	change(files)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, ok := files[path.Base(r.URL.Path)]; ok && path.Dir(r.URL.Path) == "/v1.35.0-rc.1" {
			_, _ = w.Write(data)
			return
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func tarOf(headers ...*tar.Header) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, header := range headers {
		_ = archive.WriteHeader(header)
	}
	_ = archive.Close()
	return data.Bytes()
}

func getKubeWorld(t *testing.T, url string) *world {
	return newWorld(t, "KUBERNETES_RELEASE=v1.35.0-rc.1", "KUBERNETES_RELEASE_URL="+url, "KUBERNETES_SKIP_CREATE_CLUSTER=y", "KUBERNETES_DOWNLOAD_TESTS=y")
}

func TestGetKube(t *testing.T) {
	w := getKubeWorld(t, serveRelease(t, func(map[string][]byte) {}))
	write(t, "kubernetes/notes", "mine")
	w.expect(t, "get-kube.sh", 5, "is not a Kubernetes release")
	write(t, "kubernetes/version", "v1.30.0")
	w.expect(t, "get-kube.sh", 1, "KUBERNETES_SKIP_CONFIRM")
	t.Setenv("KUBERNETES_SKIP_CONFIRM", "y")
	w.expect(t, "get-kube.sh", 0, "Kubernetes 1.35.0-rc.1 is in")
	for name := range strings.FieldsSeq("hack/ginkgo-e2e.sh client/bin/kubectl client/bin/e2e.test test/images cluster/kube-up.sh bin/kube-up server/" + serverTarball(runtime.GOARCH)) {
		if _, err := os.Stat("kubernetes/" + name); err != nil {
			t.Error(err)
		}
	}
	t.Setenv("KUBERNETES_SKIP_CONFIRM", "")
	w.expect(t, "get-kube.sh", 0, "already")
}

func TestGetKubeKeepsTheTreeAfterABadDownload(t *testing.T) {
	for want, change := range map[string]func(map[string][]byte){
		"wrong checksum": func(files map[string][]byte) { files["kubernetes.tar.gz"] = tarOf() },
		"404":            func(files map[string][]byte) { delete(files, serverTarball(runtime.GOARCH)) },
		"platforms escapes": func(files map[string][]byte) {
			// The next archive goes below this name.
			files["kubernetes.tar.gz"] = tarOf(&tar.Header{Name: "kubernetes/platforms", Typeflag: tar.TypeSymlink, Linkname: "../.."})
			delete(files, "kubernetes.tar.gz.sha512")
		},
		"escapes": func(files map[string][]byte) {
			files["kubernetes-test-portable.tar.gz"] = tarOf(
				&tar.Header{Name: "kubernetes/link", Typeflag: tar.TypeSymlink, Linkname: "../../kubernetes"}, &tar.Header{Name: "kubernetes/link/version"})
		},
	} {
		w := getKubeWorld(t, serveRelease(t, change))
		t.Setenv("KUBERNETES_SKIP_CONFIRM", "y")
		write(t, "kubernetes/version", "v1.30.0")
		w.expect(t, "get-kube.sh", 1, want)
		if left, _ := os.ReadDir("."); len(left) != 1 || versionOf("kubernetes") != "v1.30.0" {
			t.Errorf("%s: left %v, at version %q", want, left, versionOf("kubernetes"))
		}
	}
}

func TestGetKubeWithoutTheOfficialSource(t *testing.T) {
	w := newWorld(t, "KUBERNETES_SKIP_CREATE_CLUSTER=y", "KUBERNETES_DOWNLOAD_TESTS=n")
	w.expect(t, "get-kube.sh", 0, "using the default")
	if _, err := os.Stat("kubernetes/cluster/kube-up.sh"); err != nil || versionOf("kubernetes") == "" {
		t.Errorf("got %v, and the version %q", err, versionOf("kubernetes"))
	}
}
