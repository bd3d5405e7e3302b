package pace

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"
)

// Handshake starts TLS as the client of conn within the scaled limit, which an http.Transport can only have fixed.
// It closes conn if that fails.
func Handshake(ctx context.Context, conn net.Conn, config *tls.Config, limit time.Duration) (net.Conn, error) {
	ctx, cancel := Limit(ctx, limit)
	defer cancel()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return secure, nil
}
