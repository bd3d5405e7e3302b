//go:build e2e

package image

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func eventually(t *testing.T, path string, holds func(content string) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		content, _ := os.ReadFile(path)
		if holds(string(content)) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s stays at %q", path, content)
		}
	}
}

func TestPauseAsInit(t *testing.T) {
	program, err := Pause(runtime.GOARCH)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "pause")
	if err := os.WriteFile(path, program, 0o755); err != nil {
		t.Fatal(err)
	}
	for _, stop := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		// The shell leaves a child behind and becomes pause, which inherits it.
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `sleep 600 & exec "$0"`, path)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		task := fmt.Sprintf("/proc/%d/task/%[1]d/", cmd.Process.Pid)
		inState := func(state string) {
			t.Helper()
			eventually(t, task+"stat", func(stat string) bool { return strings.Contains(stat, "(pause) "+state) })
		}
		inState("S")
		_ = cmd.Process.Signal(syscall.SIGSTOP)
		inState("T")
		_ = cmd.Process.Signal(syscall.SIGCONT)
		inState("S")

		child := childOf(t, cmd.Process.Pid)
		_ = syscall.Kill(child, syscall.SIGKILL)
		eventually(t, fmt.Sprintf("/proc/%d/stat", child), func(stat string) bool { return stat == "" })
		inState("S")

		_ = cmd.Process.Signal(stop)
		if err := cmd.Wait(); err != nil {
			t.Errorf("after %v: %v", stop, err)
		}
	}
}

func childOf(t *testing.T, parent int) (pid int) {
	t.Helper()
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			if _, err := fmt.Sscanf(path, "/proc/%d/status", &pid); err == nil {
				return pid
			}
		}
	}
	t.Fatal("pause has no child")
	return 0
}
