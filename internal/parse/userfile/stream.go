package userfile

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Name is what messages call a file.
func Name(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// isStdin reports whether a path is a name of standard input.
func isStdin(path string) bool {
	return path == "-" || slices.Contains([]string{"/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}, filepath.Clean(path))
}

// IsStream reports whether a path cannot be counted on to give its content twice: it is a pipe or a device, or one
// of this process's descriptors.
func IsStream(path string) bool {
	if dir := filepath.Dir(path); isStdin(path) || dir == "/dev/fd" || dir == "/proc/self/fd" {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir() && path != os.DevNull
}

// SameStream reports whether reading one path would use up the other.
func SameStream(a, b string) bool {
	if isStdin(a) && isStdin(b) {
		return true
	}
	first, second := pipeAt(a), pipeAt(b)
	return first != nil && second != nil && os.SameFile(first, second)
}

func pipeAt(path string) fs.FileInfo {
	if isStdin(path) {
		path = "/dev/stdin"
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return info
	}
	return nil
}

// Open returns the content of a file, or of stdin if the path names that, as Interruptible does. It does not wait
// for a pipe's writer, so a failure to open shows on reading.
func Open(ctx context.Context, path string, stdin io.Reader) io.ReadCloser {
	if isStdin(path) {
		return Interruptible(ctx, stdin)
	}
	return fed(ctx, func(feed io.Writer) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return Copy(feed, file)
	})
}

// Interruptible returns a reader of r that fails with the context's cause once that ends, even while r blocks.
func Interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	return fed(ctx, func(feed io.Writer) error { return Copy(feed, r) })
}

// Copy is io.Copy for a pipe, where each piece costs a switch of goroutines, and so it takes large ones.
func Copy(w io.Writer, r io.Reader) error {
	// A file's own WriteTo would take small ones.
	_, err := io.CopyBuffer(w, struct{ io.Reader }{r}, make([]byte, 1<<18))
	return err
}

// fed may leave write waiting: nothing portable interrupts the opening of a pipe, or a read of standard input.
func fed(ctx context.Context, write func(io.Writer) error) io.ReadCloser {
	content, feed := io.Pipe()
	stop := context.AfterFunc(ctx, func() { _ = feed.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		_ = feed.CloseWithError(write(feed))
	}()
	return content
}
