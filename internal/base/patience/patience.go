// Package patience serves attempts that must be short on an ordinary host, and must still succeed on a slow one.
// Everything else is bounded by its operation's deadline, or by a generous constant.
package patience

import (
	"context"
	"sync/atomic"
	"time"
)

const maxDoublings = 4

// Limit doubles each time an attempt runs out of it, up to sixteen times, and shrinks again after quick attempts.
// Its zero value is ready for use.
type Limit struct{ doublings atomic.Int32 }

// Attempt is context.WithTimeout for the shortest limit, or as much more as earlier attempts call for.
func (l *Limit) Attempt(ctx context.Context, shortest time.Duration) (context.Context, context.CancelFunc) {
	doublings, began := l.doublings.Load(), time.Now()
	limit := shortest << doublings
	attempt, cancel := context.WithTimeout(ctx, limit)
	return attempt, func() {
		cancel()
		if took := time.Since(began); took >= limit {
			l.doublings.CompareAndSwap(doublings, min(doublings+1, maxDoublings))
		} else if took < limit/4 && ctx.Err() == nil {
			l.doublings.CompareAndSwap(doublings, max(doublings-1, 0))
		}
	}
}

// Overlap starts try anew at each interval while the earlier tries go on, and returns the first result. So a lost
// packet costs one interval, and a slow answer still counts. try must return when its context ends.
func Overlap(ctx context.Context, interval time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	first := make(chan error, 1)
	for {
		go func() {
			select {
			case first <- try(ctx):
			default:
			}
		}()
		select {
		case err := <-first:
			return err
		case <-time.After(interval):
		}
	}
}
