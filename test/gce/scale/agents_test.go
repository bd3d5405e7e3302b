//go:build extended && linux

package scale

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

// agents answers for the agents of all machines, over the real protocol: TLS to the master, and TLS within a tunnel to
// each worker. They share one key.
type agents struct {
	key string
	// tunnels is the listener of the workers.
	tunnels chan net.Conn
	// master is what the master was last told.
	master            atomic.Pointer[agentapi.Apply]
	configuredWorkers atomic.Int64
}

func startAgents(t *testing.T) *agents {
	pair, err := pki.SelfSigned(pki.Identity{CommonName: "agent", Server: true}, time.Now())
	must(t, err)
	identity, err := pair.TLS()
	must(t, err)
	a := &agents{key: agentapi.KeyHash(identity.Leaf), tunnels: make(chan net.Conn)}
	secure := &tls.Config{Certificates: []tls.Certificate{identity}, ClientAuth: tls.RequireAnyClientCert}
	serve(t, tls.NewListener(listen(t, fmt.Sprint(":", nodeconfig.AgentPort)), secure), a)
	serve(t, tls.NewListener(a, secure), a)
	return a
}

func (a *agents) Accept() (net.Conn, error) {
	if conn, open := <-a.tunnels; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (a *agents) Close() error { close(a.tunnels); return nil }

func (*agents) Addr() net.Addr { return &net.TCPAddr{} }

func (*agents) Console(uint64) ([]byte, error) { return nil, nil }

func (a *agents) Attributes(uint64) map[string]string {
	return map[string]string{nodeconfig.AgentKeyAttribute: a.key}
}

func (a *agents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var reply any
	switch r.URL.Path {
	case agentapi.PathTunnel:
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: kube-up\r\n\r\n")
			a.tunnels <- conn
		}
		return
	case agentapi.PathApply:
		apply := new(agentapi.Apply)
		if err := json.NewDecoder(r.Body).Decode(apply); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if apply.Config.IsMaster() {
			a.master.Store(apply)
		} else {
			a.configuredWorkers.Add(1)
		}
	case agentapi.PathStatus:
		status := agentapi.Status{Level: nodeconfig.Level, AwaitsKeys: true}
		if master := a.master.Load(); master != nil {
			status.Applied, status.AwaitsKeys = master.Config.Generation, false
		}
		reply = status
	case agentapi.PathProbe:
	default:
		http.NotFound(w, r)
		return
	}
	_ = json.NewEncoder(w).Encode(reply)
}
