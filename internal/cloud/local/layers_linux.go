package local

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

var _ cloud.LayerSharer = (*Provider)(nil)

const maxImageIndexSize = 64 << 20

// imagesOnDisk is layerstore.Dir on a machine's disk.
func imagesOnDisk() string { return strings.TrimPrefix(layerstore.Dir, "/var/") }

// openInImages opens a name in a machine's layerstore.Dir. No link on the disk can lead it elsewhere on the host.
func openInImages(m machine.Dir, name string, flags int) (*os.File, error) {
	disk, err := os.OpenRoot(m.Disk())
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	return disk.OpenFile(path.Join(imagesOnDisk(), name), os.O_RDONLY|unix.O_NONBLOCK|flags, 0)
}

// masters returns none for a cluster that is being removed, since its inventory goes first.
func (f folder) masters() (masters []machine.Dir) {
	v, err := f.readInventory()
	if err != nil {
		return nil
	}
	for _, r := range v.existing() {
		if r.isMaster() {
			masters = append(masters, f.machine(r.Name))
		}
	}
	return masters
}

// mastersInHome returns the cluster's own masters, and then those of the same user's other clusters.
func (f folder) mastersInHome() []machine.Dir {
	masters, clusters := f.masters(), f.path("..", "..")
	entries, _ := os.ReadDir(clusters)
	for _, entry := range entries {
		other := folder(filepath.Join(clusters, entry.Name(), filepath.Base(string(f))))
		var stat unix.Stat_t
		if other != f && unix.Lstat(string(other), &stat) == nil && int(stat.Uid) == os.Geteuid() {
			masters = append(masters, other.masters()...)
		}
	}
	return masters
}

// HeldLayers implements cloud.LayerSharer.
func (p *Provider) HeldLayers() (held []layerstore.Held) {
	for _, master := range p.dir.mastersInHome() {
		for _, blob := range agentapi.BlobsOf(imagesOf(master).Named()) {
			if name := layerstore.Blob(blob.Digest); blob.DiffID != "" && layerstore.IsItem(name) {
				held = append(held, layerstore.Held{Blob: blob, Open: func() (*os.File, error) { return openInImages(master, name, 0) }})
			}
		}
	}
	return held
}

// imagesOf returns none if a master's list cannot be read.
func imagesOf(master machine.Dir) (images agentapi.Images) {
	index, err := openInImages(master, layerstore.Index, 0)
	if err != nil {
		return nil
	}
	defer index.Close()
	if json.NewDecoder(io.LimitReader(index, maxImageIndexSize)).Decode(&images) != nil {
		return nil
	}
	return images
}

// sharedFiles returns a test of whether a file on a disk is one of the blobs or unpacked files that the masters keep.
// Those never change, so a copy of the cluster may link them.
func (f folder) sharedFiles() func(path string) bool {
	type inode struct{ device, number uint64 }
	identify := func(path string) (inode, bool) {
		var stat unix.Stat_t
		err := unix.Lstat(path, &stat)
		return inode{stat.Dev, stat.Ino}, err == nil
	}
	shared := map[inode]bool{}
	for _, master := range f.masters() {
		images, err := openInImages(master, "", unix.O_DIRECTORY)
		if err != nil {
			continue
		}
		names, _ := images.Readdirnames(0)
		for _, name := range names {
			if !layerstore.IsItem(name) {
				continue
			}
			// What is missed gets copied.
			_ = filepath.WalkDir(filepath.Join(descriptorPath(images), name), func(path string, _ fs.DirEntry, _ error) error {
				if id, ok := identify(path); ok {
					shared[id] = true
				}
				return nil
			})
		}
		_ = images.Close()
	}
	return func(path string) bool {
		if len(shared) == 0 {
			return false
		}
		id, ok := identify(path)
		return ok && shared[id]
	}
}
