//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

func (a *agent) backup(ctx context.Context, to io.Writer) error {
	address := "127.0.0.1:" + strconv.Itoa(int(mainEtcd().ClientPort))
	if err := canDial(ctx, "tcp", address); err != nil {
		return fmt.Errorf("etcd is not running: %w", err)
	}
	return a.withEtcd([]string{"https://" + address}, func(client *clientv3.Client) error {
		// A member that is cut off or behind would give a snapshot without the latest writes.
		checkCtx, cancel := a.quorumLimit.Attempt(ctx, 4*etcdCallTimeout)
		defer cancel()
		if _, err := client.Get(checkCtx, "/"); err != nil {
			return fmt.Errorf("etcd has no quorum: %w", err)
		}
		snapshot, err := client.SnapshotWithVersion(ctx)
		if err != nil {
			return err
		}
		defer snapshot.Snapshot.Close()
		_, err = io.Copy(to, snapshot.Snapshot)
		return err
	})
}

func stagedRestoreDir(revision int64) string {
	return filepath.Join(nodeconfig.EtcdDir, "restore-"+strconv.FormatInt(revision, 10))
}

// stageRestore unpacks a snapshot beside etcd's data, moved forward to the given revision so that watchers resync.
func (a *agent) stageRestore(ctx context.Context, revision int64, snapshot io.Reader) error {
	// A machine that has just booted may not have etcdutl yet.
	if err := installPrograms(ctx, a.store.get().Config); err != nil {
		return err
	}
	work := filepath.Join(nodeconfig.EtcdDir, "staging")
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	file, err := os.Create(filepath.Join(work, "snapshot.db"))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, snapshot)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	output, err := run(ctx, nil, program("etcdutl"), "snapshot", "status", file.Name(), "--write-out=json")
	if err != nil {
		return err
	}
	var status struct{ Revision int64 }
	if err := json.Unmarshal(output, &status); err != nil {
		return err
	}
	restored := filepath.Join(work, "data")
	_, err = run(ctx, nil, program("etcdutl"), "snapshot", "restore", file.Name(), "--data-dir="+restored,
		"--name="+a.machine.Name,
		"--initial-advertise-peer-urls="+etcdURL(a.machine.Address, mainEtcd().PeerPort),
		"--initial-cluster="+strings.Join(initialCluster(a.store.get().Config.Cloud.Masters), ","),
		"--initial-cluster-token=restore-"+strconv.FormatInt(revision, 10),
		"--bump-revision="+strconv.FormatInt(max(revision-status.Revision, 1), 10), "--mark-compacted")
	if err != nil {
		return err
	}
	// Interrupted restores leave their copies, of which only a decided one can still be taken up.
	abandoned, _ := filepath.Glob(filepath.Join(nodeconfig.EtcdDir, "restore-*"))
	for _, dir := range abandoned {
		if dir != stagedRestoreDir(a.store.get().Config.RestoreRevision) {
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
		}
	}
	return os.Rename(restored, stagedRestoreDir(revision))
}

// takeUpRestore puts staged data in etcd's place, and keeps what it replaces until the next restore. The masters found
// the instance for events anew, since its old members may be gone.
func (r *round) takeUpRestore(staged string) error {
	etcd := r.config.Spec.Etcd
	err := filepath.WalkDir(staged, func(path string, _ os.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, int(etcd.User), int(etcd.Group)))
	})
	if err != nil {
		return err
	}
	err = r.store.change(func(data *stored) {
		data.FoundEtcd, data.JoinEtcd, data.EtcdStarted, data.EtcdRemoved = initialCluster(r.config.Cloud.Masters), nil, false, false
	})
	for _, events := range render.EtcdInstances(r.config.Spec)[1:] {
		err = errors.Join(err, os.RemoveAll(events.DataDir))
	}
	if err != nil {
		return err
	}
	if replaced := filepath.Join(nodeconfig.EtcdDir, "before-restore"); exists(mainEtcd().DataDir) {
		if err := errors.Join(os.RemoveAll(replaced), os.Rename(mainEtcd().DataDir, replaced)); err != nil {
			return err
		}
	}
	return os.Rename(staged, mainEtcd().DataDir)
}
