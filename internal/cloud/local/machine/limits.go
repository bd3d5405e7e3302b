//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Size is what a machine may use. Zero means no limit.
type Size struct {
	// Favoured gives the machine most of the processors' time when others want it too.
	Favoured    bool  `json:"favoured,omitempty"`
	MilliCPU    int64 `json:"milliCPU,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
}

// Limit sets the size of a machine's Group.
func (g Group) Limit(size Size) error {
	const period = 100_000 // microseconds, the kernel's default
	var quota int64
	if size.MilliCPU > 0 && size.MilliCPU < int64(runtime.NumCPU())*1000 {
		quota = max(size.MilliCPU*period/1000, 1000)
	}
	cpu, hasCPU := g.controller("cpu")
	memory, hasMemory := g.controller("memory")
	if !hasCPU || !hasMemory {
		return errors.New("the cpu and memory cgroup controllers are not both mounted")
	}
	timesDefault := 1
	if size.Favoured {
		timesDefault = 8
	}
	// Each version of cgroups has one of these files.
	_ = writeText(filepath.Join(cpu.dir, "cpu.weight"), strconv.Itoa(100*timesDefault))
	_ = writeText(filepath.Join(cpu.dir, "cpu.shares"), strconv.Itoa(1024*timesDefault))
	if cpu.unified() {
		// A host without swap accounting lacks this file.
		_ = writeText(filepath.Join(memory.dir, "memory.swap.max"), "0")
		return errors.Join(
			setLimit(filepath.Join(cpu.dir, "cpu.max"), quota, "max"),
			setLimit(filepath.Join(memory.dir, "memory.max"), size.MemoryBytes, "max"))
	}
	// cgroup v1 refuses a quota above an ancestor's, which then is the tighter limit, or below a running pod's.
	if err := setLimit(filepath.Join(cpu.dir, "cpu.cfs_quota_us"), quota, "-1"); err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	_ = writeText(filepath.Join(memory.dir, "memory.swappiness"), "0")
	return setLimit(filepath.Join(memory.dir, "memory.limit_in_bytes"), size.MemoryBytes, "-1")
}

// Yield makes a machine's Group run only when its siblings do not want to, or ends that. Before Linux 5.15 it does nothing.
func (g Group) Yield(on bool) {
	if cpu, ok := g.controller("cpu"); ok {
		_ = writeText(filepath.Join(cpu.dir, "cpu.idle"), map[bool]string{false: "0", true: "1"}[on])
	}
}

func setLimit(path string, limit int64, unlimited string) error {
	if limit > 0 {
		return writeText(path, strconv.FormatInt(limit, 10))
	}
	if err := writeText(path, unlimited); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Freeze stops every process in the Group, and returns once all have stopped.
func (g Group) Freeze(ctx context.Context) error {
	for {
		c, err := g.setFrozen("1", "FROZEN")
		if err != nil {
			return err
		}
		if readText(filepath.Join(c.dir, "freezer.state")) == "FROZEN" ||
			strings.Contains(readText(filepath.Join(c.dir, "cgroup.events")), "frozen 1") {
			return nil
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return fmt.Errorf("freezing %s: %w", c.dir, err)
		}
	}
}

// Thaw undoes Freeze. A Group that does not exist is not frozen.
func (g Group) Thaw() error {
	if _, err := g.setFrozen("0", "THAWED"); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (g Group) setFrozen(v2, v1 string) (cgroup, error) {
	c, ok := g.controller("freezer")
	switch {
	case !ok:
		return c, fmt.Errorf("the freezer of %s: %w", g.name, fs.ErrNotExist)
	case c.unified():
		return c, writeText(filepath.Join(c.dir, "cgroup.freeze"), v2)
	default:
		return c, writeText(filepath.Join(c.dir, "freezer.state"), v1)
	}
}
