//go:build linux

package agent

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestFirewall(t *testing.T) {
	for _, test := range []struct {
		provider, apiURL string
		masqAgent        bool
		closed           int
		masquerades      bool
	}{
		{provider: config.ProviderLocal, apiURL: "http://192.0.2.1:81", closed: 2},
		{provider: config.ProviderGCE, apiURL: "https://compute.example.test/v1", closed: 1, masquerades: true},
		{provider: config.ProviderGCE, masqAgent: true, closed: 1},
	} {
		c := nodeconfig.NodeConfig{Spec: config.Default(), Cloud: nodeconfig.Cloud{APIURL: test.apiURL}}
		c.Spec.Provider, c.Spec.Addons.Enabled[config.AddonIPMasqAgent] = test.provider, test.masqAgent
		rules := must(newFirewall(c, "192.0.2.1"))
		nft, iptables := rules.nft(), fmt.Sprint(rules.iptables())
		if !strings.Contains(nft, "ip daddr 192.0.2.1 tcp dport 80 reject\n") || strings.Count(nft, "reject") != test.closed ||
			strings.Contains(nft, "return\nip saddr 10.64.0.0/14 masquerade\n") != test.masquerades || strings.Count(nft, "{") != strings.Count(nft, "}") {
			t.Errorf("%+v:\n%s", test, nft)
		}
		if strings.Count(iptables, "DROP") != test.closed || strings.HasSuffix(iptables, "RETURN] [nat POSTROUTING -s 10.64.0.0/14 -j MASQUERADE]]") != test.masquerades {
			t.Errorf("%+v:\n%s", test, iptables)
		}
	}
}
