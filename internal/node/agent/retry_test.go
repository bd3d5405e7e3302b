//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// The clock of these tests is not the real one.

func TestJoinPace(t *testing.T) {
	refused := errors.Join(errors.New("master-1 is off"), fmt.Errorf("master-2: %w", agentapi.Refusal("rateLimitExceeded")))
	for _, test := range []struct {
		failure        error
		lasts, maxLate time.Duration
		maxCalls       int
	}{
		{errors.New("connection refused"), 2 * time.Second, joinInterval, 30},
		{errors.New("connection refused"), time.Minute, 3 * time.Second, 130},
		{errors.New("connection refused"), time.Hour, maxWaitingDelay, 1100},
		{refused, time.Minute, maxRefusedDelay, 12},
		{refused, 10 * time.Minute, maxRefusedDelay, 36},
	} {
		synctest.Test(t, func(t *testing.T) {
			mended, calls := time.Now().Add(test.lasts), 0
			err := retryPaced(t.Context(), joinPace(), func(error) {}, func() error {
				if calls++; time.Now().Before(mended) {
					return test.failure
				}
				return nil
			})
			if late := time.Since(mended); err != nil || late > test.maxLate || calls > test.maxCalls {
				t.Errorf("%q for %s: joined %s late, in %d calls (%v)", test.failure, test.lasts, late, calls, err)
			}
		})
	}
}

func TestKeyIsPublishedAgainWithinTheLimits(t *testing.T) {
	// The driver's polls leave four queries a minute.
	const perMinute = 4
	for _, failures := range []int{0, 1, 2, 3, 1000} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			var writes []time.Time
			keepPublished(ctx, func() error {
				if writes = append(writes, time.Now()); len(writes) <= failures {
					return errors.New("429 Too Many Requests")
				}
				return nil
			})
			for i, at := range append(writes, time.Now())[1:] {
				if gap := at.Sub(writes[i]); gap > time.Minute {
					t.Errorf("with %d failures, a lost key stays lost for %s", failures, gap)
				}
			}
			for i := perMinute; i < len(writes); i++ {
				if span := writes[i].Sub(writes[i-perMinute]); span < time.Minute {
					t.Errorf("with %d failures, %d writes come within %s", failures, perMinute+1, span)
				}
			}
		})
	}
}
