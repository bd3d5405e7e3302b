package pace

import (
	"context"
	"math"
	"testing"
	"time"
)

func TestLimitsFollowTheTimeout(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{
		time.Second:      time.Second,
		9 * time.Minute:  time.Second,
		30 * time.Minute: 6 * time.Second,
		math.MaxInt64:    time.Minute,
	} {
		if got := Scale(With(t.Context(), Of(timeout, 5*time.Minute)), time.Second); got != want {
			t.Errorf("with a timeout of %s, a second becomes %s, not %s", timeout, got, want)
		}
	}
}

func TestSetReachesRunningWork(t *testing.T) {
	root := With(t.Context(), 1)
	work := context.WithoutCancel(root)
	Set(root, 4)
	Set(t.Context(), 9)
	if paced, plain := Factor(work), Factor(t.Context()); paced != 4 || plain != 1 {
		t.Errorf("the factors are %d and %d, not 4 and 1", paced, plain)
	}
}
