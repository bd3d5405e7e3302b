// Package backup reads and writes backup files: a gzipped tar of the cluster's state, then an etcd snapshot.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/driver/state"
)

const (
	version      = 1
	headerName   = "backup.json"
	snapshotName = "etcd.db"
	maxHeader    = 256 << 20
)

type header struct {
	Version int             `json:"version"`
	Created time.Time       `json:"created"`
	State   json.RawMessage `json:"state"`
}

// Write writes a backup of a cluster's state and an etcd snapshot of the given size.
func Write(w io.Writer, cluster *state.State, snapshot io.Reader, size int64) error {
	encoded, err := cluster.Encode()
	if err != nil {
		return err
	}
	now := time.Now().UTC().Truncate(time.Second)
	head, err := json.Marshal(header{Version: version, Created: now, State: encoded})
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	if err := archive.WriteHeader(&tar.Header{Name: headerName, Mode: 0o600, Size: int64(len(head)), ModTime: now}); err != nil {
		return err
	}
	if _, err := archive.Write(head); err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Name: snapshotName, Mode: 0o600, Size: size, ModTime: now}); err != nil {
		return err
	}
	if _, err := io.Copy(archive, snapshot); err != nil {
		return err
	}
	return errors.Join(archive.Close(), compressed.Close())
}

// Read copies a backup's etcd snapshot to a writer, and returns its state once the whole file has proved sound.
// It takes no path from the archive. The source names the file in errors.
func Read(r io.Reader, source string, snapshot io.Writer) (*state.State, error) {
	damaged := func(err error) error {
		return fmt.Errorf("%s is damaged, or is not a backup that kube-up wrote: %w", source, err)
	}
	compressed, err := gzip.NewReader(r)
	if err != nil {
		return nil, damaged(err)
	}
	archive := tar.NewReader(compressed)
	var head header
	if err := expect(archive, headerName); err != nil {
		return nil, damaged(err)
	}
	data, err := io.ReadAll(io.LimitReader(archive, maxHeader))
	if err == nil {
		err = files.DecodeVersioned(data, source, version, &head)
	}
	if errors.Is(err, files.ErrNewerFormat) {
		return nil, err
	}
	if err != nil {
		return nil, damaged(err)
	}
	if err := expect(archive, snapshotName); err != nil {
		return nil, damaged(err)
	}
	// gzip checks its sum only at the very end.
	if _, err := io.Copy(snapshot, archive); errors.As(err, new(*fs.PathError)) {
		return nil, err // The disk's fault, not the backup's.
	} else if err != nil {
		return nil, damaged(err)
	}
	if _, err := io.Copy(io.Discard, compressed); err != nil {
		return nil, damaged(err)
	}
	cluster, err := state.Decode(head.State, source)
	if err != nil && !errors.Is(err, files.ErrNewerFormat) {
		// Decode's advice is for a cluster's own state file.
		return nil, damaged(errors.Unwrap(err))
	}
	if err != nil {
		return nil, err
	}
	// A master would refuse these too, but only after the restore had replaced the cluster's objects.
	for name := range cluster.Addons {
		if !filepath.IsLocal(name) {
			return nil, damaged(fmt.Errorf("the path of its addon %q leads out of its folder", name))
		}
	}
	return cluster, nil
}

func expect(archive *tar.Reader, name string) error {
	entry, err := archive.Next()
	switch {
	case err != nil:
		return err
	case entry.Name != name:
		return fmt.Errorf("it holds %q where %s should be", entry.Name, name)
	case entry.Typeflag != tar.TypeReg:
		return fmt.Errorf("its %s is not a regular file", name)
	}
	return nil
}
