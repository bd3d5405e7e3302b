//go:build extended

package operate

import (
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
)

// The audit log keeps what is soon overwritten: a Node's status, and a lease without a holder.
const stockBootConfig = `
stockBoot: true
nodes: {count: 1}
apiServer:
  audit: true
  auditPolicy: '{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Request, resources: [{resources: [nodes/status]}, {group: coordination.k8s.io}]}]}'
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
	shortcuts := func() map[string]bool {
		before := leases()
		c.Must(t, "stop")
		c.Must(t, "start")
		audit := c.Must(t, "exec", "stock-master", "--", "cat", "/var/log/kube-apiserver-audit.log").Stdout
		dns := c.Kubectl(t, "get", "deployment/coredns", "--namespace=kube-system", "-o=yaml").Expect(t, 0).Stdout
		return map[string]bool{
			"deleting the controllers' leases":             leases() != before,
			"freeing the cloud-controller-manager's lease": strings.Contains(audit, `"holderIdentity":""`),
			"withdrawing a Node's Ready":                   strings.Contains(audit, `"reason":"Rebooted"`),
			"taking CoreDNS round the kubernetes Service":  strings.Contains(dns, "name: KUBERNETES_SERVICE_HOST"),
			"probing CoreDNS each second":                  strings.Contains(dns, "periodSeconds: 1\n"),
		}
	}
	for shortcut, taken := range shortcuts() {
		if taken {
			t.Errorf("a stock boot is %s", shortcut)
		}
	}
	c.Must(t, "up", "--config", env.WriteFile(t, "quick.yaml", "stockBoot: false"))
	for shortcut, taken := range shortcuts() {
		if !taken {
			t.Errorf("the default boot is not %s", shortcut)
		}
	}
}
