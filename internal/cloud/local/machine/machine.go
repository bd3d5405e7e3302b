//go:build linux

package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/files"
)

// The descriptors that Boot passes to machine-init. The first stays open in PID 1.
const (
	networkFD = 3 + iota
	configFD
	failureFD
)

const consoleLimit = 1 << 20

// systemDir, on a machine's disk, holds all that lasts outside /var: its root, and its changes to /etc and to the host's folders.
const systemDir = ".system"

// Dir is a machine's folder on the host.
type Dir string

// Disk holds all that outlasts a boot. The machine sees it as /var.
func (d Dir) Disk() string { return filepath.Join(string(d), "disk") }

func (d Dir) console() string { return filepath.Join(string(d), "console.log") }
func (d Dir) record() string  { return filepath.Join(string(d), "process.json") }
func (d Dir) root() string    { return filepath.Join(string(d), "root") }

func (d Dir) system() string   { return filepath.Join(d.Disk(), systemDir) }
func (d Dir) keptRoot() string { return filepath.Join(d.system(), "root") }

// Running returns the machine's PID 1, if it runs.
func (d Dir) Running() (Holder, bool) {
	var holder Holder
	if err := files.ReadJSON(d.record(), &holder); err != nil {
		return Holder{}, false
	}
	return holder, holder.Running() && !holder.exiting()
}

// Console returns the last MiB of what PID 1 printed, over all boots.
func (d Dir) Console() ([]byte, error) {
	file, err := os.Open(d.console())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Seeking fails, and leaves the offset at the start, if the log is shorter.
	_, _ = file.Seek(-consoleLimit, io.SeekEnd)
	return io.ReadAll(io.LimitReader(file, consoleLimit))
}

// Mount shows a host path inside a machine.
type Mount struct {
	Host     string `json:"host"`
	Machine  string `json:"machine"`
	ReadOnly bool   `json:"readOnly"`
	// Propagation is as in a pod's volume. With none, the machine sees the host's later mounts where the host shares them.
	Propagation string `json:"propagation,omitempty"`
}

// The propagations that differ from the default.
const (
	Private       = "None"
	Bidirectional = "Bidirectional"
)

// Config describes one boot of a machine.
type Config struct {
	Name string `json:"name"`
	Dir  Dir    `json:"dir"`
	// MachineID is the 32 hex digits of /etc/machine-id.
	MachineID  string     `json:"machineID"`
	Address    netip.Addr `json:"address"`
	Nameserver netip.Addr `json:"nameserver"`
	Search     []string   `json:"search,omitempty"`
	Mounts     []Mount    `json:"mounts"`
	Size       Size       `json:"size"`
	// Stateless forgets, at each boot, all that is outside /var.
	Stateless bool `json:"stateless,omitempty"`
	// Init is `PROGRAM internal machine-init` on the host.
	Init []string `json:"init"`
	// Command, a command line inside the machine, becomes PID 1 with PATH and Env as its whole environment.
	Command []string `json:"command"`
	Env     []string `json:"env"`
}

// setup is what Boot tells machine-init.
type setup struct {
	Config
	Hierarchies []hierarchy `json:"hierarchies"`
	// trees holds each of Mounts, opened.
	trees map[int]int
}

// Boot starts a machine in the child of group that has its name, after killing whatever is left in there, and
// returns once Command runs. PID 1 holds the namespace network open; connect gives it its network interface.
func Boot(ctx context.Context, config Config, group Group, network *os.File, connect func(pid int) error) (Holder, error) {
	group = group.Child(config.Name)
	if err := group.Remove(ctx); err != nil {
		return Holder{}, err
	}
	if config.Stateless {
		if err := files.RemoveTree(config.Dir.system()); err != nil {
			return Holder{}, err
		}
	}
	init, err := startInit(config, network)
	if err != nil {
		return Holder{}, err
	}
	// machine-init does nothing before it has its config and exits if it gets none, so no machine is ever half made.
	defer init.config.Close()
	defer init.failure.Close()
	holder, err := NewHolder(init.pid, networkFD, network)
	if err != nil {
		return Holder{}, err
	}
	for _, step := range []func() error{
		func() error { return group.add(init.pid) },
		func() error { return group.Limit(config.Size) },
		func() error { return connect(init.pid) },
		func() error { return init.release(config, group) },
		// Only now does it count as running, since until now it would have exited with this process.
		func() error { return files.WriteVolatileJSON(config.Dir.record(), holder) },
		config.Dir.NoteFilesystems,
	} {
		if err := step(); err != nil {
			return Holder{}, errors.Join(fmt.Errorf("booting %s: %w", config.Name, err), holder.Signal(unix.SIGKILL))
		}
	}
	return holder, nil
}

// waitingInit is a machine's first process, before it has its config.
type waitingInit struct {
	pid             int
	config, failure *os.File
}

func startInit(config Config, network *os.File) (*waitingInit, error) {
	console, err := config.Dir.prepare()
	if err != nil {
		return nil, err
	}
	defer console.Close()
	configReader, configWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer configReader.Close()
	failureReader, failureWriter, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, configWriter.Close())
	}
	defer failureWriter.Close()
	cmd := exec.Command(config.Init[0], config.Init[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = []string{}, "/", console, console
	cmd.ExtraFiles = []*os.File{network, configReader, failureWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", config.Name, err), configWriter.Close(), failureReader.Close())
	}
	init := &waitingInit{pid: cmd.Process.Pid, config: configWriter, failure: failureReader}
	go func() { _ = cmd.Wait() }()
	return init, nil
}

// release sends the config and waits for the exec, which closes the failure pipe.
func (w *waitingInit) release(config Config, group Group) error {
	message := setup{Config: config}
	for _, c := range group.cgroups {
		message.Hierarchies = append(message.Hierarchies, c.hierarchy)
	}
	if err := json.NewEncoder(w.config).Encode(message); err != nil {
		return err
	}
	failure, err := io.ReadAll(w.failure)
	if len(failure) > 0 {
		return errors.New(string(failure))
	}
	return err
}

// prepare makes the machine's folders and opens its console log.
func (d Dir) prepare() (*os.File, error) {
	for _, dir := range []string{d.keptRoot(), d.root()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.Chmod(d.Disk(), 0o755), os.Chmod(d.keptRoot(), 0o755)); err != nil {
		return nil, err
	}
	if info, err := os.Stat(d.console()); err == nil && info.Size() > consoleLimit {
		if tail, err := d.Console(); err == nil {
			_ = os.WriteFile(d.console(), tail, 0o600)
		}
	}
	return os.OpenFile(d.console(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
