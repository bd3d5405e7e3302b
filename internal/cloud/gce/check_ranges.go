package gce

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// automaticRange is what a network in auto mode keeps for the subnets of all regions, future ones too.
const automaticRange = "10.128.0.0/9"

// usualRouteQuota is how many routes a network may have until its owner asks for more.
const usualRouteQuota = 200

func overlap(a, b string) bool {
	first, _ := netip.ParsePrefix(a)
	second, _ := netip.ParsePrefix(b)
	return first.Overlaps(second)
}

// newRanges returns the settings, each with its range, that the cluster would bring into the network.
func (l *layout) newRanges() (ranges [][2]string) {
	network := l.spec.Network
	if l.subnetFound == nil {
		ranges = append(ranges, [2]string{"network.nodeRange (NODE_IP_RANGE)", l.nodeRange})
	}
	if l.subnetFound == nil || !network.IPAliases {
		ranges = append(ranges, [2]string{"network.podRange (CLUSTER_IP_RANGE)", network.PodRange})
	}
	if l.subnetFound == nil && network.IPAliases {
		ranges = append(ranges, [2]string{"network.serviceRange (SERVICE_CLUSTER_IP_RANGE)", network.ServiceRange})
	}
	return ranges
}

func (d *diagnosis) checkRanges(ctx context.Context) (found findings) {
	name, network := "network "+d.network.name, d.layout.spec.Network
	if machines := d.layout.spec.Masters.Count + d.layout.spec.Workers(); machines > usualRouteQuota && !network.IPAliases {
		found = warned(name, fmt.Sprintf("%d machines need as many routes, which may exceed its quota", machines), "KUBE_GCE_ENABLE_IP_ALIASES=true needs none")
	}
	if d.networkFound == nil && d.subnetFound == nil {
		return append(found, passed(name, "it will be made, with the subnet %s", d.nodeRange)...)
	}
	subnets, err := d.list(ctx, d.network.project, subnetworks, "")
	if err != nil {
		return append(found, d.unanswered(name, err)...)
	}
	for _, own := range d.newRanges() {
		// Routes for pods may lie in the automatic range, where it has no subnet yet.
		inSubnet := d.subnetFound == nil && (network.IPAliases || own[1] != network.PodRange)
		if holder := d.holderOf(own[1], subnets, inSubnet); holder != "" {
			found = append(found, d.lacking(name, fmt.Sprintf("%s overlaps %s", own[1], holder), fmt.Sprintf(
				"choose another gce.network, or a %s outside: gcloud compute networks subnets list --project=%s --network=%s", own[0], d.network.project, d.network.name))...)
		}
	}
	if found = append(found, d.checkPodNeighbours(ctx, name)...); found == nil {
		return passed(name, "machines get %s in subnet %s, and pods %s", d.nodeRange, d.subnet.name, network.PodRange)
	}
	return found
}

// holderOf says what in the network has a part of a range, if anything does.
func (l *layout) holderOf(own string, subnets []object, inSubnet bool) string {
	for _, subnet := range subnets {
		ranges := []string{subnet.IPCidrRange}
		for _, secondary := range subnet.SecondaryIPRanges {
			ranges = append(ranges, secondary.IpCidrRange)
		}
		if at := slices.IndexFunc(ranges, func(other string) bool { return overlap(own, other) }); at >= 0 && parseRef(subnet.Network) == l.network {
			return fmt.Sprintf("%s of %s", ranges[at], subnet.ref())
		}
	}
	if inSubnet && l.networkFound.AutoCreateSubnetworks && overlap(own, automaticRange) {
		return automaticRange + ", which an automatic network keeps for itself"
	}
	return ""
}

// checkPodNeighbours finds other clusters through their firewall rules, since their routes come and go.
func (d *diagnosis) checkPodNeighbours(ctx context.Context, name string) (found findings) {
	suffix, pods := workerTag("")+"-all", d.layout.spec.Network.PodRange
	rules, err := d.list(ctx, d.network.project, firewalls, "name eq .*"+suffix)
	if err != nil {
		return d.unanswered(name, err)
	}
	for _, rule := range rules {
		other := strings.TrimSuffix(rule.Name, suffix)
		if other != d.prefix && parseRef(rule.Network) == d.network && slices.ContainsFunc(rule.SourceRanges, func(theirs string) bool { return overlap(theirs, pods) }) {
			found = append(found, warned(name, fmt.Sprintf("cluster %s uses the pod range %s too, so pods of both will lose traffic", other, pods), "set CLUSTER_IP_RANGE or KUBE_GCE_NETWORK")...)
		}
	}
	return found
}
