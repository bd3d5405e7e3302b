package components

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/elfhead"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// ownKubectl indexes the kubectl of a user's build by version, apart from the releases.
const ownKubectl = "own-kubectl"

// fileStamp changes whenever one of the files does. The change time also catches a copy that kept the other two.
func fileStamp(paths []string) (string, error) {
	var stamp strings.Builder
	for _, path := range paths {
		var stat unix.Stat_t
		if err := unix.Stat(path, &stat); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFREG {
			return "", fmt.Errorf("%s is not a regular file", path)
		}
		fmt.Fprintln(&stamp, path, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano())
	}
	return stamp.String(), nil
}

// remember returns the blobs that store makes of the user's files, and calls it again only when they change.
func (f *fetcher) remember(ctx context.Context, purpose string, paths []string, store func(*workspace) ([]blob, error)) ([]blob, error) {
	stamp, err := fileStamp(paths)
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("files/%x", sha256.Sum256(fmt.Append(nil, purpose, f.platform, paths)))
	if found, ok := f.cache.lookup(key); ok && found.Stamp == stamp {
		return found.Blobs, nil
	}
	w, err := f.cache.open(ctx)
	if err != nil {
		return nil, err
	}
	defer w.close()
	blobs, err := store(w)
	if err != nil {
		return nil, err
	}
	if after, err := fileStamp(paths); err != nil || after != stamp {
		return nil, fmt.Errorf("%s changed while being read: try again when the build has finished", strings.Join(paths, " or "))
	}
	return blobs, f.cache.record(key, entry{Stamp: stamp, Blobs: blobs})
}

// userFile stores one program or script.
func (f *fetcher) userFile(ctx context.Context, program nodeconfig.Program, path string) (blob, error) {
	blobs, err := f.remember(ctx, "file", []string{path}, func(w *workspace) ([]blob, error) {
		if err := f.checkPlatform(path); err != nil && !errors.Is(err, elfhead.ErrNotELF) {
			return nil, err
		}
		b, err := w.addFile(ctx, program, path)
		return []blob{b}, err
	})
	if err != nil {
		return blob{}, err
	}
	program.SHA256 = blobs[0].SHA256
	return blob{program, blobs[0].Size}, nil
}

func (f *fetcher) checkPlatform(path string) error {
	head, err := elfhead.Read(path)
	if err == nil && head.Arch != f.platform.arch {
		return fmt.Errorf("it is built for %s, but the machines are %s", head.Arch, f.platform.arch)
	}
	return err
}

// ownKubernetes stores a developer's build: a server tarball, a folder of programs, or a tree that holds either.
func (f *fetcher) ownKubernetes(ctx context.Context, path string) ([]blob, error) {
	names := append(serverPrograms(), "kubectl", "kube-log-runner")
	paths, isTarball, err := f.locateBuild(path, names)
	if err != nil {
		return nil, err
	}
	return f.remember(ctx, "kubernetes", paths, func(w *workspace) (blobs []blob, err error) {
		err = progress.Step(ctx, "Copy Kubernetes from "+path, func(ctx context.Context) error {
			if isTarball {
				blobs, err = w.addTarball(ctx, paths[0], names)
			} else {
				blobs, err = w.addFiles(ctx, paths)
			}
			if err == nil {
				err = f.identify(ctx, blobs)
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return blobs, nil
	})
}

func (w *workspace) addTarball(ctx context.Context, path string, names []string) ([]blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return w.addArchive(ctx, file, "", names)
}

func (w *workspace) addFiles(ctx context.Context, paths []string) ([]blob, error) {
	blobs := make([]blob, len(paths))
	for i, path := range paths {
		var err error
		if blobs[i], err = w.addFile(ctx, nodeconfig.Program{Name: filepath.Base(path)}, path); err != nil {
			return nil, err
		}
	}
	return blobs, nil
}

// locateBuild takes the newest of the complete builds that a tree holds.
func (f *fetcher) locateBuild(root string, names []string) (paths []string, isTarball bool, err error) {
	info, err := os.Stat(root)
	if err != nil || !info.IsDir() {
		return []string{root}, true, err
	}
	var newest os.FileInfo
	consider := func(candidate []string, tarball bool) {
		for _, path := range candidate {
			if info, err := os.Stat(path); err == nil && (newest == nil || info.ModTime().After(newest.ModTime())) {
				newest, paths, isTarball = info, candidate, tarball
			}
		}
	}
	lacking := serverPrograms()
	for _, dir := range buildDirs(f.platform) {
		present, absent := programsIn(filepath.Join(root, dir), names)
		if len(absent) == 0 && dir == "." {
			return present, false, nil
		}
		if len(absent) == 0 {
			consider(present, false)
		} else if len(absent) < len(lacking) {
			lacking = absent
		}
	}
	tarball := "kubernetes-server-" + f.platform.String() + ".tar.gz"
	for _, dir := range tarballDirs() {
		consider([]string{filepath.Join(root, dir, tarball)}, true)
	}
	if newest == nil {
		return nil, false, fmt.Errorf("%s holds neither %s nor %s: build them with `make` or `make quick-release`", root, strings.Join(lacking, ", "), tarball)
	}
	return paths, isTarball, nil
}

// tarballDirs lists where make and get-kube.sh put archives.
func tarballDirs() []string { return []string{".", "server", "release-tars", "_output/release-tars"} }

// buildDirs lists where make and the release archives put programs.
func buildDirs(p platform) []string {
	dirs := []string{".", "bin", "server/bin", "kubernetes/server/bin", "server/kubernetes/server/bin"}
	for _, output := range []string{".", "_output"} {
		for _, builder := range []string{"local", "dockerized"} {
			dirs = append(dirs, filepath.Join(output, builder, "bin", p.os, p.arch))
		}
	}
	if p == host() {
		dirs = append(dirs, "_output/bin")
	}
	return dirs
}

// programsIn returns the paths of the programs in dir, and the names of the server programs that it lacks.
func programsIn(dir string, names []string) (present, absent []string) {
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			present = append(present, filepath.Join(dir, name))
		} else if slices.Contains(serverPrograms(), name) {
			absent = append(absent, name)
		}
	}
	return present, absent
}

// identify checks that blobs are a whole build for the machines, and gives them the API server's version.
func (f *fetcher) identify(ctx context.Context, blobs []blob) error {
	byName := selectionOf(blobs)
	if absent := byName.missing(serverPrograms()); len(absent) > 0 {
		return fmt.Errorf("it has no %s: give the server tarball, kubernetes-server-%s.tar.gz", strings.Join(absent, ", "), f.platform)
	}
	for _, b := range blobs {
		if err := f.checkPlatform(f.cache.program(b).Path); errors.Is(err, elfhead.ErrNotELF) {
			return fmt.Errorf("%s is %w", b.Name, elfhead.ErrNotELF)
		} else if err != nil {
			return fmt.Errorf("%s: %w", b.Name, err)
		}
	}
	version, err := stampedVersion(ctx, f.cache.program(byName["kube-apiserver"]).Path, f.platform == host())
	if err != nil {
		return err
	}
	for i := range blobs {
		blobs[i].Version = version
	}
	if b, ok := selectionOf(blobs)["kubectl"]; ok {
		return f.cache.record(f.key(component{name: ownKubectl, version: version}), entry{Blobs: []blob{b}})
	}
	return nil
}
