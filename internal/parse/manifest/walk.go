package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxFileBytes = 16 << 20
	// maxEntries ends a walk through a mistaken folder, or through links that multiply.
	maxEntries = 20000
)

// File is a manifest file that Walk found, or a place where it could not look.
type File struct {
	// Name is relative to the root, with slashes. Path opens the file.
	Name, Path string
	Info       fs.FileInfo
	Err        error
}

// Read returns the file's content, or its Err.
func (f File) Read() ([]byte, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	return os.ReadFile(f.Path)
}

// Walk lists the .yaml, .yml and .json files below a folder, in order of name. It follows links and skips hidden names.
func Walk(root string) ([]File, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", root)
	}
	w := walker{root: root}
	err = w.walk("", []fs.FileInfo{info})
	return w.files, errors.Join(err, w.overflow())
}

type walker struct {
	root    string
	entries int
	files   []File
}

func (w *walker) overflow() error {
	if w.entries > maxEntries {
		return fmt.Errorf("%s holds more than %d entries; name the folder of the manifests themselves", w.root, maxEntries)
	}
	return nil
}

func (w *walker) walk(dir string, ancestors []fs.FileInfo) error {
	entries, err := os.ReadDir(filepath.Join(w.root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if w.entries++; w.entries > maxEntries {
			break
		}
		if !strings.HasPrefix(entry.Name(), ".") {
			w.visit(path.Join(dir, entry.Name()), ancestors)
		}
	}
	return nil
}

func (w *walker) visit(name string, ancestors []fs.FileInfo) {
	file := File{Name: name, Path: filepath.Join(w.root, name)}
	file.Info, file.Err = os.Stat(file.Path)
	switch {
	case file.Err != nil: // A broken link may have led to a folder of manifests.
	case file.Info.IsDir():
		if slices.ContainsFunc(ancestors, func(ancestor fs.FileInfo) bool { return os.SameFile(ancestor, file.Info) }) {
			return
		}
		if file.Err = w.walk(name, append(ancestors, file.Info)); file.Err == nil {
			return
		}
	case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))):
		return
	case !file.Info.Mode().IsRegular():
		file.Err = fmt.Errorf("%s is not a regular file", file.Path)
	case file.Info.Size() > maxFileBytes:
		file.Err = fmt.Errorf("%s is larger than %d MiB; split it", file.Path, maxFileBytes>>20)
	}
	w.files = append(w.files, file)
}
