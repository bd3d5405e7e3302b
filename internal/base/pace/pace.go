// Package pace makes the limits on single attempts follow --timeout. A user who allows six times the default for an
// operation has a slow host, on which each call and probe needs six times as long too.
package pace

import (
	"context"
	"sync/atomic"
	"time"
)

// slowest keeps a timeout that means "forever" from overflowing a duration, or hanging on a dead machine.
const slowest = 60

type key struct{}

// Of returns the factor for a timeout: how many whole times it holds the default one.
func Of(timeout, standard time.Duration) int { return int(min(max(timeout/standard, 1), slowest)) }

// With returns a context whose limits are longer by a factor.
func With(ctx context.Context, factor int) context.Context {
	ctx = context.WithValue(ctx, key{}, new(atomic.Int32))
	Set(ctx, factor)
	return ctx
}

// Set changes the factor of the nearest With, for all that derives from it.
func Set(ctx context.Context, factor int) {
	if current, ok := ctx.Value(key{}).(*atomic.Int32); ok {
		current.Store(int32(min(max(factor, 1), slowest)))
	}
}

// Factor is at least 1.
func Factor(ctx context.Context) int {
	if current, ok := ctx.Value(key{}).(*atomic.Int32); ok {
		return int(current.Load())
	}
	return 1
}

// Scale returns what a duration that suits an ordinary host becomes.
func Scale(ctx context.Context, duration time.Duration) time.Duration {
	return duration * time.Duration(Factor(ctx))
}

// Limit is context.WithTimeout for the scaled duration.
func Limit(ctx context.Context, duration time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, Scale(ctx, duration))
}
