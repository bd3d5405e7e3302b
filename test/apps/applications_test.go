//go:build extended && linux

package apps

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
)

// The workers of the applications' cluster, and the gateway of every cluster.
const (
	worker      = "apps-minion-1"
	smallWorker = "apps-small-1"
	laterWorker = "apps-minion-2"
	gateway     = "10.128.0.1"
	nodePort    = 30080
)

const applicationsConfig = `
nodes: {count: 1}
pools:
  - name: small
    count: 1
    cpu: 500m
    memory: 512Mi
    zone: local-b
    labels: {size: small}
    taints: ["dedicated=small:NoSchedule"]
controllerManager:
  args: [--horizontal-pod-autoscaler-sync-period=2s]
addons:
  enabled: {metrics-server: true, kube-network-policies: true, limit-range: true, critical-pods-quota: true}
local:
  mounts:
    - {host: shared, machine: /shared}
    - {host: sealed, machine: /sealed, readOnly: true}
  ports:
    - {host: %[1]d, nodePort: %[2]d}
    - {host: %[1]d, nodePort: %[2]d, protocol: UDP}
  registry: {port: %[3]d}
`

func TestApplications(t *testing.T) {
	t.Parallel()
	env := harness.NewEnv(t)
	env.WriteFile(t, "sealed/note", "from the host")
	check(t, os.Mkdir(filepath.Join(env.Dir, "shared"), 0o755))
	port := freePort(t, 18080)
	registryPort := freePort(t, port+1)
	config := env.WriteFile(t, "config.yaml", fmt.Sprintf(applicationsConfig, port, nodePort, registryPort))
	c := env.Up(t, "apps", "--config", config, "--set", "NODE_SIZE=e2-highcpu-2")
	c.LoadWorkload(t)

	inParallel(t, "Running", c, map[string]func(*testing.T, *harness.Cluster){
		"Metrics":            testMetrics,
		"LimitRangeAndQuota": testLimitRangeAndQuota,
		"NetworkPolicies":    testNetworkPolicies,
		"NotRunAddons":       testNotRunAddons,
		"LoadBalancer":       testLoadBalancer,
		"LocalTraffic":       testLocalTraffic,
		"FixedNodePorts":     func(t *testing.T, c *harness.Cluster) { testFixedNodePorts(t, c, port) },
		"Registry":           func(t *testing.T, c *harness.Cluster) { testRegistry(t, c, registryPort) },
		"Storage":            testStorage,
		"Mounts":             testMounts,
		"Load":               testLoad,
		"SharedLayers":       testSharedLayers,
		"Pools":              testPools,
		"Helm":               testHelm,
	})
	t.Run("SizesAreEnforced", func(t *testing.T) { testSizesAreEnforced(t, c) })

	changes := env.WriteFile(t, "changes.yaml", "nodes: {count: 2}\naddons: {enabled: {kube-network-policies: false}}\n")
	changed := c.Must(t, "up", "--config", changes)
	inParallel(t, "Changed", c, map[string]func(*testing.T, *harness.Cluster){
		"ImagesOnALaterNode":       testImagesOnALaterNode,
		"SharedLayersOnALaterNode": testSharedLayersOnALaterNode,
		"NetworkPoliciesOff":       func(t *testing.T, c *harness.Cluster) { testNetworkPoliciesOff(t, c, changed) },
	})
}

// freePort returns one below those that kube-up and the kernel hand out.
func freePort(t *testing.T, least int) int {
	for port := least; port < 20000; port++ {
		if listener, err := net.Listen("tcp", onLoopback(port)); err == nil {
			check(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

func wantContains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q in %q", want, got)
	}
}
