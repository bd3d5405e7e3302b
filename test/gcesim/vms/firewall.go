//go:build linux

package vms

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
)

// The default route leads to lo, so whatever leaves there for a foreign address has nowhere to go.
const ruleset = `table ip gce
delete table ip gce
table ip gce {
chain external {
%s}
chain sources {
	type filter hook prerouting priority -300
%s}
chain from_machines {
	type nat hook prerouting priority -100
	jump external
}
chain from_outside {
	type nat hook output priority -100
	jump external
}
chain nowhere {
	type filter hook forward priority 0
	oifname "lo" reject with icmp type host-unreachable
}
chain ingress {
	type filter hook postrouting priority 0
	oifname "lo" ip daddr { 127.0.0.0/8, %s, %s, %s } accept
	ct state established,related accept
%s	drop
}
}
`

// setFirewall enforces the ingress rules, the ports of forwarding rules and the sources that an instance may use, and
// translates external addresses.
func (h *Host) setFirewall(p *project) error {
	var external, sources, ingress strings.Builder
	for _, b := range p.balancers {
		fmt.Fprintf(&ingress, "\tip daddr %s meta l4proto != %s drop\n", b.address, b.protocol)
		fmt.Fprintf(&ingress, "\tip daddr %s th dport != %s drop\n", b.address, set(b.ports))
	}
	for _, vm := range p.instances {
		if outside := externalAddress(vm); outside != "" {
			fmt.Fprintf(&external, "\tip daddr %s dnat to %s\n", outside, address(vm))
		}
		if !vm.CanIpForward {
			fmt.Fprintf(&sources, "\tiifname \"vm%x\" ip saddr != %s drop\n", address(vm).AsSlice(), set(p.ownAddresses(vm)))
		}
		for _, firewall := range p.firewalls {
			for _, match := range p.matches(firewall, vm) {
				fmt.Fprintf(&ingress, "\toifname \"vm%x\" %s accept\n", address(vm).AsSlice(), match)
			}
		}
	}
	rules := fmt.Sprintf(ruleset, &external, &sources, MetadataHost, apiHost, proberAddress, &ingress)
	if rules == h.rules {
		return nil
	}
	nft, err := vpc.FindProgram("nft")
	if err != nil {
		return err
	}
	load := exec.Command(nft, "-f", "-")
	load.Stdin = strings.NewReader(rules)
	if output, err := load.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %s", err, output)
	}
	h.rules = rules
	return nil
}

func set(elements []string) string {
	elements = slices.Clone(elements)
	for i, element := range elements {
		// nft refuses a range of one port.
		if from, to, _ := strings.Cut(element, "-"); from == to {
			elements[i] = from
		}
	}
	return "{ " + strings.Join(elements, ", ") + " }"
}

// ownAddresses are those that an instance may send from without canIpForward.
func (p *project) ownAddresses(vm *compute.Instance) []string {
	own := []string{address(vm).String()}
	for _, alias := range vm.NetworkInterfaces[0].AliasIpRanges {
		own = append(own, alias.IpCidrRange)
	}
	for _, b := range p.balancers {
		if slices.Contains(b.backends, vm) {
			own = append(own, b.address.String())
		}
	}
	return own
}

func tagged(vm *compute.Instance, tags []string) bool {
	return slices.ContainsFunc(vm.Tags.Items, func(tag string) bool { return slices.Contains(tags, tag) })
}

// matches returns what a firewall rule lets into an instance, in nft's language.
func (p *project) matches(firewall *compute.Firewall, vm *compute.Instance) (matches []string) {
	sources := slices.Clone(firewall.SourceRanges)
	for _, other := range p.instances {
		if tagged(other, firewall.SourceTags) {
			sources = append(sources, address(other).String())
		}
	}
	if firewall.Network != vm.NetworkInterfaces[0].Network || len(firewall.TargetTags) > 0 && !tagged(vm, firewall.TargetTags) || len(sources) == 0 {
		return nil
	}
	for _, allowed := range firewall.Allowed {
		match := "ip saddr " + set(sources)
		if len(firewall.DestinationRanges) > 0 {
			match += " ip daddr " + set(firewall.DestinationRanges)
		}
		if protocol := strings.ToLower(allowed.IPProtocol); protocol != "all" {
			match += " meta l4proto " + protocol
		}
		if len(allowed.Ports) > 0 {
			match += " th dport " + set(allowed.Ports)
		}
		matches = append(matches, match)
	}
	return matches
}
