package testrun

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/kube-up/kube-up/internal/wire/stream"
)

const (
	// stopGrace is how long processes get between SIGTERM and SIGKILL.
	stopGrace = 10 * time.Second
	// killPatience bounds the wait for processes that are not ours to kill, such as sudo's.
	killPatience = 5 * time.Second
	exitNotRun   = 127
)

// Command is a program that runs on this process's own streams, and leaves no descendant behind.
type Command struct {
	Args []string
	// Env is added to the environment.
	Env []string
	// Output, if set, gets both of the program's outputs, and the program gets no input.
	Output io.Writer
}

// Run runs the command under a keeper, `kube-up internal keeper`, and fails with a StatusError unless it succeeds.
func (c *Command) Run(ctx context.Context) error {
	self, err := ownProgram()
	if err != nil {
		return err
	}
	keeper := exec.CommandContext(ctx, self, append([]string{"internal", "keeper"}, c.Args...)...)
	keeper.Args[0] = "kube-up"
	keeper.Stdin, keeper.Stdout, keeper.Stderr, keeper.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), c.Env...)
	if c.Output != nil {
		keeper.Stdin, keeper.Stdout, keeper.Stderr = nil, c.Output, c.Output
	}
	keeper.Cancel = func() error { return keeper.Process.Signal(syscall.SIGTERM) }
	keeper.SysProcAttr = endingWithParent()
	// The parent-death signal follows the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	status, err := stream.ExitStatus(keeper.Run())
	if err == nil && status != 0 {
		return StatusError{status, fmt.Sprintf("%s exited with status %d", c.Args[0], status)}
	}
	return err
}

// KeeperMain runs a program, and returns its exit status once all its descendants are gone too. A signal stops them all.
// It is a process of its own so that it may adopt and reap every orphan, and none of the cluster's.
func KeeperMain(args []string) int {
	signals, exits := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals()...)
	signal.Notify(exits, syscall.SIGCHLD)
	command := exec.Command(args[0], args[1:]...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := adoptOrphans()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kube-up:", err)
		return exitNotRun
	}
	defer stopDescendants()
	for {
		select {
		case received := <-signals:
			return signalStatus(received)
		case <-exits:
			if statuses, _ := reap(); statuses[command.Process.Pid] != nil {
				return exitStatus(*statuses[command.Process.Pid])
			}
		}
	}
}

func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return signalStatus(status.Signal())
	}
	return status.ExitStatus()
}

// reap collects the children that have ended, and reports whether there are others.
func reap() (statuses map[int]*syscall.WaitStatus, more bool) {
	statuses = map[int]*syscall.WaitStatus{}
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return statuses, err == nil
		default:
			statuses[pid] = &status
		}
	}
}

func stopDescendants() {
	send := func(signals ...syscall.Signal) {
		for _, pid := range descendants(os.Getpid(), parents()) {
			for _, signal := range signals {
				_ = syscall.Kill(pid, signal)
			}
		}
	}
	if _, more := reap(); !more {
		return
	}
	// Once only, so that what they start in order to clean up may finish.
	send(syscall.SIGTERM, syscall.SIGCONT)
	for began := time.Now(); time.Since(began) < stopGrace+killPatience; time.Sleep(20 * time.Millisecond) {
		if _, more := reap(); !more {
			return
		}
		if time.Since(began) > stopGrace {
			send(syscall.SIGKILL)
		}
	}
	fmt.Fprintln(os.Stderr, "warning: the test's processes", descendants(os.Getpid(), parents()), "could not be stopped")
}

func descendants(root int, parents map[int]int) []int {
	children := map[int][]int{}
	for pid, parent := range parents {
		if pid != root {
			children[parent] = append(children[parent], pid)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}
