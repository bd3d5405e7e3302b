package cluster

import (
	"context"
	"time"

	"github.com/kube-up/kube-up/internal/driver"
)

// Backup writes the cluster's objects, keys and settings to a file that only the caller can read. Volumes and
// loaded images are not in it.
func (c *Cluster) Backup(ctx context.Context, path string) error {
	return c.engine.Backup(c.listen(ctx), path)
}

// Restore puts a backup's objects and keys in place of the cluster's, and reboots its machines. If the cluster does
// not exist, it is first created with the backup's settings. A half-done upgrade is undone. A damaged file is refused
// before anything changes.
func (c *Cluster) Restore(ctx context.Context, path string) error {
	return c.engine.Restore(c.listen(ctx), path)
}

// Snapshot is a copy of a whole local cluster.
type Snapshot struct {
	Name string `json:"name"`
	// Cluster is the name of the original, and is empty if the snapshot is unfinished, damaged or of a newer format.
	Cluster    string    `json:"cluster"`
	Kubernetes string    `json:"kubernetes"`
	Machines   int       `json:"machines"`
	Created    time.Time `json:"created,omitzero"`
}

// Snapshot copies a local cluster, with its objects, images and volumes, under a name. The machines are paused
// meanwhile. An existing snapshot is not replaced.
func (c *Cluster) Snapshot(ctx context.Context, name string) error {
	return c.engine.Snapshot(c.listen(ctx), name)
}

// Clone makes this cluster as a stopped copy of a snapshot, for Start or Up to bring up. The copy is independent,
// but has the original's keys and Node names, and none of its fixed host ports. Cloning again changes nothing.
func (c *Cluster) Clone(ctx context.Context, snapshot string) error {
	return c.engine.Clone(c.listen(ctx), snapshot)
}

// Snapshots lists this computer's snapshots.
func Snapshots(ctx context.Context) ([]Snapshot, error) {
	snapshots, err := engine().Snapshots(ctx)
	return convert(snapshots, func(s driver.Snapshot) Snapshot { return Snapshot(s) }), err
}

// DeleteSnapshot removes a snapshot, and reports whether there was one. Its clones are not affected.
func DeleteSnapshot(ctx context.Context, name string) (found bool, err error) {
	return engine().DeleteSnapshot(ctx, name, 0)
}
