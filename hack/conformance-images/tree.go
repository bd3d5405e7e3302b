package main

import (
	"archive/tar"
	"bytes"
	"maps"
	"path"
	"slices"
)

// A file is a regular file, a symbolic link or a folder.
type file struct {
	kind byte
	mode int64
	data []byte
	link string
}

func text(content string) file    { return regular([]byte(content), 0o644) }
func executable(data []byte) file { return regular(data, 0o755) }
func symlink(target string) file  { return file{kind: tar.TypeSymlink, mode: 0o777, link: target} }
func folder(mode int64) file      { return file{kind: tar.TypeDir, mode: mode} }

func regular(data []byte, mode int64) file { return file{kind: tar.TypeReg, mode: mode, data: data} }

// A tree holds files by their paths, which have no leading slash.
type tree map[string]file

// tar adds the folders that the tree implies. The same tree gives the same bytes.
func (t tree) tar() ([]byte, error) {
	all, size := maps.Clone(t), 0
	for name, f := range t {
		size += len(f.data) + 2048
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, listed := all[dir]; !listed {
				all[dir] = folder(0o755)
			}
		}
	}
	out := bytes.NewBuffer(make([]byte, 0, size))
	w := tar.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := all[name]
		if err := w.WriteHeader(&tar.Header{Typeflag: f.kind, Name: name, Mode: f.mode, Linkname: f.link, Size: int64(len(f.data))}); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}
