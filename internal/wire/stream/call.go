package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/base/terminal"
)

// ErrBroken means that the connection ended before the result came.
var ErrBroken = errors.New("the connection ended early")

// Call sends a request and serves its streams until the result comes. Closing the connection cancels the call.
func Call(ctx context.Context, conn io.ReadWriter, request any, streams IO, result any) error {
	f := &frames{conn: conn}
	if err := f.writeJSON(requestChannel, request); err != nil {
		return fmt.Errorf("%w: %w", ErrBroken, err)
	}
	done := make(chan struct{})
	defer close(done)
	credit := make(chan struct{}, stdinWindow)
	defer close(credit)
	go f.sendStdin(streams.Stdin, credit)
	go f.sendSizes(streams.Resize, done)
	for {
		ch, data, err := f.read()
		if err != nil {
			return fmt.Errorf("%w: %w", ErrBroken, err)
		}
		switch ch {
		case stdoutChannel:
			err = writeTo(streams.Stdout, data)
		case stderrChannel:
			err = writeTo(streams.Stderr, data)
		case eventChannel:
			var event progress.Event
			if err = json.Unmarshal(data, &event); err == nil {
				progress.Emit(ctx, event)
			}
		case creditChannel:
			for range min(len(data), cap(credit)-len(credit)) {
				credit <- struct{}{}
			}
		case resultChannel:
			return json.Unmarshal(data, result)
		case errorChannel:
			return errors.New(string(data))
		}
		if err != nil {
			return err
		}
	}
}

func writeTo(w io.Writer, data []byte) error {
	if w == nil {
		return nil
	}
	_, err := w.Write(data)
	return err
}

// sendStdin reads only what the other side has room for. So that side never stops reading the connection, and sees
// it close; and a password that sudo asks for beforehand is not taken for input.
func (f *frames) sendStdin(stdin io.Reader, credit <-chan struct{}) {
	if stdin == nil {
		_ = f.write(stdinEndChannel, nil)
		return
	}
	buffer := make([]byte, 32<<10)
	for range credit {
		n, err := stdin.Read(buffer)
		switch {
		case f.write(stdinChannel, buffer[:n]) != nil:
			return
		case errors.Is(err, io.EOF):
			_ = f.write(stdinEndChannel, nil)
			return
		case err != nil:
			_ = f.write(stdinEndChannel, []byte(err.Error()))
			return
		}
	}
}

func (f *frames) sendSizes(sizes <-chan terminal.Size, done <-chan struct{}) {
	for {
		select {
		case size := <-sizes:
			_ = f.writeJSON(resizeChannel, size)
		case <-done:
			return
		}
	}
}

// Serve answers one Call. The handler's context ends when the connection does.
func Serve[Request any](ctx context.Context, conn io.ReadWriter, handle func(context.Context, Request, IO) (any, error)) error {
	f := &frames{conn: conn}
	_, data, err := f.read()
	if err != nil {
		return err
	}
	var request Request
	if err := json.Unmarshal(data, &request); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stdin, feed := io.Pipe()
	defer stdin.Close()
	sizes := make(chan terminal.Size, 1)
	queue := make(chan input, stdinWindow+1)
	go f.feedStdin(feed, queue)
	go func() {
		f.receive(queue, sizes)
		close(queue)
		// A reader of standard input must not take a lost caller for its end.
		_ = feed.CloseWithError(ErrBroken)
		cancel()
	}()
	ctx = progress.WithListener(ctx, func(event progress.Event) { _ = f.writeJSON(eventChannel, event) })
	result, err := handle(ctx, request, IO{
		Stdin: stdin, Stdout: channelWriter{f, stdoutChannel}, Stderr: channelWriter{f, stderrChannel}, Resize: sizes,
	})
	if err != nil {
		return f.write(errorChannel, []byte(err.Error()))
	}
	return f.writeJSON(resultChannel, result)
}

// input is a piece of standard input, or its end with the text of any error.
type input struct {
	data []byte
	end  bool
}

func (f *frames) feedStdin(stdin *io.PipeWriter, queue <-chan input) {
	_ = f.write(creditChannel, make([]byte, stdinWindow))
	for piece := range queue {
		switch {
		case piece.end && len(piece.data) > 0:
			_ = stdin.CloseWithError(errors.New(string(piece.data)))
		case piece.end:
			_ = stdin.Close()
		default:
			if len(piece.data) > 0 {
				_, _ = stdin.Write(piece.data)
			}
			_ = f.write(creditChannel, []byte{0})
		}
	}
}

func (f *frames) receive(queue chan<- input, sizes chan terminal.Size) {
	for {
		ch, data, err := f.read()
		if err != nil {
			return
		}
		switch ch {
		case stdinChannel, stdinEndChannel:
			queue <- input{data, ch == stdinEndChannel}
		case resizeChannel:
			var size terminal.Size
			if json.Unmarshal(data, &size) == nil {
				select {
				case <-sizes:
				default:
				}
				sizes <- size
			}
		}
	}
}
