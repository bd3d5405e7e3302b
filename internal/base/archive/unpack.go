package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Unpack writes an archive file's folders, files and links into dir, without the first strip parts of their names.
// Nothing is written outside dir, and no link is made that leads out of it, so later writes stay inside too.
func Unpack(file, dir string, strip int) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	shorten := func(name string) string {
		parts := strings.Split(path.Clean(name), "/")
		return path.Join(parts[min(strip, len(parts)):]...)
	}
	return Walk(content, func(header *tar.Header, member io.Reader) error {
		name := shorten(header.Name)
		if name == "" {
			return nil
		}
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		switch header.Typeflag {
		case tar.TypeDir:
			return root.MkdirAll(name, 0o755)
		case tar.TypeSymlink:
			_ = root.Remove(name)
			return symlink(root, header.Linkname, name)
		case tar.TypeLink:
			_ = root.Remove(name)
			return link(root, shorten(header.Linkname), name)
		case tar.TypeReg:
			out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, header.FileInfo().Mode().Perm()|0o600)
			if err != nil {
				return err
			}
			_, err = io.Copy(out, member)
			return errors.Join(err, out.Close())
		}
		return nil
	})
}

// symlink makes a link that stays inside root. A clean target climbs only at its start, through real folders, so no
// other link can change how far.
func symlink(root *os.Root, target, name string) error {
	top, err := filepath.EvalSymlinks(root.Name())
	if err != nil {
		return err
	}
	parent, err := filepath.EvalSymlinks(filepath.Join(top, path.Dir(name)))
	if err != nil {
		return err
	}
	if parent, err = filepath.Rel(top, parent); err != nil {
		return err
	}
	if path.IsAbs(target) || !filepath.IsLocal(filepath.Join(parent, target)) {
		return fmt.Errorf("the link %s escapes to %s", name, target)
	}
	return root.Symlink(path.Clean(target), name)
}

// link refuses a second name for a symbolic link, whose target would mean something else there.
func link(root *os.Root, target, name string) error {
	if info, err := root.Lstat(target); err == nil && info.Mode().Type() == fs.ModeSymlink {
		return fmt.Errorf("%s is a hard link to the symbolic link %s", name, target)
	}
	return root.Link(target, name)
}
