//go:build linux

package machine

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// makeReadOnly makes a mount read-only for the machine and its containers.
func makeReadOnly(point string) error {
	err := unix.MountSetattr(unix.AT_FDCWD, point, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	if errors.Is(err, unix.ENOSYS) {
		// Before Linux 5.12, only the top mount can be made read-only.
		err = mount("none", point, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
	}
	if err != nil {
		return err
	}
	// runc clears the flag in its own bind mount unless the pod says readOnly, or the flag is locked.
	locked, err := lockedCopy(point)
	if err != nil {
		_, _ = fmt.Fprintf(os.Stderr, "pods can still write to %s, as locking it needs a user namespace: %v\n", point, err)
		return nil
	}
	defer func() { _ = unix.Close(locked) }()
	if err := unix.Unmount(point, unix.MNT_DETACH); err != nil {
		return err
	}
	return moveTree(locked, point)
}

// lockedCopy returns a copy of a mount whose flags nobody can clear. The kernel locks them when it copies mounts
// for a new user namespace.
func lockedCopy(point string) (tree int, err error) {
	// The child only holds the namespaces: being traced, it stops before its first instruction.
	child, err := syscall.ForkExec("/proc/self/exe", []string{"holder"}, &syscall.ProcAttr{
		Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, Ptrace: true},
	})
	if err != nil {
		return -1, err
	}
	mounts, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", child))
	killAndReap(child)
	if err != nil {
		return -1, err
	}
	defer mounts.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // The thread ends with this goroutine.
		if err = errors.Join(unix.Unshare(unix.CLONE_FS), unix.Setns(int(mounts.Fd()), unix.CLONE_NEWNS)); err == nil {
			tree, err = cloneTree(point)
		}
	}()
	<-done
	return tree, err
}

func killAndReap(child int) {
	_ = unix.Kill(child, unix.SIGKILL)
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(child, &status, 0, nil); !errors.Is(err, unix.EINTR) && (err != nil || !status.Stopped()) {
			return
		}
	}
}
