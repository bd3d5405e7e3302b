//go:build linux

package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-up/kube-up/internal/base/confined"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/logs"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const logRotationPeriod = 5 * time.Second

func namespaced() bool { return os.Getenv("KUBE_UP_NAMESPACED") != "" }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func observeMachine(instance instance) render.Machine {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system)
	var disk unix.Statfs_t
	_ = unix.Statfs(nodeconfig.AgentDir, &disk)
	machine := render.Machine{
		Name:         instance.name,
		Address:      instance.address,
		MemoryBytes:  int64(system.Totalram) * int64(system.Unit),
		Systemd:      confined.UnderSystemd(),
		Namespaced:   namespaced(),
		Unprivileged: confined.Unprivileged(),
		Overlay:      disk.Type != unix.OVERLAYFS_SUPER_MAGIC && disk.Type != unix.NFS_SUPER_MAGIC && disk.Type != unix.FUSE_SUPER_MAGIC,
		ResolvConf:   "/etc/resolv.conf",
		MetadataHost: os.Getenv(metadataHostVariable),
	}
	machine.KeptOOMScore = keptOOMScore()
	// The kubelet counts the host's processors, not those that this process may use.
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo")
	machine.CPUs = cmp.Or(bytes.Count(cpuInfo, []byte("processor\t")), runtime.NumCPU())
	// systemd-resolved's stub is on loopback, where a pod would find itself.
	if upstream := "/run/systemd/resolve/resolv.conf"; exists(upstream) {
		machine.ResolvConf = upstream
	}
	return machine
}

// keptOOMScore tries to lower it, since in a user namespace the capability shows and is of no use.
func keptOOMScore() *int32 {
	const path = "/proc/self/oom_score_adj"
	own, err := os.ReadFile(path)
	if err == nil && os.WriteFile(path, []byte("-999"), 0) == nil && os.WriteFile(path, own, 0) == nil {
		return nil
	}
	score, _ := strconv.ParseInt(strings.TrimSpace(string(own)), 10, 32)
	return new(int32(score))
}

// bootTime is when the machine's PID 1 started, which an agent that replaces another cannot tell from its own start.
func bootTime() time.Time {
	const startField, tick = 22, 10 * time.Millisecond
	stat, _ := os.ReadFile("/proc/1/stat")
	// The second field is the program's name, which may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var uptime unix.Timespec
	if len(fields) < startField-2 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return time.Now()
	}
	started, _ := strconv.ParseInt(fields[startField-3], 10, 64)
	return time.Now().Add(time.Duration(started)*tick - time.Duration(uptime.Nano()))
}

// setSysctls changes only settings of the machine's own network namespace.
func setSysctls(config nodeconfig.NodeConfig) error {
	err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
	if nodeconfig.Network(config.Spec.Network).Family().HasIPv6() {
		err = errors.Join(err, os.WriteFile("/proc/sys/net/ipv6/conf/all/forwarding", []byte("1"), 0))
	}
	if config.IsMaster() {
		port := strconv.Itoa(min(int(nodeconfig.APIPort(&config.Spec)), nodeconfig.APIServerPort))
		err = errors.Join(err, os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte(port), 0))
	}
	return err
}

// becomeInit takes on the duties of PID 1. It returns the descriptors that the machine's maker left, which must stay
// open here and nowhere else.
func becomeInit() (held []int) {
	inherited, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range inherited {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > 2 && flags&unix.FD_CLOEXEC == 0 {
			unix.CloseOnExec(fd)
			held = append(held, fd)
		}
	}
	go reapOrphans()
	return held
}

// reapOrphans waits for the children that stay zombies. os/exec takes its own at once, so those are never touched.
func reapOrphans() {
	previous := map[int]bool{}
	for range time.Tick(2 * time.Second) {
		current := map[int]bool{}
		for _, pid := range zombieChildren() {
			if previous[pid] {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
			} else {
				current[pid] = true
			}
		}
		previous = current
	}
}

func zombieChildren() (pids []int) {
	var waiting unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &waiting, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || waiting.Signo == 0 {
		return nil
	}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		afterName := string(stat[strings.LastIndexByte(string(stat), ')')+1:])
		if err == nil && strings.HasPrefix(afterName, " Z 1 ") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

func (a *agent) rotateLogs(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, logRotationPeriod) {
		settings := a.store.get().Config.Spec.Logs
		maxSize, err := resource.ParseQuantity(settings.MaxSize)
		if err == nil && !maxSize.IsZero() {
			err = logs.Rotate(nodeconfig.LogDir, maxSize.Value(), settings.Keep)
		}
		if err != nil {
			log.Printf("rotating logs: %v", err)
		}
	}
}
