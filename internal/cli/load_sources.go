package cli

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/parse/userfile"
)

// imageSource says what an argument of load stands for, and reads none of it yet.
func (a *app) imageSource(arg string) (source driver.ImageSource, err error) {
	source.Label = userfile.Name(arg)
	info, err := os.Stat(arg)
	switch {
	case userfile.IsStream(arg) || isFile(arg):
		if err == nil && info.Mode().IsRegular() {
			source.Size = info.Size()
		}
		source.Write = func(ctx context.Context, w io.Writer) error {
			content := userfile.Open(ctx, arg, a.stdin)
			defer content.Close()
			return userfile.Copy(w, content)
		}
	case err == nil && isImageFolder(arg):
		source.Write = func(_ context.Context, w io.Writer) error { return packFolder(w, os.DirFS(arg)) }
	case imageEngines() != nil && !looksLikePath(arg):
		return savedImage(arg)
	case err == nil:
		return source, usagef("%s is a folder with no oci-layout file: name an OCI layout, an archive or an image", arg)
	default:
		return source, usagef("%s is not a file, or an image that docker or podman on PATH could save", arg)
	}
	return source, nil
}

// savedImage is an image that an engine has, whatever files there are.
func savedImage(name string) (driver.ImageSource, error) {
	engines := imageEngines()
	if engines == nil {
		return driver.ImageSource{}, usagef("there is no docker or podman on PATH to save %s", name)
	}
	return driver.ImageSource{Label: name, SavedAs: name, Write: func(ctx context.Context, w io.Writer) error { return saveImage(ctx, w, engines, name) }}, nil
}

func looksLikePath(arg string) bool {
	return strings.ContainsAny(arg[:min(len(arg), 1)], "./~") || strings.HasSuffix(arg, "/") ||
		slices.Contains([]string{".tar", ".tgz", ".gz", ".zst", ".xz", ".bz2"}, filepath.Ext(arg))
}

// isImageFolder knows an OCI layout, and what skopeo's dir: and Podman's docker-dir write.
func isImageFolder(dir string) bool {
	return isFile(filepath.Join(dir, "oci-layout")) || isFile(filepath.Join(dir, "manifest.json")) && isFile(filepath.Join(dir, "version"))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// packFolder follows links, of which build systems make their layouts.
func packFolder(w io.Writer, folder fs.FS) error {
	members := tar.NewWriter(w)
	for _, pattern := range []string{"*", "blobs/*/*"} {
		names, err := fs.Glob(folder, pattern)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := packFile(members, folder, name); err != nil {
				return err
			}
		}
	}
	return members.Close()
}

func packFile(members *tar.Writer, folder fs.FS, name string) error {
	info, err := fs.Stat(folder, name)
	// If the image needs what a dangling link stood for, the reader says so.
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil
	} else if err != nil {
		return err
	}
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := members.WriteHeader(&tar.Header{Name: name, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(members, file)
	return err
}

func imageEngines() (paths []string) {
	for _, name := range []string{"docker", "podman"} {
		if path, err := exec.LookPath(name); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// saveImage asks each engine in turn, until one has the image.
func saveImage(ctx context.Context, w io.Writer, engines []string, image string) error {
	var answers []string
	for _, engine := range engines {
		save := exec.CommandContext(ctx, engine, "save", "--", image)
		var stderr strings.Builder
		output := &usedWriter{Writer: w}
		save.Stdout, save.Stderr = output, &stderr
		err := save.Run()
		if err == nil {
			return nil
		}
		answers = append(answers, filepath.Base(engine)+": "+cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
		if output.used {
			break
		}
	}
	return fmt.Errorf("it is not a file, and saving it as an image failed: %s", strings.Join(answers, "; "))
}

type usedWriter struct {
	io.Writer
	used bool
}

func (w *usedWriter) Write(p []byte) (int, error) {
	w.used = true
	return w.Writer.Write(p)
}
