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
	// PreTest must succeed for Test to run. PostTest also runs after a Test that failed.
	PreTest, PostTest *Command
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
	if err := r.begin(plan.Metadata); err != nil {
		return fmt.Errorf("the folder for artifacts: %w", err)
	}
	err := plan.work(interruptible, r)
	r.tested = true
	// The last write reports a lasting failure.
	_ = r.addMetadata(nil)
	if plan.Logs != nil && (err != nil || plan.collectsAlways()) {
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
	var err error
	if p.Up != nil {
		err = r.step(ctx, "Up", inTurn(p.Up, connect))
	} else if p.hasCommands() {
		err = r.step(ctx, "IsUp", connect)
	}
	if err != nil {
		return err
	}
	if p.PreTest != nil {
		if err := r.step(ctx, "PreTestCmd", p.PreTest.Run); err != nil {
			return err
		}
	}
	if p.TestFunc != nil {
		err = p.test(ctx, r)
	}
	if p.PostTest != nil && ctx.Err() == nil {
		err = errors.Join(err, r.step(ctx, "PostTestCmd", p.PostTest.Run))
	}
	return err
}

func (p Plan) hasTest() bool { return p.Test != nil || p.TestFunc != nil }

func (p Plan) hasCommands() bool { return p.hasTest() || p.PreTest != nil || p.PostTest != nil }

// collectsAlways is false where the logs are wanted only after a failure.
func (p Plan) collectsAlways() bool { return p.hasCommands() || p.Down != nil }

// Steps names the steps of a run in which none fails.
func (p Plan) Steps() (names []string) {
	for _, step := range []struct {
		name string
		runs bool
	}{
		{"Build", p.Build != nil}, {"Up", p.Up != nil}, {"IsUp", p.Up == nil && p.hasCommands()},
		{"PreTestCmd", p.PreTest != nil}, {"Test", p.hasTest()}, {"PostTestCmd", p.PostTest != nil},
		{"DumpClusterLogs", p.Logs != nil && p.collectsAlways()}, {"Down", p.Down != nil},
	} {
		if step.runs {
			names = append(names, step.name)
		}
	}
	return names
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
