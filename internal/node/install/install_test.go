package install

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/internal/render"
)

func TestPut(t *testing.T) {
	tree := Tree{Root: t.TempDir(), KeepOwner: true}
	path := filepath.Join(tree.Root, "a/b")
	var previous os.FileInfo
	for _, step := range []struct {
		file     render.File
		want     string
		replaced bool
	}{
		{render.File{Kind: render.Regular, Mode: 0o644, Data: []byte("one")}, "644 one", true},
		{render.File{Kind: render.Regular, Mode: 0o600, Data: []byte("one")}, "600 one", false},
		{render.File{Kind: render.Regular, Mode: 0o600, Data: []byte("two")}, "600 two", true},
		{render.File{Kind: render.Log, Mode: 0o640}, "640 two", false},
	} {
		step.file.Path = "/a/b"
		if err := tree.Put(step.file); err != nil {
			t.Fatal(err)
		}
		data, _ := os.ReadFile(path)
		info, _ := os.Stat(path)
		beside, _ := os.ReadDir(filepath.Dir(path))
		if got := fmt.Sprintf("%o %s", info.Mode(), data); got != step.want || os.SameFile(info, previous) == step.replaced || len(beside) != 1 {
			t.Errorf("%+v gave %q among %v", step, got, beside)
		}
		previous = info
	}
}
