package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/kube-up/kube-up/internal/parse/userfile"
)

// maxLinks is the kernel's own limit on a chain of symbolic links.
const maxLinks = 40

// searchPaths lists the files that kubectl would read, in its order.
func searchPaths(explicitPath string) ([]string, error) {
	if explicitPath != "" {
		return []string{explicitPath}, nil
	}
	var paths []string
	for _, path := range filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)) {
		if path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	if len(paths) > 0 {
		return paths, nil
	}
	// With no HOME, kubectl reads .kube/config in the working directory if it finds one there.
	path := filepath.Join(os.Getenv("HOME"), clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
	if os.Getenv("HOME") == "" && !exists(path) {
		account, err := user.Current()
		if err != nil || account.HomeDir == "" {
			return nil, errors.New("cannot tell where the kubeconfig belongs: set KUBECONFIG or HOME, or pass --kubeconfig")
		}
		path = filepath.Join(account.HomeDir, path)
	}
	return []string{path}, nil
}

func defaultPath(paths []string) string {
	if i := slices.IndexFunc(paths, exists); i >= 0 {
		return paths[i]
	}
	return paths[len(paths)-1]
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isStream leaves out -, which to kubectl is a file like any other.
func isStream(path string) bool { return path != "-" && userfile.IsStream(path) }

// load reads a file, leaving relative paths as they are. A missing file is empty.
func load(path string) (*api.Config, error) {
	if isStream(path) {
		return nil, fmt.Errorf("%s is a pipe or a device, which cannot keep a cluster's entry; choose a file", path)
	}
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid kubeconfig; repair it or choose another file: %w", path, err)
	}
	return config, nil
}

// changed returns the file's content after the change, or nil if that would alter nothing.
func changed(path string, change func(*api.Config) error) ([]byte, error) {
	config, err := load(path)
	if err != nil {
		return nil, err
	}
	before, err := clientcmd.Write(*config)
	if err != nil {
		return nil, err
	}
	if err := change(config); err != nil {
		return nil, err
	}
	after, err := clientcmd.Write(*config)
	if err != nil || bytes.Equal(before, after) {
		return nil, err
	}
	return after, nil
}

// edit changes a file under its lock. A change that alters nothing needs neither the lock nor the right to write.
func edit(ctx context.Context, path string, change func(*api.Config) error) error {
	if data, err := changed(path, change); data == nil {
		return err
	}
	target, err := followLinks(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	// kubectl locks the name that it was given. The target's lock also keeps out those who use another name for it.
	names := []string{path}
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		names = append(names, target)
	}
	for _, name := range names {
		unlock, err := lock(ctx, name+".lock")
		if err != nil {
			return err
		}
		defer unlock()
	}
	data, err := changed(target, change)
	if data == nil {
		return err
	}
	if err := replace(target, data); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// followLinks returns the file that a path ends at, which need not exist.
func followLinks(path string) (string, error) {
	for range maxLinks {
		// A relative link starts from the folder that really holds it.
		dir, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		path = filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		if path = target; !filepath.IsAbs(target) {
			path = filepath.Clean(dir) + string(filepath.Separator) + target
		}
	}
	return "", fmt.Errorf("%s: %w", path, syscall.ELOOP)
}

func replace(path string, data []byte) error {
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if statErr == nil {
		// One's own file may be of a group that one cannot give files to, and mode 0600 grants the group nothing.
		owner := old.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil && int(owner.Uid) != os.Geteuid() {
			return fmt.Errorf("keeping its owner: %w", err)
		}
	}
	if _, err := pending.Write(data); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
