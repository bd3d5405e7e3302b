//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

const (
	joinInterval = 100 * time.Millisecond
	// maxWaitingDelay is for a master that does not answer, and maxRefusedDelay for one that says no.
	maxWaitingDelay = 5 * time.Second
	maxRefusedDelay = 30 * time.Second
)

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// retry calls try until it succeeds, telling each new reason why it has not.
func retry(ctx context.Context, interval time.Duration, tell func(error), try func() error) error {
	return retryPaced(ctx, func(error) time.Duration { return interval }, tell, try)
}

func retryPaced(ctx context.Context, delayAfter func(error) time.Duration, tell func(error), try func() error) error {
	told := ""
	for {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
		if err.Error() != told {
			told = err.Error()
			tell(err)
		}
		sleep(ctx, delayAfter(err))
	}
}

// joinPace is for what all workers ask of the masters at once. Waiting for a master adds at most a twentieth to the
// wait. A refusal may have cost the master some of the cloud's quota, so each doubles the delay.
func joinPace() func(error) time.Duration {
	began, afterRefusal := time.Now(), joinInterval/2
	return func(err error) time.Duration {
		delay := min(max(time.Since(began)/20, joinInterval), maxWaitingDelay)
		if _, refused := errors.AsType[agentapi.Refusal](err); refused {
			afterRefusal = min(2*afterRefusal, maxRefusedDelay)
			delay = max(delay, afterRefusal)
		}
		// Workers that booted together drift apart.
		return delay - rand.N(delay/4)
	}
}
