package stream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/kube-up/kube-up/internal/base/terminal"
)

// outputGrace is how long a command's children may keep its output open after it has exited.
const outputGrace = 3 * time.Second

// Run has start start a command in a session of its own, and returns its exit status as a shell would report it.
// The end of the context kills the command and its children.
func Run(ctx context.Context, command *exec.Cmd, start func() error, streams IO, terminal bool) (int, error) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Setsid = true
	connect := startPiped
	if terminal {
		connect = startOnTerminal
	}
	command.WaitDelay = outputGrace
	drain, err := connect(command, start, streams)
	if err != nil {
		return 0, err
	}
	stop := context.AfterFunc(ctx, func() { _ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) })
	err = command.Wait()
	stop()
	drain()
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return ExitStatus(err)
}

// ExitStatus turns the error of a finished command into its status, which is 128 plus the signal that ended it, if any.
func ExitStatus(err error) (int, error) {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		if errors.Is(err, exec.ErrWaitDelay) {
			return 0, nil
		}
		return 0, err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}

func startPiped(command *exec.Cmd, start func() error, streams IO) (drain func(), err error) {
	command.Stdout, command.Stderr = streams.Stdout, streams.Stderr
	if streams.Stdin != nil {
		// Left to os/exec, Wait would last until the caller's input ends.
		stdin, err := command.StdinPipe()
		if err != nil {
			return nil, err
		}
		go func() {
			_, _ = io.Copy(stdin, streams.Stdin)
			_ = stdin.Close()
		}()
	}
	return func() {}, start()
}

func startOnTerminal(command *exec.Cmd, start func() error, streams IO) (drain func(), err error) {
	terminal, device, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer device.Close()
	command.Stdin, command.Stdout, command.Stderr, command.SysProcAttr.Setctty = device, device, device, true
	if err := start(); err != nil {
		return nil, errors.Join(err, terminal.Close())
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(cmp.Or(streams.Stdout, io.Discard), terminal)
	}()
	if streams.Stdin != nil {
		go func() { _, _ = io.Copy(terminal, streams.Stdin) }()
	}
	go followSize(terminal, streams.Resize, drained)
	return func() {
		select {
		case <-drained:
		case <-time.After(command.WaitDelay):
		}
		_ = terminal.Close()
	}, nil
}

func followSize(tty *os.File, sizes <-chan terminal.Size, done <-chan struct{}) {
	for {
		select {
		case size := <-sizes:
			_ = pty.Setsize(tty, &pty.Winsize{Rows: size.Rows, Cols: size.Columns})
		case <-done:
			return
		}
	}
}
