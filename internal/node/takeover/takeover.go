//go:build linux

// Package takeover puts the running program in the place of an agent of level 0, which cannot replace itself.
// The driver has that agent run it, as `kube-up internal take-over`.
package takeover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const lockFile = "/run/kube-up-take-over.lock"

// Main replaces the agent that started it. The agent's containerd and kubelet end, and its containers run on.
func Main(ctx context.Context, args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	switch agent := os.Getppid(); {
	case len(args) > 0:
		return replaceInit(ctx, self)
	case !isOtherAgent(agent, self):
		return nil
	case agent == 1:
		// The agent kills its commands when the driver goes away, and this work must not stop half way.
		detached := exec.Command(self, "internal", "take-over", "detached")
		detached.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		if output, err := detached.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
		}
		return nil
	default:
		// systemd starts the agent again by this link.
		if err := renameio.Symlink(self, filepath.Join(nodeconfig.BinDir, nodeconfig.Self)); err != nil {
			return err
		}
		return syscall.Kill(agent, syscall.SIGTERM)
	}
}

func procPath(pid int, names ...string) string {
	return filepath.Join(append([]string{"/proc", strconv.Itoa(pid)}, names...)...)
}

func isOtherAgent(pid int, self string) bool {
	args, _ := os.ReadFile(procPath(pid, "cmdline"))
	program, _ := os.Readlink(procPath(pid, "exe"))
	return bytes.HasSuffix(args, []byte("\x00internal\x00agent\x00")) && program != self
}

// replaceInit serves a local machine. Its agent is PID 1, whose exit would end every pod, so it is made to exec.
func replaceInit(ctx context.Context, self string) error {
	unlock, err := files.Lock(ctx, lockFile)
	if err != nil {
		return err
	}
	defer unlock()
	if !isOtherAgent(1, self) {
		return nil
	}
	environment, err := os.ReadFile(procPath(1, "environ"))
	if err != nil {
		return err
	}
	env := strings.FieldsFunc(string(environment), func(r rune) bool { return r == 0 })
	err = forceExec(1, []string{self, "internal", "agent"}, env, heldDescriptors(), endDaemons)
	if errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("this host forbids ptrace (%w): kube-up stop and kube-up start replace the agents instead, and restart the pods", err)
	}
	return err
}

// heldDescriptors lists what PID 1 holds open for its machine: the cluster's network and the kernel log.
func heldDescriptors() (held []int) {
	entries, _ := os.ReadDir(procPath(1, "fd"))
	for _, entry := range entries {
		target, _ := os.Readlink(procPath(1, "fd", entry.Name()))
		if fd, err := strconv.Atoi(entry.Name()); err == nil && (strings.HasPrefix(target, "net:") || target == "/dev/kmsg") {
			held = append(held, fd)
		}
	}
	return held
}

// endDaemons kills the old agent's containerd and kubelet. They die with the thread that started them, but one
// thread survives an exec.
func endDaemons() {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		args, _ := os.ReadFile(path)
		program, _, _ := strings.Cut(string(args), "\x00")
		if program != filepath.Join(nodeconfig.BinDir, "containerd") && program != filepath.Join(nodeconfig.BinDir, "kubelet") {
			continue
		}
		// A pod may run a program of the same path.
		status, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "status"))
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && bytes.Contains(status, []byte("\nPPid:\t1\n")) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
