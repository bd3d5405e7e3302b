package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/treecopy"
	"github.com/kube-up/kube-up/internal/cloud/local/registry"
)

// thawTimeout bounds the thaw, which is owed even after an interrupt.
const thawTimeout = 2 * time.Minute

// partial is where a copy grows before it takes the folder's name.
func (f folder) partial() folder { return folder(filepath.Clean(string(f)) + ".partial") }

// Snapshot copies the cluster, as a power cut would leave it, to the folder dst, which must be absent or empty.
func (p *Provider) Snapshot(ctx context.Context, dst string) error {
	return folder(dst).fill(func(partial folder) error {
		err := p.dir.locked(ctx, func(v *inventory) error {
			if !p.dir.anyRunning(v) {
				return p.dir.copyTo(ctx, partial)
			}
			// The supervisor thaws the machines when the connection ends, however it does.
			frozen, _, err := p.dir.ask(ctx, v, request{Freeze: true})
			if err != nil {
				return err
			}
			err = p.dir.copyTo(ctx, partial)
			return errors.Join(err, p.dir.thaw(ctx, v, frozen))
		})
		if err != nil {
			return err
		}
		return files.Flush(string(partial))
	})
}

// thaw ends a freeze and waits until the machines run, even if the supervisor has died since.
func (f folder) thaw(ctx context.Context, v *inventory, frozen net.Conn) error {
	defer frozen.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), thawTimeout)
	defer cancel()
	if half, ok := frozen.(*net.UnixConn); ok && half.CloseWrite() == nil {
		_ = frozen.SetReadDeadline(time.Now().Add(thawTimeout))
		_, _ = io.Copy(io.Discard, frozen)
	}
	_, err := f.sync(ctx, v)
	return err
}

// Clone fills the provider's folder, which must be absent or empty, from a snapshot. Prepare and Ensure then boot it.
func (p *Provider) Clone(ctx context.Context, src string) error {
	if _, err := folder(src).readInventory(); errors.Is(err, errNoCluster) {
		return fmt.Errorf("%s holds no snapshot: %w", src, os.ErrNotExist)
	} else if err != nil {
		return err
	}
	return p.dir.fill(func(partial folder) error {
		// Machines may have outlived an earlier folder of this name.
		if _, err := p.dir.killAll(ctx); err != nil {
			return err
		}
		return folder(src).copyTo(ctx, partial)
	})
}

// fill makes the folder atomically.
func (f folder) fill(write func(partial folder) error) error {
	if entries, _ := os.ReadDir(string(f)); len(entries) > 0 {
		return fmt.Errorf("%s is not empty: %w", f, os.ErrExist)
	}
	partial := string(f.partial())
	if err := files.RemoveTree(partial); err != nil {
		return err
	}
	if err := os.MkdirAll(partial, 0o700); err != nil {
		return err
	}
	err := write(f.partial())
	if err == nil {
		// Unlike os.Rename, this replaces an empty folder.
		err = os.NewSyscallError("rename", unix.Rename(partial, string(f)))
	}
	if err != nil {
		return errors.Join(err, files.RemoveTree(partial))
	}
	return nil
}

// copyTo copies all that lasts, without the faults and the host ports.
func (f folder) copyTo(ctx context.Context, target folder) error {
	v, err := f.readInventory()
	if err != nil {
		return err
	}
	state, err := f.readState()
	if err != nil {
		return err
	}
	state.APIPort, v.APIPort, v.Ports, v.Settings.Registries.Port = 0, 0, nil, 0
	state.Chosen, v.APIAddress = nil, ""
	for _, balancer := range state.Balancers {
		for i := range balancer.Ports {
			balancer.Ports[i].HostPort = 0
		}
	}
	copies, ctx := errgroup.WithContext(ctx)
	copies.Go(func() error {
		return treecopy.Copy(ctx, f.programs(), target.programs(), func(string) bool { return true })
	})
	copies.Go(func() error { return registry.Copy(ctx, f.registry(), target.registry()) })
	copies.Go(func() error { return f.disks().CopyTo(ctx, target.diskFolder()) })
	isShared := f.sharedFiles()
	for _, r := range v.existing() {
		r.Paused, r.Partitioned = false, false
		copies.Go(func() error {
			disk := f.machine(r.Name).Disk()
			if _, err := os.Lstat(disk); errors.Is(err, os.ErrNotExist) {
				return nil // It has never booted.
			}
			if err := os.MkdirAll(string(target.machine(r.Name)), 0o700); err != nil {
				return err
			}
			return treecopy.Copy(ctx, disk, target.machine(r.Name).Disk(), func(path string) bool {
				return isImageBlob(path) || isShared(filepath.Join(disk, path))
			})
		})
	}
	if err := copies.Wait(); err != nil {
		return err
	}
	return errors.Join(files.WriteJSON(target.stateFile(), state), target.writeInventory(v))
}

// isImageBlob reports whether a path on a disk is in containerd's content store, whose files never change.
func isImageBlob(path string) bool {
	return strings.HasPrefix(path, "lib/containerd/io.containerd.content.v1.content/blobs/")
}
