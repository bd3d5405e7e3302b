package gce

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// inventory is what a project holds, by kind.
type inventory map[kind][]object

// survey lists kinds in the cluster's project, and those that belong to a network in the network's project.
func (p *Provider) survey(ctx context.Context, networkProject string, kinds ...kind) (inventory, error) {
	var mu sync.Mutex
	all := inventory{}
	err := each(ctx, kinds, func(ctx context.Context, k kind) error {
		project := p.project
		if slices.Contains([]kind{networks, subnetworks, firewalls, routes, routers}, k) {
			project = networkProject
		}
		objects, err := p.list(ctx, project, k, "")
		mu.Lock()
		defer mu.Unlock()
		all[k] = objects
		return err
	})
	return all, err
}

// tracer decides what a cluster owns. Its controllers leave no mark, so their work is traced through the
// cluster's tags, its machines' names and its controller id.
type tracer struct {
	project, prefix, controller string
	machine, route, balancer    *regexp.Regexp
	// balancers holds the names of the cluster's load balancers, which all their parts share.
	balancers map[string]bool
}

func newTracer(project, prefix string, all inventory) *tracer {
	pools := []string{config.DefaultPool}
	for _, template := range all[instanceTemplates] {
		if m := template.mark(); m.Prefix == prefix {
			pools = append(pools, regexp.QuoteMeta(m.Pool))
		}
	}
	t := &tracer{
		project: project, prefix: prefix, controller: controllerID(project, prefix), balancers: map[string]bool{},
		machine: regexp.MustCompile("^" + regexp.QuoteMeta(prefix) +
			"-(master(-[0-9a-f]{3})?|(" + strings.Join(pools, "|") + ")-group(-[0-9]+)?-[a-z0-9]{4})$"),
		route:    regexp.MustCompile("-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"),
		balancer: regexp.MustCompile("^(?:k8s-fw-|k8s-)?(a[0-9a-f]{31})(?:-deny|-http-hc|-hc)?$"),
	}
	for _, k := range []kind{firewalls, targetPools, backendServices, forwardingRules} {
		for _, o := range all[k] {
			if name := t.balancerOf(o); name != "" && t.servesCluster(o) {
				t.balancers[name] = true
			}
		}
	}
	return t
}

func (t *tracer) balancerOf(o object) string {
	if match := t.balancer.FindStringSubmatch(o.Name); match != nil {
		return match[1]
	}
	return ""
}

func (t *tracer) isMachine(link string) bool {
	r := parseRef(link)
	return r.project == t.project && t.machine.MatchString(r.name)
}

// sharedByBalancers recognises the groups, checks, backend services and rules that carry the controller's id.
func (t *tracer) sharedByBalancers(name string) bool {
	return name == "k8s-ig--"+t.controller || strings.HasPrefix(name, "k8s-"+t.controller+"-")
}

// servesCluster reports whether a part of a load balancer leads to the cluster's machines.
func (t *tracer) servesCluster(o object) bool {
	for _, backend := range o.Backends {
		if t.sharedByBalancers(parseRef(backend.Group).name) {
			return true
		}
	}
	return targetsOnly(o, t.prefix) || slices.ContainsFunc(o.Instances, t.isMachine) ||
		t.sharedByBalancers(parseRef(o.BackendService).name)
}

func (t *tracer) owns(o object) bool {
	if m := o.mark(); m != (mark{}) {
		return m.Prefix == t.prefix
	}
	switch o.ref().kind {
	case disks:
		return o.Labels[nodeconfig.ClusterLabel] == t.prefix && !isOpenVolume(o, t.prefix)
	case routes:
		return o.Description == "k8s-node-route" && t.route.MatchString(o.Name) && t.isMachine(o.NextHopInstance)
	case firewalls:
		// Other controllers, such as that for Ingress, name their rules k8s-something too.
		if addedByHarness(o, t.prefix) || strings.HasPrefix(o.Name, "k8s") && targetsOnly(o, t.prefix) {
			return true
		}
	}
	return t.balancers[t.balancerOf(o)] || t.sharedByBalancers(o.Name)
}

func (t *tracer) owned(all inventory, kinds ...kind) []ref {
	var refs []ref
	for _, k := range kinds {
		for _, o := range all[k] {
			if t.owns(o) && o.ref() != recordRef(t.project, t.prefix) {
				refs = append(refs, o.ref())
			}
		}
	}
	return refs
}
