package userfile

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// IsStdin reports whether a path is a name of standard input.
func IsStdin(path string) bool {
	return path == "-" || slices.Contains([]string{"/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}, filepath.Clean(path))
}

// IsStream reports whether a path cannot be counted on to give its content twice: it is a pipe or a device, or one
// of this process's descriptors.
func IsStream(path string) bool {
	if dir := filepath.Dir(path); IsStdin(path) || dir == "/dev/fd" || dir == "/proc/self/fd" {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir() && path != os.DevNull
}

// SameStream reports whether reading one path would use up the other.
func SameStream(a, b string) bool {
	if IsStdin(a) && IsStdin(b) {
		return true
	}
	first, second := pipeAt(a), pipeAt(b)
	return first != nil && second != nil && os.SameFile(first, second)
}

func pipeAt(path string) fs.FileInfo {
	if IsStdin(path) {
		path = "/dev/stdin"
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return info
	}
	return nil
}

// Open returns the content of a file, or of stdin if the path names that. It does not wait for a pipe's writer, and
// reading fails with the context's cause once that ends. A failure to open shows on reading too.
func Open(ctx context.Context, path string, stdin io.Reader) io.ReadCloser {
	content, feed := io.Pipe()
	stop := context.AfterFunc(ctx, func() { _ = feed.CloseWithError(context.Cause(ctx)) })
	// Nothing portable interrupts the opening of a pipe or a read of standard input, so this may be left waiting.
	go func() {
		defer stop()
		_ = feed.CloseWithError(copyFile(feed, path, stdin))
	}()
	return content
}

func copyFile(to io.Writer, path string, stdin io.Reader) error {
	from := stdin
	if !IsStdin(path) {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		from = file
	}
	_, err := io.Copy(to, from)
	return err
}
