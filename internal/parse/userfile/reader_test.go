package userfile

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func namedPipe(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestEachFileIsReadOnce(t *testing.T) {
	pipe, plain, link := namedPipe(t), filepath.Join(t.TempDir(), "plain"), filepath.Join(t.TempDir(), "link")
	must(t, os.WriteFile(plain, []byte("text"), 0o600))
	must(t, os.Symlink(pipe, link))
	go func() { _ = os.WriteFile(pipe, []byte("text"), 0) }()
	reader := NewReader(t.Context(), strings.NewReader("text"), time.Minute)
	for range 2 {
		for _, path := range []string{pipe, "-", plain} {
			if data, err := reader.ReadFile(path); string(data) != "text" || err != nil {
				t.Errorf("%s: got %q, %v", path, data, err)
			}
		}
		must(t, os.WriteFile(plain, []byte("edited meanwhile"), 0o600))
	}
	for _, otherName := range []string{link, "/dev/stdin"} {
		if _, err := reader.ReadFile(otherName); err == nil || !strings.Contains(err.Error(), "only once") {
			t.Errorf("%s: got %v", otherName, err)
		}
	}
}

func TestWaitingEnds(t *testing.T) {
	silent, _ := io.Pipe()
	defer silent.Close()
	for _, path := range []string{namedPipe(t), "-"} {
		if _, err := NewReader(t.Context(), silent, time.Millisecond).ReadFile(path); err == nil || !strings.Contains(err.Error(), "timed out") {
			t.Errorf("%s: got %v", path, err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if _, err := NewReader(ctx, silent, 0).ReadFile(path); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestIsStream(t *testing.T) {
	for path, want := range map[string]bool{
		namedPipe(t): true, "-": true, "/dev/stdin": true, "/dev/fd/63": true, "/dev/zero": true,
		"./-": false, os.DevNull: false, t.TempDir(): false, "reader.go": false, "absent": false,
	} {
		if got := IsStream(path); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
