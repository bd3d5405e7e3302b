//go:build linux

package agent

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const (
	firstRespawnDelay = 100 * time.Millisecond
	maxRespawnDelay   = 5 * time.Second
	// A run of at least stableRun ends a series of quick exits, and failingExits of those make a failure.
	stableRun    = 20 * time.Second
	failingExits = 5
	killDelay    = 10 * time.Second
)

// daemon keeps one program running.
type daemon struct {
	// Only the main loop uses these.
	fingerprint string
	cancel      context.CancelFunc
	done        chan struct{}

	mu         sync.Mutex
	started    time.Time
	failure    *agentapi.Problem
	quickExits int
}

// ensure starts the program, or restarts it if it has changed.
func (d *daemon) ensure(ctx context.Context, want render.Daemon) {
	if d.runs(want) {
		return
	}
	d.stop()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	d.fingerprint, d.cancel, d.done = want.Fingerprint, cancel, make(chan struct{})
	d.forgetExits()
	d.noteStart()
	go d.supervise(ctx, want, d.done)
}

func (d *daemon) running() bool { return d.cancel != nil }

func (d *daemon) runs(want render.Daemon) bool {
	return d.running() && d.fingerprint == want.Fingerprint
}

func (d *daemon) stop() {
	if d.running() {
		d.cancel()
		<-d.done
		d.cancel = nil
	}
}

func (d *daemon) supervise(ctx context.Context, program render.Daemon, done chan<- struct{}) {
	defer close(done)
	for ctx.Err() == nil {
		err := d.runAsUnitAllows(ctx, program)
		if ctx.Err() != nil {
			return
		}
		log.Printf("%s exited: %v", program.Name, err)
		sleep(ctx, d.noteExit(program.Name, err))
		d.noteStart()
	}
}

func (d *daemon) noteStart() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.started = time.Now()
}

// noteExit returns how long to wait before the next start.
func (d *daemon) noteExit(name string, err error) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.quickExits++; time.Since(d.started) > stableRun {
		d.quickExits, d.failure = 0, nil
	}
	if d.quickExits >= failingExits {
		d.failure = &agentapi.Problem{Component: name, Message: fmt.Sprintf("keeps exiting (%v)", err)}
	}
	return min(firstRespawnDelay<<min(d.quickExits, 10), maxRespawnDelay)
}

func (d *daemon) forgetExits() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.quickExits, d.failure = 0, nil
}

// state returns when the program last started, and whether it keeps exiting.
func (d *daemon) state() (time.Time, *agentapi.Problem) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.started) > stableRun {
		return d.started, nil
	}
	return d.started, d.failure
}

func machinePath() string {
	return "PATH=" + nodeconfig.BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}

func runDaemon(ctx context.Context, program render.Daemon) error {
	output, err := openLog(program.Log)
	if err != nil {
		return err
	}
	defer output.Close()
	command := exec.CommandContext(ctx, program.Args[0], program.Args[1:]...)
	command.Env = append([]string{machinePath()}, program.Env...)
	command.Stdout, command.Stderr = output, output
	// Under systemd the agent can die alone, and its successor starts the program afresh.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = killDelay
	return command.Run()
}
