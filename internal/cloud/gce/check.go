package gce

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

// usualRouteQuota is how many routes a network may have until its owner asks for more.
const usualRouteQuota = 200

// Check implements cloud.Provider.
func (p *Provider) Check(ctx context.Context, plan cloud.Plan) error {
	l, err := p.layout(ctx, plan)
	if err != nil {
		return err
	}
	if err := errors.Join(l.validate(), checkPrograms(l)); err != nil {
		return err
	}
	l.warn(ctx)

	checks := []func() error{func() error { return p.checkNeighbours(ctx, l) }}
	for _, pool := range l.spec.AllPools() {
		checks = append(checks, func() error { return p.checkMachineType(ctx, l, pool) }, func() error { return p.checkImage(ctx, l, pool) })
	}
	problems := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { problems[i] = check() })
	}
	running.Wait()
	return errors.Join(problems...)
}

func (l *layout) warn(ctx context.Context) {
	if machines := l.spec.Masters.Count + l.spec.Workers(); machines > usualRouteQuota && !l.spec.Network.IPAliases {
		progress.Warnf(ctx, "%d machines need as many routes, which may exceed the network's quota; KUBE_GCE_ENABLE_IP_ALIASES=true needs none", machines)
	}
	for _, scope := range l.scopes(config.Pool{Name: config.DefaultPool}) {
		if name := strings.TrimPrefix(scope, scopePrefix); strings.HasPrefix(name, "compute") || strings.HasPrefix(name, "cloud-platform") {
			progress.Warnf(ctx, "with the scope %s, workers can read the cluster's keys unless their service account lacks compute.healthChecks.get and .list", name)
		}
	}
}

func (p *Provider) checkMachineType(ctx context.Context, l *layout, pool config.Pool) error {
	_, err := read(ctx, p.client, p.compute.MachineTypes.Get(l.project, l.zone(pool), pool.MachineType).Context(ctx).Do)
	if err != nil {
		return fmt.Errorf("pool %s: machine type %s (NODE_SIZE, MASTER_SIZE) in zone %s (KUBE_GCE_ZONE): %w", pool.Name, pool.MachineType, l.zone(pool), err)
	}
	return nil
}

func (p *Provider) checkImage(ctx context.Context, l *layout, pool config.Pool) error {
	link := l.image(pool)
	project, name := parseRef(link).project, path.Base(link)
	get := p.compute.Images.Get(project, name).Context(ctx).Do
	if strings.Contains(link, "/family/") {
		get = p.compute.Images.GetFromFamily(project, name).Context(ctx).Do
	}
	image, err := read(ctx, p.client, get)
	if arch := architecture(pool); err == nil && image.Architecture != "" && (image.Architecture == "ARM64") != (arch == "arm64") {
		err = fmt.Errorf("it is for %s, and %s is %s: choose another image", image.Architecture, pool.MachineType, arch)
	}
	if err != nil {
		return fmt.Errorf("pool %s: image %s (KUBE_GCE_NODE_IMAGE, KUBE_GCE_MASTER_IMAGE): %w", pool.Name, link, err)
	}
	return nil
}

// checkNeighbours finds resources of others under the names that the cluster needs.
func (p *Provider) checkNeighbours(ctx context.Context, l *layout) error {
	var mu sync.Mutex
	var taken []error
	err := each(ctx, l.everything(), func(ctx context.Context, w wanted) error {
		if w.mark.Shared {
			return nil
		}
		o, found, err := p.find(ctx, w.ref)
		if found && !addedByHarness(o, l.prefix) {
			mu.Lock()
			defer mu.Unlock()
			taken = append(taken, w.mark.claim(o))
		}
		return err
	})
	if err = errors.Join(append(taken, err)...); err != nil {
		return err
	}
	return p.warnOfSharedPodRange(ctx, l)
}

func (p *Provider) warnOfSharedPodRange(ctx context.Context, l *layout) error {
	suffix := workerTag("") + "-all"
	rules, err := p.list(ctx, l.network.project, firewalls, "name eq .*"+suffix)
	pods, _ := netip.ParsePrefix(l.spec.Network.PodRange)
	for _, rule := range rules {
		other := strings.TrimSuffix(rule.Name, suffix)
		if other != l.prefix && parseRef(rule.Network) == l.network && slices.ContainsFunc(rule.SourceRanges, func(text string) bool {
			theirs, _ := netip.ParsePrefix(text)
			return theirs.Overlaps(pods)
		}) {
			progress.Warnf(ctx, "cluster %s uses the pod range %s in network %s too, so pods of both will lose traffic: set CLUSTER_IP_RANGE or KUBE_GCE_NETWORK", other, pods, l.network.name)
		}
	}
	return err
}
