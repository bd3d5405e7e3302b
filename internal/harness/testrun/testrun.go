// Package testrun takes a cluster through a test run: up, a command, logs and down, with a JUnit report.
package testrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
)

// ExitTimeout is the status after a timeout, as with timeout(1).
const ExitTimeout = 124

// Plan says what a run does. A step that is nil is left out.
type Plan struct {
	// Suite names the JUnit suite.
	Suite string
	// Artifacts is an absolute path. It gets junit_runner.xml, metadata.json and cluster-logs/.
	Artifacts string
	Metadata  map[string]string

	Build func(context.Context) error
	Up    func(context.Context) error
	// Connect runs once there is a cluster, and returns more metadata.
	Connect func(context.Context) (map[string]string, error)
	Test    *Command
	// TestFunc takes the place of a Test that is more than one command.
	TestFunc func(context.Context) error
	// TestTimeout, if not 0, bounds Test. TestUnreported keeps Test out of the JUnit report.
	TestTimeout    time.Duration
	TestUnreported bool
	// Logs fails with fs.ErrNotExist if there is no cluster.
	Logs func(ctx context.Context, dir string) error
	Down func(context.Context) error
}

// StatusError is a failure that chooses the exit status.
type StatusError struct {
	Status int
	Reason string
}

func (e StatusError) Error() string { return e.Reason }

// ArtifactsDir returns the absolute path of the chosen folder, or else of $ARTIFACTS or ./_artifacts.
func ArtifactsDir(chosen string) (string, error) {
	return filepath.Abs(cmp.Or(chosen, os.Getenv("ARTIFACTS"), "_artifacts"))
}

// Run carries a plan out. A signal ends the step at hand, and nothing stops the collection of logs and the teardown.
func Run(ctx context.Context, plan Plan) error {
	if plan.Test != nil {
		plan.TestFunc = plan.Test.Run
	}
	ctx = context.WithoutCancel(ctx)
	interruptible, stop := withSignals(ctx)
	defer stop()
	r := &report{suite: plan.Suite, dir: plan.Artifacts, began: time.Now()}
	if err := cmp.Or(os.MkdirAll(plan.Artifacts, 0o755), r.addMetadata(plan.Metadata), r.write()); err != nil {
		return fmt.Errorf("the folder for artifacts: %w", err)
	}
	err := plan.work(interruptible, r)
	if plan.Logs != nil && (err != nil || plan.TestFunc != nil || plan.Down != nil) {
		if failure := r.step(ctx, "DumpClusterLogs", plan.collect); failure != nil {
			progress.Warnf(ctx, "collecting the logs: %v", failure)
		}
	}
	teardown := r.step(ctx, "Down", plan.Down)
	if err == nil {
		err = context.Cause(interruptible)
	}
	// The command may have replaced either file.
	return errors.Join(err, teardown, r.addMetadata(nil), r.write())
}

func (p Plan) work(ctx context.Context, r *report) error {
	if err := r.step(ctx, "Build", p.Build); err != nil {
		return err
	}
	connect := func(ctx context.Context) error {
		if p.Connect == nil {
			return nil
		}
		metadata, err := p.Connect(ctx)
		return cmp.Or(err, r.addMetadata(metadata))
	}
	if p.Up != nil {
		if err := r.step(ctx, "Up", inTurn(p.Up, connect)); err != nil || p.TestFunc == nil {
			return err
		}
		return p.test(ctx, r)
	}
	if p.TestFunc == nil {
		return nil
	}
	if err := r.step(ctx, "IsUp", connect); err != nil {
		return err
	}
	return p.test(ctx, r)
}

func inTurn(first, second func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := first(ctx); err != nil {
			return err
		}
		return second(ctx)
	}
}

func (p Plan) test(ctx context.Context, r *report) error {
	if p.TestTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, p.TestTimeout, StatusError{ExitTimeout, fmt.Sprintf("the test timed out after %s", p.TestTimeout)})
		defer cancel()
	}
	if !p.TestUnreported {
		return r.step(ctx, "Test", p.TestFunc)
	}
	err := p.TestFunc(ctx)
	if cause := context.Cause(ctx); cause != nil {
		// A tester that was stopped has reported nothing.
		return r.step(ctx, "Test", func(context.Context) error { return cause })
	}
	return err
}

func (p Plan) collect(ctx context.Context) error {
	if err := p.Logs(ctx, filepath.Join(p.Artifacts, "cluster-logs")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// withSignals ends the context at the first signal, and swallows the rest: CI systems send several at once.
func withSignals(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals, brokenPipes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals()...)
	// The same signal may have ended the reader of the output.
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	go func() {
		select {
		case received := <-signals:
			cancel(StatusError{signalStatus(received), "stopped by a signal (" + received.String() + ")"})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		signal.Stop(brokenPipes)
		cancel(nil)
	}
}

func stopSignals() []os.Signal { return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} }

func signalStatus(received os.Signal) int {
	number, _ := received.(syscall.Signal)
	return 128 + int(number)
}
