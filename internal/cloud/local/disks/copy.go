//go:build linux

package disks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/treecopy"
	"github.com/kube-up/kube-up/internal/cloud/local/cloudapi"
)

// frozenAttempts allows for the kernel's own last writes, which a frozen machine does not stop.
const frozenAttempts = 8

var errWritten = errors.New("the kernel wrote to it during every attempt to copy it; try again, or stop its pod first")

// CopyTo copies the disks of a cluster that is off or frozen, without their faults.
func (h Host) CopyTo(ctx context.Context, target Folder) error {
	records, err := h.records()
	if err != nil {
		return err
	}
	for _, r := range records {
		if err := os.MkdirAll(target.dir(r.Name), 0o700); err != nil {
			return err
		}
		err := h.copyFrozen(ctx, r, target.data(r.Name))
		if errors.Is(err, fs.ErrNotExist) && !exists(h.recordFile(r.Name)) {
			continue // A request to delete it was under way.
		}
		if r.Fault = ""; err == nil {
			err = target.write(r)
		}
		if err != nil {
			return fmt.Errorf("copying disk %s: %w", r.Name, err)
		}
	}
	return nil
}

// clone copies a disk's source. The machine that has it stands still only if it writes during the first attempt.
func (s *Store) clone(ctx context.Context, r record) error {
	source, err := s.read(r.Source)
	if err != nil {
		return err
	}
	if source.Size > r.Size {
		return fmt.Errorf("%w: a clone of disk %s needs at least its %d bytes", cloudapi.ErrInvalid, source.Name, source.Size)
	}
	if err := s.copyOnce(ctx, source, s.data(r.Name)); !errors.Is(err, errWritten) {
		return err
	}
	if source, err = s.read(r.Source); err != nil {
		return err
	}
	thaw, err := s.Freeze(ctx, source.Machine)
	if err != nil {
		return err
	}
	defer thaw()
	if err := s.copyFrozen(ctx, source, s.data(r.Name)); err != nil {
		return fmt.Errorf("cloning disk %s: %w", source.Name, err)
	}
	return nil
}

func (h Host) copyFrozen(ctx context.Context, r record, target string) (err error) {
	for attempt := range frozenAttempts {
		time.Sleep(time.Duration(attempt) * 50 * time.Millisecond)
		if err = h.copyOnce(ctx, r, target); !errors.Is(err, errWritten) {
			break
		}
	}
	return err
}

// copyOnce copies a disk as it is at one moment, or fails with errWritten. FIFREEZE would be simpler, but a process
// that was killed during it would leave a machine that nothing can end.
func (h Host) copyOnce(ctx context.Context, r record, target string) error {
	if err := errors.Join(os.RemoveAll(target), h.flush(r)); err != nil {
		return err
	}
	before, err := h.writeMark(r.Name)
	if err != nil {
		return err
	}
	if err := treecopy.Copy(ctx, h.data(r.Name), target, func(string) bool { return false }); err != nil {
		return err
	}
	after, err := h.writeMark(r.Name)
	if err == nil && after != before {
		return errWritten
	}
	return err
}

// flush moves what a machine has written from the kernel's caches to the disk's file.
func (h Host) flush(r record) error {
	device, found, err := h.current(r.Name)
	if !found || device.Fenced || r.Machine == "" {
		return err
	}
	// A file system that has given up writes nothing more, and is copied as it is.
	if dir, _ := h.Machine(r.Machine).OpenMounted(device); dir != nil {
		_ = unix.Syncfs(int(dir.Fd()))
		dir.Close()
	}
	_ = device.Flush()
	return nil
}

// writeMark returns a value that changes with each write to a disk.
func (h Host) writeMark(name string) (string, error) {
	info, err := os.Stat(h.data(name))
	if err != nil {
		return "", err
	}
	mark := fmt.Sprint(info.ModTime().UnixNano(), info.Size())
	device, found, err := h.current(name)
	if !found {
		return mark, err
	}
	writes, busy := device.Writes()
	if busy {
		return "", errWritten
	}
	return fmt.Sprint(mark, device.Index, writes), nil
}
