//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Process identifies a process beyond the reuse of its PID and beyond a reboot of the host.
type Process struct {
	PID     int    `json:"pid"`
	Started string `json:"started"`
	BootID  string `json:"bootID"`
}

// Identify describes the process that has a PID now.
func Identify(pid int) (Process, error) {
	started := statField(pid, 22)
	if started == "" {
		return Process{}, fmt.Errorf("process %d: %w", pid, os.ErrProcessDone)
	}
	return Process{PID: pid, Started: started, BootID: readText("/proc/sys/kernel/random/boot_id")}, nil
}

// statField returns a field of /proc/PID/stat by its number in proc(5), or "" if the process is gone.
func statField(pid, number int) string {
	stat := readText(fmt.Sprintf("/proc/%d/stat", pid))
	// The second field is the program's name, which may hold anything.
	if fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]); len(fields) > number-3 {
		return fields[number-3]
	}
	return ""
}

// exiting reports whether the process has begun to exit. A PID 1 finishes only after all others in its namespace.
func (p Process) exiting() bool {
	const exitingFlag = 4
	flags, _ := strconv.ParseUint(statField(p.PID, 9), 10, 64)
	return flags&exitingFlag != 0
}

// open returns a pidfd, or fails with os.ErrProcessDone.
func (p Process) open() (int, error) {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
		return -1, os.ErrProcessDone
	}
	if err != nil {
		return -1, os.NewSyscallError("pidfd_open", err)
	}
	if now, err := Identify(p.PID); err != nil || now != p || exited(uintptr(fd)) {
		_ = unix.Close(fd)
		return -1, os.ErrProcessDone
	}
	return fd, nil
}

func exited(pidfd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// Running reports whether the process has yet to exit.
func (p Process) Running() bool {
	fd, err := p.open()
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil
}

// Signal sends a signal, unless the process has exited.
func (p Process) Signal(signal unix.Signal) error {
	fd, err := p.open()
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
		err = unix.PidfdSendSignal(fd, signal, nil, 0)
	}
	if errors.Is(err, os.ErrProcessDone) || errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

// Wait returns once the process has exited. It need not be a child.
func (p Process) Wait(ctx context.Context) error {
	fd, err := p.open()
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(fd, true)
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if err := raw.Read(exited); err != nil {
		return errors.Join(ctx.Err(), err)
	}
	return nil
}

// Holder is a process that keeps a namespace alive with a descriptor.
type Holder struct {
	Process
	Descriptor int    `json:"descriptor"`
	Inode      uint64 `json:"inode"`
}

// NewHolder records that a process has the namespace open as the given descriptor.
func NewHolder(pid, descriptor int, namespace *os.File) (Holder, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(namespace.Fd()), &stat); err != nil {
		return Holder{}, err
	}
	process, err := Identify(pid)
	return Holder{Process: process, Descriptor: descriptor, Inode: stat.Ino}, err
}

// Namespace opens the namespace that the process holds.
func (h Holder) Namespace() (*os.File, error) {
	file, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", h.PID, h.Descriptor), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Ino != h.Inode || !h.Running() {
		file.Close()
		return nil, fmt.Errorf("process %d no longer holds the network", h.PID)
	}
	return file, nil
}

// readText returns a small kernel file's text, or "" if it cannot be read.
func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// writeText writes to a kernel file, which it never creates.
func writeText(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(text)
	return err
}
