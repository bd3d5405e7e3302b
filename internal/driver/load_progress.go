package driver

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// byteMeter reports what several goroutines have written to it.
type byteMeter struct {
	done, total atomic.Int64
	report      func(done, total int64)
}

// newByteMeter takes a total of 0 for unknown.
func newByteMeter(ctx context.Context, total int64) *byteMeter {
	m := &byteMeter{report: func(done, total int64) { progress.Advance(ctx, done, total) }}
	m.total.Store(total)
	return m
}

func (m *byteMeter) Write(p []byte) (int, error) {
	m.report(m.done.Add(int64(len(p))), m.total.Load())
	return len(p), nil
}

// expect adds some blobs to the total, and returns a source that counts what is read of them.
func (m *byteMeter) expect(blobs []agentapi.Blob, open agentapi.BlobSource) agentapi.BlobSource {
	for _, blob := range blobs {
		m.total.Add(blob.Size)
	}
	return func(blob agentapi.Blob) (io.ReadCloser, error) {
		content, err := open(blob)
		return struct {
			io.Reader
			io.Closer
		}{io.TeeReader(content, m), content}, err
	}
}
