// Package fake is a provider in memory, with the agents and the Kubernetes API of its clusters. The engine's logic is
// tested on it in milliseconds and without root.
//
// All happens at once: when a call returns, the machines have done what it led to. A test slows a command down, or
// kills it, through WithHook.
package fake

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

// DefaultProject is where a remote cluster goes unless a project is named.
const DefaultProject = "default-project"

// World holds clusters and snapshots. Its zero value is empty and ready.
type World struct {
	// mu guards all of the world, its clusters too.
	mu sync.Mutex
	// clusters and snapshots are found by their folder, or by PROJECT/PREFIX.
	clusters, snapshots map[string]*Cluster
	lastID              int
	offences            []string

	// Crashes, if set, names the component that keeps exiting under a machine's config, or returns "".
	Crashes func(*Machine) string
}

// StandIn returns a real provider's descriptor with this world's machines behind it, and its state in home.
func (w *World) StandIn(kind cloud.Descriptor, home string) cloud.Descriptor {
	kind.Home, kind.NeedsRoot = home, false
	if kind.Remote == nil {
		kind.Prototype = (*hostProvider)(nil)
		kind.Open = func(_ context.Context, access cloud.Access) (cloud.Provider, error) {
			return &hostProvider{provider{world: w, key: access.Dir}}, nil
		}
		return kind
	}
	remote := *kind.Remote
	remote.DefaultProject = func(context.Context, bool) (string, error) { return DefaultProject, nil }
	kind.Remote, kind.Prototype = &remote, (*remoteProvider)(nil)
	kind.Open = func(_ context.Context, access cloud.Access) (cloud.Provider, error) {
		if access.Spec.Prefix == "" {
			access.Spec.Prefix = access.Spec.Name
		}
		return &remoteProvider{provider{world: w, key: remote.Project(access.Spec) + "/" + access.Spec.Prefix}}, nil
	}
	return kind
}

// Look gives a test the clusters to read or change. What follows from a change has happened when it returns.
func (w *World) Look(look func([]*Cluster)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var clusters []*Cluster
	for _, key := range slices.Sorted(maps.Keys(w.clusters)) {
		clusters = append(clusters, w.clusters[key])
	}
	look(clusters)
	for _, c := range clusters {
		c.settle()
	}
}

// Offences lists what a driver did that would have harmed a real cluster, though nothing would have refused it.
func (w *World) Offences() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.offences)
}

func (w *World) offend(format string, args ...any) {
	w.offences = append(w.offences, fmt.Sprintf(format, args...))
}

type hookKey struct{}

// WithHook has hook called before and after each call that is made under the context, with the call's name. It may
// sleep. If it ends the context, the call fails: before it, with no effect; after it, with its answer lost.
func WithHook(ctx context.Context, hook func(call string)) context.Context {
	return context.WithValue(ctx, hookKey{}, hook)
}

// call does one call's work under the lock, between the hook's two turns.
func (w *World) call(ctx context.Context, name string, work func() error) error {
	turn := func() error {
		if hook, ok := ctx.Value(hookKey{}).(func(string)); ok {
			hook(name)
		}
		return context.Cause(ctx)
	}
	if err := turn(); err != nil {
		return err
	}
	w.mu.Lock()
	err := work()
	w.mu.Unlock()
	if lost := turn(); lost != nil {
		return lost
	}
	return err
}

func put[V any](into *map[string]V, key string, value V) {
	if *into == nil {
		*into = map[string]V{}
	}
	(*into)[key] = value
}

func isMaster(m *Machine) bool { return m.Pool == config.MasterPool }
