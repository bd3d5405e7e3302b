package patience

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func work(ctx context.Context, needs time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(needs):
		return nil
	}
}

func TestLimitFollowsTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit Limit
		given := func(needs time.Duration, attempts int) (seconds []int) {
			for range attempts {
				ctx, cancel := limit.Attempt(t.Context(), time.Second)
				deadline, _ := ctx.Deadline()
				seconds = append(seconds, int(time.Until(deadline).Seconds()))
				_ = work(ctx, needs)
				cancel()
			}
			return seconds
		}
		for _, phase := range []struct {
			needs time.Duration
			want  []int
		}{
			{5 * time.Second, []int{1, 2, 4, 8, 8}},
			{time.Hour, []int{8, 16, 16}},
			{time.Millisecond, []int{16, 8, 4, 2, 1, 1}},
		} {
			if got := given(phase.needs, len(phase.want)); !slices.Equal(got, phase.want) {
				t.Errorf("attempts that need %s got %v seconds, not %v", phase.needs, got, phase.want)
			}
		}
	})
}

func TestOverlap(t *testing.T) {
	for name, c := range map[string]struct {
		lost        int32
		needs, want time.Duration
		err         error
	}{
		"a slow answer counts":       {needs: 2500 * time.Millisecond, want: 2500 * time.Millisecond},
		"lost tries are not awaited": {lost: 2, needs: time.Millisecond, want: 2001 * time.Millisecond},
		"the deadline ends it":       {lost: 100, want: 9500 * time.Millisecond, err: context.DeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 9500*time.Millisecond)
			defer cancel()
			var tries atomic.Int32
			began := time.Now()
			err := Overlap(ctx, time.Second, func(ctx context.Context) error {
				if tries.Add(1) <= c.lost {
					return work(ctx, time.Hour)
				}
				return work(ctx, c.needs)
			})
			if took := time.Since(began); took != c.want || !errors.Is(err, c.err) {
				t.Errorf("%s: %v after %s", name, err, took)
			}
		})
	}
}
