// Package stream runs one call over one connection: a request, then standard streams and progress, then a result.
// It joins the driver to an agent's exec, and a user's process to its privileged half.
package stream

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/kube-up/kube-up/internal/base/terminal"
)

// IO holds a call's standard streams. Any may be nil.
type IO struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resize carries the terminal's size whenever it changes.
	Resize <-chan terminal.Size
}

type channel byte

const (
	requestChannel channel = iota
	stdinChannel
	stdinEndChannel
	resizeChannel
	stdoutChannel
	stderrChannel
	eventChannel
	resultChannel
	errorChannel
	// creditChannel lets the caller send as many more frames of standard input as the frame has bytes.
	creditChannel
)

const (
	headerSize = 5
	maxFrame   = 256 << 20
	// stdinWindow is how many frames of standard input may wait for their reader.
	stdinWindow = 64
)

type frames struct {
	conn    io.ReadWriter
	writing sync.Mutex
}

func (f *frames) write(ch channel, data []byte) error {
	frame := make([]byte, headerSize, headerSize+len(data))
	frame[0] = byte(ch)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(data)))
	f.writing.Lock()
	defer f.writing.Unlock()
	_, err := f.conn.Write(append(frame, data...))
	return err
}

func (f *frames) writeJSON(ch channel, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return f.write(ch, data)
}

func (f *frames) read() (channel, []byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(f.conn, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxFrame {
		return 0, nil, fmt.Errorf("the other side sent a frame of %d bytes", size)
	}
	data := make([]byte, size)
	_, err := io.ReadFull(f.conn, data)
	return channel(header[0]), data, err
}

type channelWriter struct {
	frames  *frames
	channel channel
}

func (w channelWriter) Write(data []byte) (int, error) {
	if err := w.frames.write(w.channel, data); err != nil {
		return 0, err
	}
	return len(data), nil
}
