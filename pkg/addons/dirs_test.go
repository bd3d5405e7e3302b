package addons

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

func configMapText(name string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {k: v}}\n"
}

func TestReadDirs(t *testing.T) {
	linked := writeFiles(t, t.TempDir(), map[string]string{"c.yml": configMapText("c")})
	first := writeFiles(t, t.TempDir(), map[string]string{
		"a.yaml": configMapText("a"), "app/deep/b.YAML": configMapText("b"), "README.md": "{", ".git/x.yaml": "{",
	})
	must(t, os.Symlink(linked, filepath.Join(first, "link")))
	must(t, os.Symlink(first, filepath.Join(first, "app", "loop")))
	second := writeFiles(t, t.TempDir(), map[string]string{"a.yaml": configMapText("d"), "app/e.yaml": configMapText("e")})

	files, err := ReadDirs([]string{first, second, first + "/"})
	must(t, err)
	want := []string{"a-2.yaml", "a.yaml", "app-2/e.yaml", "app/deep/b.YAML", "link/c.yml"}
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) || string(files["a-2.yaml"]) != configMapText("d") {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReadDirsReportsEveryProblem(t *testing.T) {
	first := writeFiles(t, t.TempDir(), map[string]string{"a.yaml": configMapText("a"), "bad.yaml": "a: b\n c: d\n", "huge.json": "", "latin.json": "\n\"caf\xe9\""})
	must(t, syscall.Mkfifo(filepath.Join(first, "pipe.yaml"), 0o600))
	must(t, os.Symlink("nowhere", filepath.Join(first, "dangling")))
	must(t, os.Truncate(filepath.Join(first, "huge.json"), 1<<30))
	second := writeFiles(t, t.TempDir(), map[string]string{"b.yaml": "\n" + configMapText("a, namespace: default")})

	_, err := ReadDirs([]string{first, second, filepath.Join(first, "absent"), filepath.Join(first, "a.yaml")})
	for _, want := range []string{
		first + "/bad.yaml:2: ", "dangling: no such file", "huge.json is larger", "absent: no such file", "a.yaml is not a folder",
		"pipe.yaml is not a regular file", "latin.json: line 2 is not UTF-8",
		second + "/b.yaml:3: ConfigMap default/a is already defined at " + first + "/a.yaml:2",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
