package gce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kube-up/kube-up/internal/base/progress"
)

var (
	// Within each tier, no resource depends on another.
	removalTiers = [][]kind{
		{forwardingRules, routes, instances},
		{addresses, disks},
		{targetPools, backendServices},
		{instanceGroups, healthChecks, httpHealthChecks},
	}
	// The rest is traced through these, so they go last.
	evidenceKinds = []kind{firewalls, instanceTemplates, subnetworks}
)

// teardown is one run of Destroy. It goes on after a failure, to remove all that it can.
type teardown struct {
	*Provider
	record  record
	network ref

	mu       sync.Mutex
	seen     bool
	problems []error
}

// Destroy implements cloud.Provider.
func (p *Provider) Destroy(ctx context.Context) (bool, error) {
	r, err := p.locate(ctx)
	if err != nil {
		return false, err
	}
	defer p.remember(nil)
	t := &teardown{Provider: p, record: r, network: parseRef(r.Network), seen: r.Key != nil}
	t.network.project = cmp.Or(t.network.project, p.spec.GCE.NetworkProject, p.project)

	var storage sync.WaitGroup
	storage.Go(func() { t.note(p.emptyBuckets(ctx, r)) })
	t.note(false, t.removeCompute(ctx))
	storage.Wait()
	if len(t.problems) == 0 && r.Key != nil {
		t.removeAll(ctx, []ref{recordRef(p.project, r.Prefix)})
	}
	if len(t.problems) > 0 {
		slices.SortFunc(t.problems, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
		return t.seen, fmt.Errorf("parts of cluster %s may be left in project %s; mend the causes and run `kube-up down` again:\n%w",
			r.Prefix, p.project, errors.Join(t.problems...))
	}
	if !t.seen {
		progress.Notef(ctx, "nothing in any zone or region of project %s belongs to a cluster with the prefix %s", p.project, r.Prefix)
	}
	return t.seen, nil
}

func (t *teardown) note(found bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = t.seen || found
	if err != nil {
		t.problems = append(t.problems, err)
	}
}

// removeAll deletes resources in parallel, and reports whether all of them are gone.
func (t *teardown) removeAll(ctx context.Context, refs []ref) bool {
	var failed sync.Once
	gone := true
	_ = each(ctx, refs, func(ctx context.Context, r ref) error {
		err := t.remove(ctx, r)
		if t.note(true, err); err != nil {
			failed.Do(func() { gone = false })
		}
		return nil
	})
	return gone
}

func (t *teardown) removeCompute(ctx context.Context) error {
	// The machines go first, so that no controller makes anything after the survey.
	roots, err := t.machineRoots(ctx, t.record.Prefix)
	if err != nil {
		return err
	}
	gone := t.removeAll(ctx, roots)

	all, err := t.survey(ctx, t.network.project, slices.Concat(slices.Concat(removalTiers...), evidenceKinds)...)
	if err != nil {
		return err
	}
	noteKeptVolumes(ctx, all[disks], t.record.Prefix)
	trace := newTracer(t.project, t.record.Prefix, all)
	for _, tier := range removalTiers {
		refs := slices.DeleteFunc(trace.owned(all, tier...), func(r ref) bool { return slices.Contains(roots, r) })
		gone = t.removeAll(ctx, refs) && gone
	}
	if !gone {
		// These cost nothing, and the next run traces the rest through them.
		if kept := trace.owned(all, evidenceKinds...); len(kept) > 0 {
			return fmt.Errorf("kept until the rest is gone: %v", kept)
		}
		return nil
	}
	for _, firewall := range all[firewalls] {
		if t.network.name == "" && firewall.mark().Prefix == t.record.Prefix {
			t.network = parseRef(firewall.Network)
		}
	}
	if t.removeAll(ctx, trace.owned(all, firewalls, instanceTemplates)) && t.removeAll(ctx, trace.owned(all, subnetworks)) {
		return t.removeShared(ctx)
	}
	return nil
}

// removeShared deletes what kube-up made of the network, unless another cluster or machine uses it.
func (t *teardown) removeShared(ctx context.Context) error {
	if t.network.name == "" || t.record.KeepNetwork || t.spec.GCE.KeepNetwork {
		return nil
	}
	all, err := t.survey(ctx, t.network.project, networks, subnetworks, routers, firewalls, instances)
	if err != nil {
		return err
	}
	inUse := map[ref]string{}
	for _, vm := range all[instances] {
		for _, nic := range vm.NetworkInterfaces {
			inUse[parseRef(nic.Network)], inUse[parseRef(nic.Subnetwork)] = vm.Name, vm.Name
		}
	}
	var strays []ref
	for _, firewall := range all[firewalls] {
		switch m := firewall.mark(); {
		case parseRef(firewall.Network) != t.network:
		case m.Prefix != "":
			progress.Notef(ctx, "network %s stays: cluster %s uses it", t.network.name, m.Prefix)
			return nil
		case !m.Shared && strings.HasPrefix(firewall.Name, t.record.Prefix+"-"):
			strays = append(strays, firewall.ref())
		}
	}
	shared := func(kinds ...kind) (refs []ref) {
		for _, k := range kinds {
			for _, o := range all[k] {
				switch {
				case !o.mark().Shared || parseRef(cmp.Or(o.Network, o.SelfLink)) != t.network:
				case inUse[o.ref()] != "":
					progress.Notef(ctx, "%s stays: instance %s uses it", o.ref(), inUse[o.ref()])
				default:
					refs = append(refs, o.ref())
				}
			}
		}
		return refs
	}
	network := shared(networks)
	if len(network) == 0 {
		// A rule with the prefix but not the tags is the cluster's for sure only if the whole network is.
		strays = nil
	}
	if t.removeAll(ctx, append(shared(firewalls, routers), strays...)) && t.removeAll(ctx, shared(subnetworks)) {
		t.removeAll(ctx, network)
	}
	return nil
}
