//go:build linux

package agent

import (
	"context"
	"sync"
)

// latch holds a value that readers wait for until it is first set.
type latch[T any] struct {
	mu    sync.Mutex
	value T
	once  sync.Once
	isSet chan struct{}
}

func newLatch[T any]() *latch[T] { return &latch[T]{isSet: make(chan struct{})} }

func (l *latch[T]) set(value T) {
	l.mu.Lock()
	l.value = value
	l.mu.Unlock()
	l.once.Do(func() { close(l.isSet) })
}

func (l *latch[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-ctx.Done():
		return value, ctx.Err()
	case <-l.isSet:
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.value, nil
	}
}
