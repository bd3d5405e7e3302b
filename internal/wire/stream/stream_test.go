package stream

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/base/terminal"
)

// serve returns the caller's end of a connection to a handler, and a channel that closes once that has returned.
func serve(t *testing.T, handle func(context.Context, string, IO) (any, error)) (net.Conn, <-chan struct{}) {
	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer far.Close()
		_ = Serve(context.Background(), far, handle)
	}()
	t.Cleanup(func() { _ = near.Close() })
	return near, done
}

func TestRoundTrip(t *testing.T) {
	conn, _ := serve(t, func(ctx context.Context, request string, streams IO) (any, error) {
		progress.Warnf(ctx, "careful")
		_, _ = io.WriteString(streams.Stderr, request)
		_, err := io.Copy(streams.Stdout, streams.Stdin)
		return <-streams.Resize, err
	})
	input := make([]byte, 5<<20)
	_, _ = rand.Read(input)
	sizes := make(chan terminal.Size, 1)
	sizes <- terminal.Size{Rows: 24, Columns: 80}
	var stdout, stderr bytes.Buffer
	var warning string
	var result terminal.Size
	ctx := progress.WithListener(t.Context(), func(event progress.Event) { warning = event.Message })
	err := Call(ctx, conn, "hello", IO{Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr, Resize: sizes}, &result)
	if err != nil || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "hello" || warning != "careful" || result != (terminal.Size{Rows: 24, Columns: 80}) {
		t.Errorf("got %v, %d bytes, %q, %q and %v", err, stdout.Len(), &stderr, warning, result)
	}
}

func TestFailedInputIsNotItsEnd(t *testing.T) {
	conn, _ := serve(t, func(_ context.Context, _ string, streams IO) (any, error) { return io.ReadAll(streams.Stdin) })
	stdin := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("bad disk")))
	if err := Call(t.Context(), conn, "", IO{Stdin: stdin}, new(any)); err == nil || err.Error() != "bad disk" {
		t.Errorf("got %v", err)
	}
}

func TestClosingCancelsAHandlerThatIgnoresItsInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, done := serve(t, func(ctx context.Context, _ string, _ IO) (any, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		go func() {
			synctest.Wait()
			_ = conn.Close()
		}()
		if err := Call(t.Context(), conn, "", IO{Stdin: bytes.NewReader(make([]byte, 5<<20))}, new(any)); !errors.Is(err, ErrBroken) {
			t.Errorf("got %v", err)
		}
		<-done
	})
}

func TestInputIsLeftAloneUntilTheOtherSideServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		password := strings.NewReader("for sudo\n")
		go func() { _, _ = io.Copy(io.Discard, far) }()
		go func() { _ = Call(t.Context(), near, "", IO{Stdin: password}, new(any)) }()
		synctest.Wait()
		if password.Len() == 0 {
			t.Error("the input was read")
		}
		_ = near.Close()
	})
}

func TestRun(t *testing.T) {
	for _, test := range []struct {
		script, output string
		terminal       bool
		status         int
	}{
		{script: "cat; exit 3", output: "input", status: 3},
		{script: "kill -TERM $$", status: 143},
		{script: "test -t 1", status: 1},
		{script: "test -t 1", terminal: true},
	} {
		var output strings.Builder
		streams := IO{Stdin: strings.NewReader("input"), Stdout: &output}
		if test.terminal {
			streams = IO{}
		}
		command := exec.Command("sh", "-c", test.script)
		if status, err := Run(t.Context(), command, command.Start, streams, test.terminal); err != nil || status != test.status || output.String() != test.output {
			t.Errorf("%+v: got %d, %q and %v", test, status, &output, err)
		}
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	command := exec.Command("sh", "-c", "sleep 1000 & wait")
	if _, err := Run(ctx, command, command.Start, IO{}, false); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
