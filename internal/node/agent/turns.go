//go:build linux

package agent

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

// A kubelet polls ten times a second until its Node is Ready. Dozens that share a host spend most of its processors
// on that, and so keep each other from becoming Ready. Local workers therefore start their kubelets in turns, which
// a master hands out. A turn is an open request, so a worker that dies holds none.

const (
	turnsPerCPU = 5
	// longestTurn lets the others start while some worker cannot become Ready.
	longestTurn      = 15 * time.Second
	turnPollInterval = 200 * time.Millisecond
)

// turns has one element for each worker that is starting.
type turns chan struct{}

func newTurns(cpus int) turns { return make(turns, turnsPerCPU*cpus) }

func (t turns) neededBy(spec config.Spec) bool {
	return spec.Workers() > cap(t) && !spec.Local.EqualShares
}

// handle answers once the caller has a turn, which lasts until it hangs up.
func (t turns) handle(w http.ResponseWriter, r *http.Request) (any, error) {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	err := http.NewResponseController(w).Flush()
	sleep(r.Context(), longestTurn)
	return streamed{}, err
}

// awaitTurn never fails: a worker must come up even if no master does.
func (r *round) awaitTurn(ctx context.Context) error {
	if !r.machine.Namespaced || r.kubelet.running() || !r.turns.neededBy(r.config.Spec) {
		return nil
	}
	turn, end := context.WithTimeout(context.WithoutCancel(ctx), time.Duration(r.config.Spec.Workers()/cap(r.turns)+1)*longestTurn)
	defer context.AfterFunc(ctx, end)()
	err := r.askMasters(turn, r.store.get().Secrets.Certificates[agentAPICertificate], func(ctx context.Context, master *agentapi.Client) error {
		return master.TakeTurn(ctx)
	})
	if err != nil {
		end()
		log.Printf("starting out of turn: %v", err)
		return ctx.Err()
	}
	go func() {
		defer end()
		for turn.Err() == nil && !r.hasStarted(turn) {
			sleep(turn, turnPollInterval)
		}
	}()
	return nil
}

// hasStarted reports whether the worker has its pod range and its Services, as far as kube-up gives them.
func (r *round) hasStarted(ctx context.Context) bool {
	return (r.network().IsUsers() || hasCNIConfig()) && (r.config.Spec.KubeProxy.RunAs == config.RunAsNone || probeKubeProxy(ctx) == nil)
}
