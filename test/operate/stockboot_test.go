//go:build extended

package operate

import (
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
)

// The audit log keeps a Node's status, which its kubelet soon replaces.
const stockBootConfig = `
stockBoot: true
nodes: {count: 1}
apiServer:
  audit: true
  auditPolicy: '{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Request, resources: [{resources: [nodes/status]}]}]}'
`

// TestLongStockBoot outwaits the leases.
func TestLongStockBoot(t *testing.T) {
	env := harness.NewEnv(t)
	c := env.Up(t, "stock", "--config", env.WriteFile(t, "stock.yaml", stockBootConfig))
	signers := strings.Fields(c.Kubectl(t, "get", "csr", "--show-managed-fields",
		`-o=jsonpath={.items[*].metadata.managedFields[?(@.subresource=="status")].manager}`).Expect(t, 0).Stdout)
	if len(signers) == 0 {
		t.Error("no certificate was signed")
	}
	for _, signer := range signers {
		if signer != "kube-controller-manager" {
			t.Errorf("%s signed a kubelet's certificate", signer)
		}
	}

	leases := func() string {
		return c.Kubectl(t, "get", "leases", "--namespace=kube-system", "kube-controller-manager", "kube-scheduler", "-o=jsonpath={.items[*].metadata.uid}").Expect(t, 0).Stdout
	}
	reboot := func() (freedLeases, withdrewReady bool) {
		before := leases()
		c.Must(t, "stop")
		c.Must(t, "start")
		audit := c.Must(t, "exec", "stock-master", "--", "cat", "/var/log/kube-apiserver-audit.log").Stdout
		return leases() != before, strings.Contains(audit, `"reason":"Rebooted"`)
	}
	if freed, withdrew := reboot(); freed || withdrew {
		t.Errorf("a stock boot freed leases (%t) or withdrew a Node's Ready (%t)", freed, withdrew)
	}
	c.Must(t, "up", "--config", env.WriteFile(t, "quick.yaml", "stockBoot: false"))
	if freed, withdrew := reboot(); !freed || !withdrew {
		t.Errorf("the default boot must free leases (%t) and withdraw a Node's Ready (%t)", freed, withdrew)
	}
}
