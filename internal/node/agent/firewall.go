//go:build linux

package agent

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os/exec"
	"strings"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// firewall is the machine's own packet rules. It holds parsed addresses only, so its text is safe to generate.
type firewall struct {
	// closed are the cloud's services, which pods must not reach.
	closed []netip.AddrPort
	// Traffic from pods is masqueraded unless it goes to one of private.
	pods    netip.Prefix
	private []netip.Prefix
}

func newFirewall(c nodeconfig.NodeConfig, metadataHost string) (rules firewall, err error) {
	for _, service := range []string{"http://" + metadataHost, c.Cloud.APIURL} {
		if address, ok := literalAddress(service); ok {
			rules.closed = append(rules.closed, address)
		}
	}
	// The local cloud relays for pods itself, and ip-masq-agent has rules of its own.
	if c.Spec.Provider == config.ProviderLocal || c.Spec.Addons.Enabled[config.AddonIPMasqAgent] {
		return rules, nil
	}
	network := c.Spec.Network
	for _, text := range []string{network.PodRange, network.NodeRange, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return rules, err
		}
		rules.private = append(rules.private, prefix)
	}
	rules.pods = rules.private[0]
	return rules, nil
}

func literalAddress(service string) (netip.AddrPort, bool) {
	parsed, err := url.Parse(service)
	if err != nil {
		return netip.AddrPort{}, false
	}
	host := parsed.Host
	if parsed.Port() == "" {
		host += ":80"
	}
	address, err := netip.ParseAddrPort(host)
	return address, err == nil
}

// nft returns a script that replaces the agent's table in one transaction.
func (f firewall) nft() string {
	var text strings.Builder
	text.WriteString("table ip kube-up\ndelete table ip kube-up\ntable ip kube-up {\n")
	text.WriteString("chain forward {\ntype filter hook forward priority -10\n")
	for _, service := range f.closed {
		fmt.Fprintf(&text, "ip daddr %s tcp dport %d reject\n", service.Addr(), service.Port())
	}
	text.WriteString("}\n")
	if f.pods.IsValid() {
		text.WriteString("chain postrouting {\ntype nat hook postrouting priority 110\n")
		for _, prefix := range f.private {
			fmt.Fprintf(&text, "ip daddr %s return\n", prefix)
		}
		fmt.Fprintf(&text, "ip saddr %s masquerade\n}\n", f.pods)
	}
	return text.String() + "}\n"
}

// iptables returns the same rules for images that have no nft, as TABLE CHAIN RULE...
func (f firewall) iptables() (rules [][]string) {
	for _, service := range f.closed {
		rules = append(rules, strings.Fields(fmt.Sprintf("mangle FORWARD -d %s -p tcp --dport %d -j DROP", service.Addr(), service.Port())))
	}
	if f.pods.IsValid() {
		for _, prefix := range f.private {
			rules = append(rules, strings.Fields(fmt.Sprintf("nat POSTROUTING -s %s -d %s -j RETURN", f.pods, prefix)))
		}
		rules = append(rules, strings.Fields(fmt.Sprintf("nat POSTROUTING -s %s -j MASQUERADE", f.pods)))
	}
	return rules
}

func (f firewall) apply(ctx context.Context) error {
	if _, err := exec.LookPath("nft"); err == nil {
		_, err = run(ctx, strings.NewReader(f.nft()), "nft", "-f", "-")
		return err
	}
	for _, rule := range f.iptables() {
		command := func(verb string) error {
			_, err := run(ctx, nil, "iptables", append([]string{"-w", "-t", rule[0], verb}, rule[1:]...)...)
			return err
		}
		if command("-C") != nil {
			if err := command("-A"); err != nil {
				return err
			}
		}
	}
	return nil
}

// run runs a program with no shell, and returns its standard output.
func run(ctx context.Context, stdin io.Reader, program string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, program, args...)
	var stderr strings.Builder
	command.Stdin, command.Stderr = stdin, &stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, strings.TrimSpace(stderr.String()))
	}
	return output, nil
}
