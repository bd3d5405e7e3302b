package gce

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// rule is an ingress firewall rule.
type rule struct {
	name, target string
	// sources are ranges or tags.
	sources []string
	// allow holds protocols, each with its ports after a colon, as gcloud spells them.
	allow []string
}

func tcp(port int) []string { return []string{"tcp:" + strconv.Itoa(port)} }

func (l *layout) rules() []rule {
	settings := l.spec.GCE
	master, worker := masterTag(l.prefix), workerTag(l.prefix)
	internal := settings.ClusterName + "-default-internal-"
	nodes, pods := []string{l.nodeRange}, []string{l.spec.Network.PodRange}
	anywhere, authorized := []string{"0.0.0.0/0"}, settings.AuthorizedRanges
	if len(authorized) == 0 {
		authorized = anywhere
	}
	probers := []string{"35.191.0.0/16", "130.211.0.0/22", "209.85.152.0/22", "209.85.204.0/22"}
	everything := []string{"tcp", "udp", "icmp", "esp", "ah", "sctp"}

	rules := []rule{
		{l.network.name + "-default-ssh", commonTag, authorized, tcp(22)},
		{internal + "master", master, slices.Concat(nodes, pods), []string{"tcp:1-2378,2382-4001,4003-65535", "udp", "icmp"}},
		{internal + "node", worker, nodes, everything},
		{master + "-https", master, authorized, tcp(nodeconfig.APIServerPort)},
		{master + "-agent", master, authorized, tcp(nodeconfig.AgentPort)},
		{master + "-health", master, probers, tcp(nodeconfig.APIServerPort)},
		{master + "-etcd", master, []string{master}, []string{"tcp:2379-2381,4002"}},
		{worker + "-all", worker, pods, everything},
	}
	if l.spec.Konnectivity.Enabled {
		rules = append(rules, rule{master + "-konnectivity-server", master, slices.Concat(nodes, pods), tcp(nodeconfig.KonnectivityAgentPort)})
	}
	if settings.E2EFirewalls {
		rules = append(rules,
			rule{worker + "-http-alt", worker, anywhere, []string{"tcp:80,8080"}},
			rule{worker + "-nodeports", worker, anywhere, []string{"tcp:30000-32767", "udp:30000-32767"}})
	}
	return rules
}

func (l *layout) wantedFirewalls() []wanted {
	var all []wanted
	for _, r := range l.rules() {
		firewall := &compute.Firewall{Name: r.name, Network: l.network.link(), Direction: "INGRESS", TargetTags: []string{r.target}}
		if strings.Contains(r.sources[0], "/") {
			firewall.SourceRanges = r.sources
		} else {
			firewall.SourceTags = r.sources
		}
		for _, allow := range r.allow {
			protocol, ports, _ := strings.Cut(allow, ":")
			firewall.Allowed = append(firewall.Allowed, &compute.FirewallAllowed{
				IPProtocol: protocol, Ports: strings.FieldsFunc(ports, func(c rune) bool { return c == ',' }),
			})
		}
		owner := sharedMark()
		if r.target != commonTag {
			owner = l.mark()
			owner.Digest = digest(firewall)
		}
		firewall.Description = owner.String()
		detail := fmt.Sprintf("%s from %s to %s", strings.Join(r.allow, " "), strings.Join(r.sources, " "), r.target)
		all = append(all, wanted{ref{l.network.project, global, firewalls, r.name}, firewall, owner, detail})
	}
	return all
}

// ensureFirewalls brings the cluster's own rules up to date. It leaves one that a harness made under the same name.
func (p *Provider) ensureFirewalls(ctx context.Context, l *layout) error {
	existing, err := p.list(ctx, l.network.project, firewalls, "name eq "+l.prefix+"-.*")
	if err != nil {
		return err
	}
	all := l.wantedFirewalls()
	for _, o := range existing {
		if o.mark().Prefix == l.prefix && !slices.ContainsFunc(all, func(w wanted) bool { return w.name == o.Name }) {
			if err := p.remove(ctx, o.ref()); err != nil {
				return err
			}
		}
	}
	return each(ctx, all, func(ctx context.Context, w wanted) error {
		found, err := p.ensure(ctx, w)
		if addedByHarness(found, l.prefix) {
			return nil
		}
		if err != nil || w.mark.Shared || found.mark().Digest == w.mark.Digest {
			return err
		}
		if err := p.mutate(ctx, p.compute.Firewalls.Update(w.project, w.name, w.body.(*compute.Firewall)).Context(ctx).Do); err != nil {
			return fmt.Errorf("update %s: %w", w.ref, err)
		}
		return nil
	})
}

// targetsOnly reports whether a firewall rule applies to the cluster's machines and no others.
func targetsOnly(firewall object, prefix string) bool {
	return len(firewall.TargetTags) > 0 && !slices.ContainsFunc(firewall.TargetTags, func(tag string) bool {
		return tag != masterTag(prefix) && tag != workerTag(prefix)
	})
}

func addedByHarness(firewall object, prefix string) bool {
	return firewall.mark() == mark{} && strings.HasPrefix(firewall.Name, prefix+"-") && targetsOnly(firewall, prefix)
}
