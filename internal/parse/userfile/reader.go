// Package userfile reads the files that users name. They may be pipes, which give their content once and may never
// give it, and they may have been saved by any editor.
package userfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"
)

const maxSize = 4 << 20

// Reader reads each settings file once, and gives the same answer however often it is asked.
type Reader struct {
	ctx     context.Context
	stdin   io.Reader
	timeout time.Duration

	mutex sync.Mutex
	read  map[string]result
}

type result struct {
	data []byte
	err  error
}

// NewReader returns a Reader that waits for a pipe until the context ends, or for the timeout unless that is zero.
func NewReader(ctx context.Context, stdin io.Reader, timeout time.Duration) *Reader {
	return &Reader{ctx: ctx, stdin: stdin, timeout: timeout, read: map[string]result{}}
}

// ReadFile returns a file's content. Errors do not repeat the path.
func (r *Reader) ReadFile(path string) ([]byte, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	file, known := r.read[path]
	if !known {
		file.data, file.err = r.readFirst(path)
		r.read[path] = file
	}
	return file.data, file.err
}

// UsedUp reports whether a path is a stream that has been read, under whatever name.
func (r *Reader) UsedUp(path string) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.usedUp(path)
}

func (r *Reader) usedUp(path string) bool {
	for earlier := range r.read {
		if SameStream(earlier, path) {
			return true
		}
	}
	return false
}

func (r *Reader) readFirst(path string) ([]byte, error) {
	if r.usedUp(path) {
		return nil, errors.New("can be read only once, and other settings came from it; put one of them in a file")
	}
	ctx, stream := r.ctx, IsStream(path)
	if stream && r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.timeout,
			fmt.Errorf("timed out after %s waiting for its writer; write the settings to it and close it", r.timeout))
		defer cancel()
	}
	file := Open(ctx, path, r.stdin)
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case len(data) > maxSize:
		return nil, fmt.Errorf("is larger than %d MiB, the limit for a settings file", maxSize>>20)
	case len(data) == 0 && stream:
		// Going on would act on the default cluster.
		return nil, errors.New("gave nothing; check the command that writes to it, and that nothing else has read it")
	}
	return data, nil
}
