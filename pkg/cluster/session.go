package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/gce"
	"github.com/kube-up/kube-up/internal/cloud/local"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

// session is one operation's hold on a cluster.
type session struct {
	target
	began    time.Time
	unlock   func()
	provider cloud.Provider
	// local is the provider again, if it is the local one.
	local *local.Provider
	// state is nil if there is none; unreadable then says whether that is because it is damaged.
	state      *state.State
	unreadable error
	// kept is the state as the provider last stored it.
	kept []byte

	machines []cloud.Machine
	health   *health.Cluster

	mu     sync.Mutex
	agents map[string]*agentapi.Client
	keys   map[string]string
}

func open(ctx context.Context, t target, needs access) (s *session, err error) {
	s = &session{target: t, began: time.Now(), unlock: func() {}, agents: map[string]*agentapi.Client{}, keys: map[string]string{}}
	if needs.locks() {
		lockCtx, cancel := s.limit(ctx)
		defer cancel()
		if s.unlock, err = t.dir().Lock(lockCtx); err != nil {
			return nil, err
		}
	}
	if err := s.load(ctx, needs); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) load(ctx context.Context, needs access) (err error) {
	if s.state, err = s.dir().Load(); err == nil {
		s.useStored(s.state.Spec)
	} else if !isAbsent(err) {
		s.unreadable = err
	}
	if _, newer := errors.AsType[*state.NewerError](err); newer {
		return err
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	switch {
	case !needs.needsCluster():
		return nil
	case s.dir().Discarded():
		return &state.NotFoundError{Message: fmt.Sprintf("cluster %s is half removed: finish with kube-up down, or start afresh with kube-up up", s.Spec.Name)}
	case s.unreadable != nil:
		return s.unreadable
	case s.state == nil:
		return s.notFound()
	case s.local != nil:
		return s.local.Resume(ctx)
	}
	return nil
}

func newLocal(dir state.Dir) *local.Provider {
	options := local.Options{Dir: dir.ProviderDir()}
	if text := os.Getenv("KUBE_UP_ISOLATED"); text != "" {
		options.Isolated = new(text != "0" && text != "false")
	}
	return local.New(options)
}

// connect makes the provider, and prefers its copy of the state, which another computer may have changed.
func (s *session) connect(ctx context.Context) (err error) {
	if s.isLocal() {
		s.local = newLocal(s.dir())
		s.provider = s.local
		return s.local.CheckFormat()
	}
	if s.Spec, err = withProject(ctx, s.Spec, s.UseGcloud); err != nil {
		return err
	}
	provider, err := gce.New(ctx, s.Spec, gce.WithGcloud(s.UseGcloud))
	if err != nil {
		return err
	}
	s.provider = provider
	if s.kept, err = provider.LoadState(ctx); isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	kept, err := state.Decode(s.kept, "the state of cluster "+s.Spec.Name+" in its bucket")
	if _, newer := errors.AsType[*state.NewerError](err); newer {
		return err
	}
	if err == nil || s.state == nil {
		s.state, s.unreadable = kept, err
	}
	return nil
}

func withProject(ctx context.Context, spec config.Spec, useGcloud bool) (_ config.Spec, err error) {
	if spec.Provider == config.ProviderGCE && spec.GCE.Project == "" {
		if spec.GCE.Project, err = gce.DefaultProject(ctx, useGcloud); err != nil {
			return spec, config.Problems{{Setting: "gce.project", Message: err.Error()}}
		}
	}
	return spec, nil
}

func (s *session) close() {
	s.forgetAgents()
	s.unlock()
}

// limit applies the timeout, which runs from the operation's start.
func (s *session) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithDeadlineCause(ctx, s.began.Add(s.Timeout), fmt.Errorf("timed out after %s (--timeout allows more)", s.Timeout))
}

// save stores the state, with a new generation if it tells the machines something new.
func (s *session) save(ctx context.Context) error {
	if fingerprint := s.fingerprint(); fingerprint != s.state.Fingerprint {
		s.state.Fingerprint = fingerprint
		s.state.Generation++
	}
	data, err := s.state.Encode()
	if err != nil {
		return err
	}
	if err := s.dir().Save(data); err != nil {
		return err
	}
	if keeper, ok := s.provider.(cloud.StateKeeper); ok && !bytes.Equal(data, s.kept) {
		if err := keeper.SaveState(ctx, data); err != nil {
			return err
		}
		s.kept = data
	}
	return nil
}

func (s *session) refreshMachines(ctx context.Context) error {
	machines, err := s.provider.Machines(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machines = machines
	if s.health != nil {
		s.health.Machines = machines
	}
	return nil
}

func isMaster(machine cloud.Machine) bool { return machine.Pool == config.MasterPool }

func isRunning(machine cloud.Machine) bool { return machine.State == cloud.Running }

func (s *session) masters() []cloud.Machine { return filter(s.machines, isMaster) }

func (s *session) workers() []cloud.Machine {
	return filter(s.machines, func(machine cloud.Machine) bool { return !isMaster(machine) })
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func names(machines []cloud.Machine) (list []string) {
	for _, machine := range machines {
		list = append(list, machine.Name)
	}
	return list
}

// step is one named part of an operation.
type step struct {
	name string
	run  func(context.Context) error
}

// run takes steps in order, within the timeout. A step with no name is too slight to show.
func (s *session) run(ctx context.Context, steps ...step) error {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	for _, step := range steps {
		run := func(ctx context.Context) error {
			err := step.run(ctx)
			if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
				return fmt.Errorf("%w: %w", cause, err)
			}
			return err
		}
		var err error
		if step.name == "" {
			err = run(ctx)
		} else {
			err = progress.Step(ctx, step.name, run)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
