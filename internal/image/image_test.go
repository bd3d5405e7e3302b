package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/archive"
	"github.com/kube-up/kube-up/internal/elfhead"
	"github.com/kube-up/kube-up/internal/elfhead/elftest"
	"github.com/kube-up/kube-up/internal/nodeconfig"
)

func unpack(t *testing.T, data []byte) map[string]member {
	t.Helper()
	members := map[string]member{}
	err := archive.Walk(bytes.NewReader(data), func(header *tar.Header, content io.Reader) error {
		if header.Linkname != "" {
			t.Errorf("%s is a link", header.Name)
		}
		data, err := io.ReadAll(content)
		members[header.Name] = member{mode: header.Mode, data: data}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return members
}

func TestBase(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, head elfhead.Head) string {
		head.Arch = "amd64"
		if err := os.WriteFile(filepath.Join(dir, name), elftest.File(head, ""), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	loader, own := write("ld.so", elfhead.Head{}), write("libown.so", elfhead.Head{Needed: []string{"ld.so"}})
	programs := []string{write("runc", elfhead.Head{Interpreter: loader, Needed: []string{"libown.so"}, SearchPath: dir}), "base.go"}
	var first, second bytes.Buffer
	for _, w := range []*bytes.Buffer{&first, &second} {
		if err := Base(w, programs); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("two images differ")
	}
	outer := unpack(t, first.Bytes())
	if digest := fmt.Sprintf("%x", sha256.Sum256(outer["layer.tar"].data)); !strings.Contains(string(outer["config.json"].data), digest) {
		t.Errorf("the config does not name the layer: %s", outer["config.json"].data)
	}
	root := unpack(t, outer["layer.tar"].data)
	for name, mode := range map[string]int64{"pause": 0o755, "tmp/": 0o1777, "etc/": 0o755, "etc/passwd": 0o644, loader[1:]: 0o755, own[1:]: 0} {
		if root[name].mode != mode {
			t.Errorf("%s has mode %o, want %o", name, root[name].mode, mode)
		}
	}
	if tags, err := Tags(&first); err != nil || !slices.Equal(tags, []string{nodeconfig.BaseImage}) {
		t.Errorf("tags: %q, %v", tags, err)
	}
	for want, head := range map[string]elfhead.Head{"libabsent.so": {Needed: []string{"libabsent.so"}}, "/absent/ld.so": {Interpreter: "/absent/ld.so"}} {
		if err := Base(io.Discard, []string{write("broken", head)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}

func TestPauseIsWellFormed(t *testing.T) {
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		program, _ := pause(arch)
		file, err := elf.NewFile(bytes.NewReader(program))
		if err != nil || file.Machine != machine || file.Progs[0].Filesz != uint64(len(program)) || file.Entry%4 != 0 {
			t.Errorf("%s: %+v, %v", arch, file, err)
		}
	}
}

func pack(files ...string) []byte {
	members := map[string]member{}
	for i := 0; i < len(files); i += 2 {
		members[files[i]] = member{data: []byte(files[i+1])}
	}
	var data bytes.Buffer
	_ = writeTar(&data, members)
	return data.Bytes()
}

func docker(tags string) []byte {
	return pack("./manifest.json", `[{"Config":"c.json","Layers":["l.tar"],"RepoTags":`+tags+`}]`, "c.json", "{}", "l.tar", "layer")
}

func oci(annotations string) []byte {
	return pack("oci-layout", "{}", "blobs/sha256/ab", "{}", "index.json", `{"manifests":[{"digest":"sha256:ab","annotations":{`+annotations+`}}]}`)
}

func TestTags(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(docker(`["app:1"]`))
	_ = w.Close()
	for _, test := range []struct {
		data []byte
		want string
	}{
		{zipped.Bytes(), "[docker.io/library/app:1]"},
		{docker(`["app","docker.io/app","index.docker.io/library/app:latest"]`), "[docker.io/library/app:latest]"},
		{docker(`["me/app:2","localhost/a","r.example:5000/b"]`), "[docker.io/me/app:2 localhost/a:latest r.example:5000/b:latest]"},
		{oci(`"io.containerd.image.name":"r.example/a:1","org.opencontainers.image.ref.name":"1"`), "[r.example/a:1]"},
		{oci(`"org.opencontainers.image.ref.name":"r.example/a:2"`), "[r.example/a:2]"},
		{oci(`"org.opencontainers.image.ref.name":"latest"`), "names no image"},
		{docker("null"), "names no image"},
		{docker(`["a b"]`), "not an image name"},
		{docker(`["app"]`)[:2048], "truncated"},
		{zipped.Bytes()[:zipped.Len()-4], "truncated"},
		{pack("manifest.json", `[{"Config":"c.json","RepoTags":["a"]}]`), `lacks "c.json"`},
		{pack("manifest.json", `{"name":"an extension"}`), "not that of `docker save`"},
		{pack("etc/passwd", ""), "not an image archive"},
		{[]byte("FROM scratch\n"), "not a tar archive"},
	} {
		tags, err := Tags(bytes.NewReader(test.data))
		if got := fmt.Sprint(tags, err); !strings.Contains(got, test.want) {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

// Only containerd unpacks an image.
func TestTagsWritesAndFollowsNothing(t *testing.T) {
	outside := t.TempDir()
	t.Chdir(outside)
	index := filepath.Join(outside, "manifest.json")
	if err := os.WriteFile(index, []byte(`[{"Config": "manifest.json", "RepoTags": ["outside"]}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, link := range []byte{tar.TypeSymlink, tar.TypeLink} {
		var data bytes.Buffer
		w := tar.NewWriter(&data)
		for _, header := range []tar.Header{{Name: "../" + filepath.Base(outside) + "/a"}, {Name: outside + "/b"}, {Name: "manifest.json", Typeflag: link, Linkname: index}} {
			_ = w.WriteHeader(&header)
		}
		_ = w.Close()
		if tags, err := Tags(&data); err == nil || !strings.Contains(err.Error(), "manifest.json is not that of") {
			t.Errorf("got %q, %v", tags, err)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("outside are %v", entries)
	}
}

func FuzzTags(f *testing.F) {
	f.Add(docker(`["app"]`))
	f.Add(oci(`"io.containerd.image.name":"r.example/a:1"`))
	f.Fuzz(func(t *testing.T, data []byte) {
		tags, err := Tags(bytes.NewReader(data))
		if (err == nil) == (len(tags) == 0) {
			t.Errorf("got %q, %v", tags, err)
		}
		for _, tag := range tags {
			if again := normalise(tag); again != tag {
				t.Errorf("%q normalises further to %q", tag, again)
			}
		}
	})
}
