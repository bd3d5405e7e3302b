package image

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/elfhead"
)

// systemLibraries lists the loaders and libraries that programs need, under the paths at which a loader with
// no ld.so.cache finds them. Libraries that travel with a program, in its own search path, are left out.
func systemLibraries(programs []string) ([]string, error) {
	var libraries []string
	queue := slices.Clone(programs)
	for i := 0; i < len(queue); i++ {
		head, err := elfhead.Read(queue[i])
		if errors.Is(err, elfhead.ErrNotELF) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if head.Interpreter != "" && !slices.Contains(libraries, head.Interpreter) {
			if _, err := elfhead.Read(head.Interpreter); err != nil {
				return nil, fmt.Errorf("%s needs a loader that this machine lacks: %w", queue[i], err)
			}
			libraries = append(libraries, head.Interpreter)
		}
		for _, name := range head.Needed {
			if slices.ContainsFunc(libraries, func(path string) bool { return filepath.Base(path) == name }) {
				continue
			}
			library := findLibrary(name, head.Arch, strings.Split(head.SearchPath, ":"))
			if library == "" {
				if library = findLibrary(name, head.Arch, systemDirs(head.Arch)); library == "" {
					return nil, fmt.Errorf("%s needs the library %s, which this machine lacks", queue[i], name)
				}
				libraries = append(libraries, library)
			}
			if !slices.Contains(queue, library) {
				queue = append(queue, library)
			}
		}
	}
	return libraries, nil
}

func systemDirs(arch string) []string {
	triplet := map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}[arch]
	// Arch Linux's loader searches only /usr/lib, which it also links to as /lib64.
	if target, _ := filepath.EvalSymlinks("/lib64"); target == "/usr/lib" {
		return []string{"/usr/lib"}
	}
	return []string{"/lib/" + triplet, "/usr/lib/" + triplet, "/lib64", "/usr/lib64", "/lib", "/usr/lib"}
}

func findLibrary(name, arch string, dirs []string) string {
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			continue
		}
		if head, err := elfhead.Read(filepath.Join(dir, name)); err == nil && head.Arch == arch {
			return filepath.Join(dir, name)
		}
	}
	return ""
}
