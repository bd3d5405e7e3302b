//go:build !linux

package testrun

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

func ownProgram() (string, error) { return os.Executable() }

func endingWithParent() *syscall.SysProcAttr { return nil }

// adoptOrphans cannot: here a process whose parent has ended is lost from view.
func adoptOrphans() error { return nil }

// parents maps each process to its parent.
func parents() map[int]int {
	found := map[int]int{}
	table, _ := exec.Command("ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	for line := range strings.Lines(string(table)) {
		var pid, parent int
		if _, err := fmt.Sscan(line, &pid, &parent); err == nil {
			found[pid] = parent
		}
	}
	return found
}
