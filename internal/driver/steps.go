package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
)

// answerTimeout is the least that a machine gets to answer one call before it counts as cut off.
const answerTimeout = 10 * time.Second

// step is one named part of an operation.
type step struct {
	name string
	run  func(context.Context) error
}

// run takes steps in order, within the timeout. A step with no name is too slight to show.
func (s *session) run(ctx context.Context, steps ...step) (err error) {
	for _, step := range steps {
		run := func(ctx context.Context) error { return s.inTime(ctx, step.run) }
		if step.name == "" {
			err = run(ctx)
		} else {
			err = progress.Step(ctx, step.name, run)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// TimeoutError says that a timeout has passed. It is a value, so that the limits of an operation and of its steps are the same error.
type TimeoutError time.Duration

func (e TimeoutError) Error() string {
	return fmt.Sprintf("timed out after %s (--timeout allows more)", time.Duration(e))
}

// inTime runs work under the operation's deadline, and says so if that or an interrupt is why it failed.
func (s *session) inTime(ctx context.Context, work func(context.Context) error) error {
	return within(ctx, s.began, s.Timeout, work)
}

func within(ctx context.Context, began time.Time, timeout time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithDeadlineCause(ctx, began.Add(timeout), TimeoutError(timeout))
	defer cancel()
	err := work(ctx)
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

// patience is how long one call may take. It grows as the operation does, so that a slow host gets its answers, and
// starts higher under a long timeout, for the commands that look only once.
func (s *session) patience() time.Duration {
	return max(answerTimeout, time.Since(s.began)/4, min(s.Timeout/120, 5*time.Minute))
}
