package addons

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/kube-up/kube-up/internal/parse/manifest"
	"github.com/kube-up/kube-up/internal/parse/userfile"
)

// The limits keep the manifests within a master's memory, and their inventory within one ConfigMap.
const (
	maxUserBytes   = 32 << 20
	maxUserObjects = 4000
)

// ReadDirs reads users' manifests: the .yaml, .yml and .json files below each folder, by relative path. A top-level
// name that an earlier folder took gets a number. The error lists every problem, each with its file and line.
func ReadDirs(dirs []string) (map[string][]byte, error) {
	reader := dirReader{files: map[string][]byte{}, index: manifest.Index{}, taken: map[string]bool{}}
	seen := map[string]bool{}
	for _, dir := range dirs {
		if clean := filepath.Clean(dir); !seen[clean] {
			seen[clean] = true
			reader.readDir(dir)
		}
	}
	if reader.bytes > maxUserBytes {
		reader.problems = append(reader.problems, fmt.Errorf("addons.dirs: the manifests exceed %d MiB; apply some with kubectl", maxUserBytes>>20))
	}
	if len(reader.index) > maxUserObjects {
		reader.problems = append(reader.problems, fmt.Errorf("addons.dirs: there are more than %d objects; apply some with kubectl", maxUserObjects))
	}
	if err := errors.Join(reader.problems...); err != nil {
		return nil, err
	}
	return reader.files, nil
}

type dirReader struct {
	files map[string][]byte
	index manifest.Index
	// taken holds the top-level names in use.
	taken    map[string]bool
	bytes    int
	problems []error
}

func (r *dirReader) readDir(dir string) {
	files, err := manifest.Walk(dir)
	if err != nil {
		r.problems = append(r.problems, fmt.Errorf("addons.dirs: %w", err))
		return
	}
	names := map[string]string{}
	for _, file := range files {
		if r.bytes > maxUserBytes {
			return
		}
		top, rest, _ := strings.Cut(file.Name, "/")
		if names[top] == "" {
			names[top] = r.take(top)
		}
		r.files[path.Join(names[top], rest)] = r.readFile(file)
	}
}

// take returns the name, or the first free one of NAME-2, NAME-3 and so on, keeping its extension.
func (r *dirReader) take(name string) string {
	free, extension := name, path.Ext(name)
	for number := 2; r.taken[free]; number++ {
		free = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, extension), number, extension)
	}
	r.taken[free] = true
	return free
}

func (r *dirReader) readFile(file manifest.File) []byte {
	data, err := file.Read()
	if err != nil {
		r.problems = append(r.problems, err)
		return nil
	}
	r.bytes += len(data)
	if _, err := userfile.Text(data); err != nil {
		r.problems = append(r.problems, fmt.Errorf("%s: %w", file.Path, err))
		return nil
	}
	objects, err := manifest.Parse(file.Path, data)
	r.problems = append(r.problems, err)
	for _, object := range objects {
		r.problems = append(r.problems, r.index.Add(object))
	}
	return data
}
