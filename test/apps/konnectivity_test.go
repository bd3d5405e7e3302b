//go:build extended && linux

package apps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

const apiServerUser = "2004"

// fence leaves the API server no connection of its own but those to its master's loopback.
const fence = `
table ip fence {
	chain output {
		type filter hook output priority 0
		meta skuid ` + apiServerUser + ` ip daddr != 127.0.0.0/8 ct direction original reject
	}
}
`

// testTunnel shows that logs, exec and webhooks work while the API server cannot reach a node or a pod by itself.
func testTunnel(t *testing.T, c *harness.Cluster, mode string) {
	// Mirror pods can lag a minute behind what runs.
	c.Run(t, "exec", addonsMaster, "--", "sh", "-c", "cat /proc/[0-9]*/cmdline; true").Expect(t, 0, "--mode="+mode)
	c.Run(t, "exec", addonsMaster, "--", "cat", "/etc/kubernetes/manifests/kube-apiserver.manifest").Expect(t, 0, "runAsUser: "+apiServerUser)
	c.Env.RunProgram(t, strings.NewReader(fence), c.Env.Binary, "exec", "--name", c.Name, addonsMaster, "--", "nft", "-f", "-").Expect(t, 0)
	defer c.Must(t, "exec", addonsMaster, "--", "nft", "delete", "table", "ip", "fence")

	s := startInjected(t, c)
	s.kubectl("logs", "app", "--container=main").Expect(t, 0, "serving")
	s.exec("app", "read", "/etc/hostname").Expect(t, 0, "app")

	curlAs := func(user string) harness.Result {
		return c.Run(t, "exec", addonsMaster, "--", "setpriv", "--reuid="+user, "curl", "-sS", s.urlOf("app"))
	}
	const cannotConnect = 7
	curlAs("0").Expect(t, 0, "served by app")
	curlAs(apiServerUser).Expect(t, cannotConnect)
}

func TestLongKonnectivityWithSeveralMasters(t *testing.T) {
	env := harness.NewEnv(t)
	c := env.Up(t, "tunnels", "--masters=3", "--nodes=1", "--config", env.WriteFile(t, "config.yaml", "konnectivity: {enabled: true}\n"))
	machines := c.Status(t).Machines
	for _, master := range machines {
		if master.Pool != config.MasterPool {
			continue
		}
		// An agent is ready with its first server, and finds the others in its own time.
		untilResult(t, 0, fmt.Sprintf("\nkonnectivity_network_proxy_server_ready_backend_connections %d\n", len(machines)), func() harness.Result {
			return c.Run(t, "exec", master.Name, "--", "curl", "-sS", "http://127.0.0.1:8134/metrics")
		})
		server := fmt.Sprintf("--server=https://%s:%d", master.Address, nodeconfig.APIServerPort)
		c.Must(t, "exec", "--network", "--", env.Binary, "kubectl", "--name", c.Name, "--", server, "get", "--raw=/api/v1/nodes/tunnels-minion-1/proxy/healthz").
			Expect(t, 0, "ok")
	}
}
