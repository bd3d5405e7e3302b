//go:build linux

package takeover

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// tracee is the stopped main thread of another process.
type tracee struct {
	pid    int
	memory *os.File
	// stopped holds the registers as they were found.
	stopped unix.PtraceRegs
	// trap is the address of a system call instruction.
	trap uint64
}

// forceExec makes a process exec args, keeping the given descriptors open. It calls between once the old program is
// gone and before the new one runs. After an error the process goes on with its old program.
func forceExec(pid int, args, env []string, keep []int, between func()) error {
	// A tracer is a thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	memory, err := os.OpenFile(procPath(pid, "mem"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	t := &tracee{pid: pid, memory: memory}
	if t.trap, err = t.findTrap(); err != nil {
		return err
	}
	if err := unix.PtraceSeize(pid); err != nil {
		return os.NewSyscallError("ptrace", err)
	}
	defer func() { _ = unix.PtraceDetach(pid) }()
	if err := t.stop(); err != nil {
		return err
	}
	if err := t.exec(args, env, keep); err != nil {
		return errors.Join(err, t.restore())
	}
	between()
	return nil
}

// findTrap searches the program's code, which is its first executable mapping.
func (t *tracee) findTrap() (uint64, error) {
	mappings, err := os.ReadFile(procPath(t.pid, "maps"))
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(mappings)) {
		var start, end uint64
		var permissions string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &permissions); err != nil || permissions != "r-xp" {
			continue
		}
		code := make([]byte, min(end-start, 4<<20))
		if _, err := t.memory.ReadAt(code, int64(start)); err != nil {
			return 0, err
		}
		for at := 0; at < len(code) && trapInstruction != ""; at += instructionAlignment {
			if bytes.HasPrefix(code[at:], []byte(trapInstruction)) {
				return start + uint64(at), nil
			}
		}
	}
	return 0, fmt.Errorf("found no system call for %s in process %d", runtime.GOARCH, t.pid)
}

func (t *tracee) wait() (status unix.WaitStatus, err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(t.pid, &status, unix.WALL, nil)
	}
	if err == nil && !status.Stopped() {
		err = fmt.Errorf("process %d has ended", t.pid)
	}
	return status, err
}

func (t *tracee) stop() error {
	if err := unix.PtraceInterrupt(t.pid); err != nil {
		return err
	}
	if _, err := t.wait(); err != nil {
		return err
	}
	return errors.Join(unix.PtraceSetOptions(t.pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACEEXEC), unix.PtraceGetRegs(t.pid, &t.stopped))
}

// restore lets the thread go on where it was. Detaching makes the kernel restart a call that was interrupted.
func (t *tracee) restore() error { return unix.PtraceSetRegs(t.pid, &t.stopped) }

// call makes the thread run one system call. Signals that reach it meanwhile are dropped.
func (t *tracee) call(name string, number uint64, args ...uint64) (uint64, error) {
	var all [6]uint64
	copy(all[:], args)
	registers := t.stopped
	setCall(&registers, t.trap, number, all)
	if err := unix.PtraceSetRegs(t.pid, &registers); err != nil {
		return 0, err
	}
	// The thread stops as it enters the call, and as it leaves.
	for stops := 0; stops < 2; {
		if err := unix.PtraceSyscall(t.pid, 0); err != nil {
			return 0, err
		}
		status, err := t.wait()
		if err != nil {
			return 0, err
		}
		if status.StopSignal() == unix.SIGTRAP|0x80 {
			stops++
		}
	}
	if err := unix.PtraceGetRegs(t.pid, &registers); err != nil {
		return 0, err
	}
	result := callResult(&registers)
	if errno := -int64(result); errno > 0 && errno < 4096 {
		return 0, os.NewSyscallError(name, unix.Errno(errno))
	}
	return result, nil
}

func (t *tracee) exec(args, env []string, keep []int) error {
	const size, wordSize = 1 << 20, 8
	base, err := t.call("mmap", sysMmap, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, ^uint64(0))
	if err != nil {
		return err
	}
	// The memory holds the two lists of pointers, and then the strings.
	var pointers, text []byte
	textStart := base + uint64(len(args)+len(env)+2)*wordSize
	for _, list := range [][]string{args, env} {
		for _, word := range list {
			pointers = binary.NativeEndian.AppendUint64(pointers, textStart+uint64(len(text)))
			text = append(append(text, word...), 0)
		}
		pointers = binary.NativeEndian.AppendUint64(pointers, 0)
	}
	if _, err := t.memory.WriteAt(append(pointers, text...), int64(base)); err != nil {
		return err
	}
	for _, fd := range keep {
		if _, err := t.call("fcntl", unix.SYS_FCNTL, uint64(fd), unix.F_SETFD, 0); err != nil {
			return err
		}
	}
	// The thread may be in a signal handler, and its mask would be the new program's.
	noSignals, oldMask := base+size-wordSize, base+size-2*wordSize
	if _, err := t.call("sigprocmask", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, noSignals, oldMask, wordSize); err != nil {
		return err
	}
	if _, err = t.call("execve", unix.SYS_EXECVE, textStart, base, base+uint64(len(args)+1)*wordSize); err != nil {
		_, _ = t.call("sigprocmask", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, oldMask, 0, wordSize)
	}
	return err
}
