//go:build linux

package agent

import (
	"context"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

// pipes is a listener within the test's own clock.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

func TestOnlyManyWorkersNeedTurns(t *testing.T) {
	for _, test := range []struct {
		workers     int
		equal, want bool
	}{{2 * turnsPerCPU, false, false}, {2*turnsPerCPU + 1, false, true}, {2*turnsPerCPU + 1, true, false}} {
		spec := config.Default()
		spec.Nodes.Count, spec.Local.EqualShares = test.workers, test.equal
		if got := newTurns(2).neededBy(spec); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestWorkersStartInTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, turns := make(pipes), newTurns(1)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { reply(w, r, turns.handle) })}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		master := agentapi.NewOver(&http.Transport{DialTLSContext: listener.dial})
		started := make(chan context.CancelFunc, 2*turnsPerCPU)
		for range turnsPerCPU + 3 {
			ctx, end := context.WithCancel(t.Context())
			defer end()
			go func() {
				if master.TakeTurn(ctx) == nil {
					started <- end
				}
			}()
		}
		expect := func(when string, want int) {
			t.Helper()
			if synctest.Wait(); len(started) != want {
				t.Errorf("%s, %d workers have had a turn, want %d", when, len(started), want)
			}
		}
		expect("at first", turnsPerCPU)
		(<-started)()
		expect("when one has given its turn to the next", turnsPerCPU)
		time.Sleep(longestTurn)
		expect("when the others never end theirs", turnsPerCPU+2)
	})
}
