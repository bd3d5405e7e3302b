package imagetags

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func pack(files ...string) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for i := 0; i < len(files); i += 2 {
		_ = archive.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))})
		_, _ = archive.Write([]byte(files[i+1]))
	}
	_ = archive.Close()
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
		tags, err := Read(bytes.NewReader(test.data))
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
		if tags, err := Read(&data); err == nil || !strings.Contains(err.Error(), "manifest.json is not that of") {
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
		tags, err := Read(bytes.NewReader(data))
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
