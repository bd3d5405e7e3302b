//go:build linux

package vms

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
)

// dirVariable names the scratch folder in a process that Isolate started.
const dirVariable = "GCESIM_DIR"

// Isolated reports whether Isolate started this process.
func Isolated() bool { return os.Getenv(dirVariable) != "" }

// Isolate runs this program again, in a network namespace with no way out. Afterwards it removes every machine and
// file that the program left.
func Isolate(env ...string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// Machines keep their disks here, and /tmp may be in memory.
	dir, err := os.MkdirTemp("/var/tmp", "gcesim")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The child gets its signal when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	child := exec.CommandContext(ctx, self, os.Args[1:]...)
	child.Env = append(append(os.Environ(), env...), dirVariable+"="+dir, "TMPDIR="+dir)
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	failed := child.Run()

	group, err := machine.FindGroup(dir)
	return errors.Join(failed, err, group.Remove(context.Background()), files.RemoveTree(dir))
}
