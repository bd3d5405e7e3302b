//go:build linux

package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Any program with this package can be a machine's first, as `PROGRAM internal machine-init`. Running here spares each
// machine the initialisation of the program's other packages.
func init() {
	if len(os.Args) > 2 && os.Args[1] == "internal" && os.Args[2] == "machine-init" {
		fmt.Fprintln(os.Stderr, "kube-up machine-init:", becomeCommand())
		os.Exit(1)
	}
}

// becomeCommand builds the root and execs the command, so it returns only with an error.
func becomeCommand() error {
	if os.Getpid() != 1 {
		return errors.New("only a machine that is booting may run this")
	}
	// The cgroup namespace belongs to this thread until the exec.
	runtime.LockOSThread()
	unix.CloseOnExec(configFD)
	unix.CloseOnExec(failureFD)
	var config setup
	if err := json.NewDecoder(os.NewFile(configFD, "config")).Decode(&config); err != nil {
		return fmt.Errorf("the boot was abandoned: %w", err)
	}
	err := config.boot()
	_, _ = unix.Write(failureFD, []byte(err.Error()))
	return err
}

func (s *setup) boot() error {
	unix.Umask(0o022)
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"entering the cgroup namespace", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) }},
		{"setting the host name", func() error { return unix.Sethostname([]byte(s.Name)) }},
		{"making the root", s.makeRoot},
		{"filling /etc", s.fillEtc},
		{"filling /dev", fillDev},
		{"mounting /proc", mountProc},
		{"mounting /sys", s.mountSys},
		{"entering the root", s.enterRoot},
		{"opening /dev/kmsg", holdKernelLog},
		{"making the bay for disks", makeBay},
		{"raising the limit on open files", raiseFileLimit},
	} {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	env := append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, s.Env...)
	return fmt.Errorf("running %s: %w", s.Command[0], syscall.Exec(s.Command[0], s.Command, env))
}

// holdKernelLog holds /dev/kmsg open across the exec. It is a FIFO, and a kubelet would hang on one without a writer.
func holdKernelLog() error {
	_, err := unix.Open("/dev/kmsg", unix.O_RDWR, 0)
	return err
}

func raiseFileLimit() error {
	const wanted = 1 << 20
	if syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: wanted, Max: wanted}) == nil {
		return nil
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(unix.RLIMIT_NOFILE, &limit)
}
