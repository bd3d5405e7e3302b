package pace

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func TestHandshakeGivesUpOnASilentServer(t *testing.T) {
	near, far := net.Pipe()
	_, err := Handshake(With(t.Context(), 2), near, &tls.Config{ServerName: "silent"}, time.Millisecond)
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	if _, err := far.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the connection is still open: %v", err)
	}
}
