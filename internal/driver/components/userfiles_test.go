package components

import (
	"archive/tar"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/elfhead/elftest"
	"github.com/kube-up/kube-up/pkg/config"
)

// ownProgram is stamped as Kubernetes' build does it, after a string that only looks like its version.
func ownProgram(arch, version string) []byte {
	return elftest.File(elfhead.Head{Arch: arch}, "\x00v1.2.3\x00"+strings.Repeat("\x00v"+version+"\x00", 2))
}

func ownBuild(dir, arch, version string) map[string][]byte {
	build := map[string][]byte{}
	for _, name := range append(serverPrograms(), "kube-log-runner") {
		build[dir+name] = ownProgram(arch, version)
	}
	return build
}

func writeTree(t *testing.T, root string, tree map[string][]byte) string {
	for name, data := range tree {
		writeFile(t, filepath.Join(root, name), data)
	}
	return root
}

func TestOwnBuild(t *testing.T) {
	const version = "1.36.0-alpha.1.23+0123abc-dirty"
	options := mirrored(t, serveReleases(t).url)
	server := tarball(ownBuild("kubernetes/server/bin/", "amd64", version))
	for name, test := range map[string]struct {
		tree       map[string][]byte
		path, fail string
	}{
		"folder":       {tree: ownBuild("", "amd64", version)},
		"make":         {tree: ownBuild("_output/local/bin/linux/amd64/", "amd64", version)},
		"unpacked":     {tree: ownBuild("server/bin/", "amd64", version)},
		"tarball":      {tree: map[string][]byte{"k.tgz": server}, path: "k.tgz"},
		"release-tars": {tree: map[string][]byte{"_output/release-tars/kubernetes-server-linux-amd64.tar.gz": server}},
		"absent":       {path: "absent", fail: "no such file"},
		"partial":      {tree: map[string][]byte{"bin/kubelet": nil, "bin/kube-proxy": nil}, fail: "kube-controller-manager, kube-scheduler nor"},
		"other arch":   {tree: ownBuild("", "arm64", version), fail: "built for arm64"},
		"unstamped":    {tree: ownBuild("", "amd64", "0.0.0-master"), fail: "no version"},
		"truncated":    {tree: map[string][]byte{"k.tgz": server[:len(server)-9]}, path: "k.tgz", fail: "truncated"},
		"client":       {tree: map[string][]byte{"k.tgz": officialTarball("bin/", "kubectl")}, path: "k.tgz", fail: "give the server tarball"},
	} {
		t.Run(name, func(t *testing.T) {
			set, err := Obtain(t.Context(), options, config.Spec{Kubernetes: filepath.Join(writeTree(t, t.TempDir(), test.tree), test.path)})
			if test.fail != "" {
				wantError(t, err, "kubernetes: ", test.fail)
				return
			}
			if err != nil || set.KubernetesVersion != version {
				t.Fatalf("got version %q, %v", set.KubernetesVersion, err)
			}
			wantContent(t, set, "kubelet", string(ownProgram("amd64", version)))
			wantContent(t, set, "kubectl", "official kubectl")
		})
	}
}

func TestNewestBuildOfATreeWins(t *testing.T) {
	options, root := mirrored(t, serveReleases(t).url), t.TempDir()
	writeTree(t, root, ownBuild("_output/dockerized/bin/linux/amd64/", "amd64", "1.35.1"))
	archive := writeFile(t, filepath.Join(root, "server/kubernetes-server-linux-amd64.tar.gz"), tarball(ownBuild("", "amd64", "1.35.2")))
	for age, want := range map[time.Duration]string{-time.Hour: "1.35.1", time.Hour: "1.35.2"} {
		_ = os.Chtimes(archive, time.Time{}, time.Now().Add(age))
		if got := obtain(t, options, config.Spec{Kubernetes: root}).KubernetesVersion; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestArchiveCannotWriteOutside(t *testing.T) {
	options, outside := mirrored(t, serveReleases(t).url), t.TempDir()
	members := ownBuild("link/", "amd64", "1.35.0")
	members[outside+"/kubectl"] = ownProgram("amd64", "1.35.0")
	members[strings.Repeat("../", 20)+outside+"/file"] = []byte("x")
	data := tarball(members,
		tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside},
		tar.Header{Typeflag: tar.TypeLink, Name: "link/kubelet", Linkname: options.Extra["kube-up"]},
		tar.Header{Typeflag: tar.TypeSymlink, Name: "kubelet", Linkname: options.Extra["kube-up"]})
	set := obtain(t, options, config.Spec{Kubernetes: writeFile(t, filepath.Join(t.TempDir(), "k.tgz"), data)})
	wantContent(t, set, "kubelet", string(ownProgram("amd64", "1.35.0")))
	wantContent(t, set, "kube-up", "agent")
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("wrote %v", written)
	}
}

func TestExtraPrograms(t *testing.T) {
	server := serveReleases(t)
	options, path := mirrored(t, server.url), filepath.Join(t.TempDir(), "mine")
	options.Extra["runc"], options.Extra["etcd"], options.Extra["tool"] = path, path, path
	for _, content := range []string{"first", "rebuilt"} {
		writeFile(t, path, []byte(content))
		_ = os.Chtimes(path, time.Time{}, time.Unix(1, 0))
		set := obtain(t, options, released())
		for _, name := range []string{"runc", "etcd", "tool"} {
			wantContent(t, set, name, content)
		}
		wantContent(t, set, "etcdutl", "official etcdutl")
	}
	if server.count("runc.amd64") > 0 {
		t.Error("a replaced program was downloaded")
	}
	options.Extra["tool"] = t.TempDir()
	_, err := Obtain(t.Context(), options, released())
	wantError(t, err, "KUBE_UP_EXTRA_PROGRAMS: tool", "not a regular file")
}

func TestAgentMustBeKubeUp(t *testing.T) {
	self, _ := os.Executable()
	t.Setenv("PATH", t.TempDir())
	t.Setenv("KUBE_UP_BINARY", "")
	t.Setenv("KUBE_UP_AGENT", "")
	_, err := findAgent(host())
	wantError(t, err, "KUBE_UP_BINARY")
	_, err = findAgent(platform{"linux", "s390x"})
	wantError(t, err, "GOARCH=s390x", filepath.Join(filepath.Base(filepath.Dir(self)), "kube-up-linux-s390x"), "KUBE_UP_AGENT")
	t.Setenv("KUBE_UP_AGENT", "/dev/stdin")
	_, err = findAgent(host())
	wantError(t, err, "KUBE_UP_AGENT must name a kube-up", "not a regular file")
	t.Setenv("KUBE_UP_AGENT", self)
	_, err = findAgent(host())
	wantError(t, err, "KUBE_UP_AGENT must name a kube-up", "components.test")
}

func TestAgentIsFoundByItsBuildInfo(t *testing.T) {
	// The test's own binary becomes a kube-up once the path in its build information says so.
	self, _ := os.Executable()
	data, _ := os.ReadFile(self)
	const own = "path\tgithub.com/kube-up/kube-up/internal/driver/components.test\n"
	forged := "path\t" + mainPackage + "\n"
	forged += strings.Repeat("\n", len(own)-len(forged))
	native := strings.ReplaceAll(string(data), own, forged)
	foreign := strings.ReplaceAll(native, "build\tGOARCH="+host().arch, "build\tGOARCH=s390x")
	foreign = strings.ReplaceAll(foreign, "build\tGOOS="+host().os+"\n", "build\tGOOS=linux"+strings.Repeat("\n", len(host().os)-4))
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	writeTree(t, dir, map[string][]byte{"kube-up": []byte(native), "kube-up-linux-s390x": []byte(foreign)})
	links := t.TempDir()
	if err := os.Symlink(filepath.Join(dir, "kube-up"), filepath.Join(links, "kube-up")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", links)
	t.Setenv("KUBE_UP_BINARY", "")
	t.Setenv("KUBE_UP_AGENT", "")
	if path, err := FindBinary(); err != nil || path != filepath.Join(links, "kube-up") {
		t.Errorf("on PATH: %s, %v", path, err)
	}
	if agent, err := findAgent(platform{"linux", "s390x"}); err != nil || agent.path != filepath.Join(dir, "kube-up-linux-s390x") {
		t.Errorf("beside the link's target: %s, %v", agent.path, err)
	}
	t.Setenv("KUBE_UP_BINARY", filepath.Join(dir, "kube-up-linux-s390x"))
	_, err := FindBinary()
	wantError(t, err, "KUBE_UP_BINARY", "built for linux-s390x")
}
