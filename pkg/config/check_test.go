package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachMistakeGivesOneProblem(t *testing.T) {
	long := strings.Repeat("a", 52)
	for _, test := range []struct{ file, setting, says string }{
		{"version: 2\nnovel: 1", "version", "upgrade kube-up"},
		{"name: My_Cluster", "name", "lowercase"},
		{"name: " + long, "name", "limit is 51"},
		{"name: " + long + long, "name", "limit is 51"},
		{"{provider: gce, name: " + long[:37] + "}", "name", "limit is 36"},
		{"{provider: gce, name: 1st}", "name", "letter"},
		{"provider: gcp", "provider", "did you mean gce?"},
		{"kubernetes: 1.34.x", "kubernetes", Default().Kubernetes},
		{"kubernetes: stable-1.20", "kubernetes", "not supported"},
		{"kubernetes: 1.31.4", "kubernetes", "1.32"},
		{"kubernetes: newest", "kubernetes", "does not exist"},
		{"node: {count: 1}", "node", "did you mean nodes?"},
		{"name: a\nname: b", "name", "line 1"},
		{"nodes: {count: two}", "nodes.count", "whole number"},
		{"nodes: {count: -1}", "nodes.count", "0 to 9999"},
		{"nodes: 3", "nodes", "must be a map"},
		{"masters: {count: 2}", "masters.count", "1, 3, 5"},
		{"nodes: {machineType: e2-huge-2}", "nodes.machineType", "not known"},
		{"nodes: {memory: 4GB}", "nodes.memory", "4Gi"},
		{"nodes: {memory: 4096}", "nodes.memory", "unit"},
		{"nodes: {cpu: 1e999999999}", "nodes.cpu", "quantity"},
		{"{provider: gce, nodes: {cpu: 1500m}}", "nodes", "whole CPUs"},
		{"nodes: {labels: {node-role.kubernetes.io/worker: ''}}", "nodes.labels.node-role.kubernetes.io/worker", "may not set"},
		{"nodes: {labels: {a: b c}}", "nodes.labels.a", "label value"},
		{"nodes: {taints: [a=b]}", "nodes.taints[0]", "key=value:Effect"},
		{"nodes: {taints: ['a=b:NoShedule']}", "nodes.taints[0]", "did you mean NoSchedule?"},
		{"pools: [{name: minion}]", "pools[0].name", "already"},
		{"pools: [{name: " + long + "}]", "pools[0].name", "limit is 47"},
		{"network: {podRange: 10.0.0.0/14}", "network.serviceRange", "network.podRange"},
		{"network: {podRange: 10.65.0.0/14}", "network.podRange", "write 10.64.0.0/14"},
		{"network: {podRange: 'fd00::/64'}", "network.podRange", "IPv4"},
		{"network: {podRange: 10.64.0.0/23}", "network.podRange", "3 machines"},
		{"network: {nodeRange: 169.254.0.0/24}", "network.nodeRange", "link-local"},
		{"network: {nodeRange: 10.128.0.0/29}", "network.nodeRange", "too small"},
		{"network: {dnsAddress: 10.1.0.10}", "network.dnsAddress", "outside"},
		{"network: {dnsAddress: 10.0.0.1}", "network.dnsAddress", "reserved"},
		{"apiServer: {args: [--v 4]}", "apiServer.args[0]", "--name=value"},
		{"apiServer: {auditPolicy: 'a: ['}", "apiServer.auditPolicy", "not valid YAML"},
		{"scheduler: {config: /etc/scheduler.yaml}", "scheduler.config", "not a path"},
		{"kubelet: {config: {maxPod: 5}}", "kubelet.config.maxPod", "did you mean maxPods?"},
		{"kubelet: {config: {maxPods: many}}", "kubelet.config.maxPods", "int32"},
		{"kubeProxy: {mode: userspace}", "kubeProxy.mode", "nftables"},
		{"addons: {enabled: {metric-server: true}}", "addons.enabled.metric-server", "did you mean metrics-server?"},
		{"addons: {enabled: {kube-dns: true}}", "addons.enabled.kube-dns", "coredns"},
		{"addons: {dirs: [absent]}", "addons.dirs[0]", "does not exist"},
		{"registries: [{host: 'https://example.test'}]", "registries[0].host", "no scheme"},
		{"registries: [{host: example.test, mirrors: ['https://u:p@example.test']}]", "registries[0].mirrors[0]", "password"},
		{"local: {registry: {port: 70000}}", "local.registry.port", "0 to 65535"},
		{"local: {registry: {port: 5001}, apiPort: 5001}", "local.registry.port", "local.apiPort"},
		{"local: {registry: {port: 5001}, ports: [{host: 5001, nodePort: 30080}]}", "local.ports[0].host", "local.registry.port"},
		{"{local: {registry: {port: 5001}}, registries: [{host: 'localhost:5001'}]}", "local.registry.port", "registries[0]"},
		{"local: {registry: {aliases: ['http://a.test']}}", "local.registry.aliases[0]", "no scheme"},
		{"local: {registry: {aliases: [registry]}}", "local.registry.aliases[0]", "docker.io"},
		{"{provider: gce, local: {registry: {port: 5001}}}", "local.registry", "local provider"},
		{"{provider: gce, local: {equalShares: true}}", "local.equalShares", "local provider"},
		{"{provider: gce, local: {pullThroughCache: true}}", "local.pullThroughCache", "local provider"},
		{"local: {mounts: [{host: ., machine: /var}]}", "local.mounts[0].machine", "hide"},
		{"local: {ports: [{host: 8080, nodePort: 80}]}", "local.ports[0].nodePort", "30000"},
		{"local: {apiPort: 8080, ports: [{host: 8080, nodePort: 30000}]}", "local.ports[0].host", "local.apiPort"},
		{"certificates: {lifetime: 1y}", "certificates.lifetime", "8760h"},
		{"{provider: gce, etcd: {unsafeNoFsync: true}}", "etcd.unsafeNoFsync", "local provider"},
		{"{provider: gce, nodes: {zone: us-east1-b}}", "nodes.zone", "us-central1"},
	} {
		problems := problemsOf(t, Sources{File: write(t, test.file)})
		if len(problems) != 1 || problems[0].Setting != test.setting || !strings.Contains(problems[0].String(), test.says) {
			t.Errorf("%s: want one problem of %s that says %q, got %v", test.file, test.setting, test.says, problems)
		}
	}
}

func TestProblemsComeTogetherWithTheirOrigins(t *testing.T) {
	file, envFile := write(t, "version: 1\nlogs:\n  keep: -1\n  size: 1\n"), write(t, "\nKUBE_PROXY_MODE=fast\nNUM_NODES=x\n")
	var got []string
	for _, problem := range problemsOf(t, Sources{
		File: file, EnvFile: envFile, Set: []string{"CLUSTER_IP_RANGE=x"}, Override: func(s *Spec) { s.Masters.Count = 2 },
	}) {
		got = append(got, problem.Setting+" "+problem.Source)
	}
	want := []string{
		"logs.size " + file + ":4", "NUM_NODES " + envFile + ":3", "masters.count --masters", "network.podRange CLUSTER_IP_RANGE from --set",
		"kubeProxy.mode KUBE_PROXY_MODE from " + envFile + ":2", "logs.keep " + file + ":3",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestResolveDerives(t *testing.T) {
	spec := Default()
	spec.Provider, spec.Kubernetes, spec.Nodes.Count = ProviderGCE, "v1.35.0-alpha.1.5+0a1b2c", 51
	spec.Network.ServiceRange = "10.96.0.0/16"
	spec.Pools = []Pool{{Name: "big", CPU: "4"}}
	must(t, spec.Resolve())
	got := []any{spec.Kubernetes, spec.Network.DNSAddress, spec.Masters.MachineType, spec.Pools[0].MachineType, spec.Pools[0].Zone, spec.Addons.Enabled[AddonPDCSI]}
	if diff := cmp.Diff([]any{"1.35.0-alpha.1.5+0a1b2c", "10.96.0.10", "e2-standard-8", "e2-custom-4-8192", "us-central1-b", true}, got); diff != "" {
		t.Error(diff)
	}
}

func TestSize(t *testing.T) {
	for _, test := range []struct {
		pool                Pool
		milliCPU, mebibytes int64
	}{
		{Pool{}, 0, 0},
		{Pool{MachineType: "n1-standard-2"}, 2000, 7680},
		{Pool{MachineType: "e2-highcpu-8"}, 8000, 8192},
		{Pool{MachineType: "e2-medium"}, 2000, 4096},
		{Pool{MachineType: "custom-4-5120"}, 4000, 5120},
		{Pool{MachineType: "n2-custom-2-20480-ext"}, 2000, 20480},
		{Pool{MachineType: "e2-standard-4", CPU: "500m"}, 500, 16384},
		{Pool{Memory: "1.5Gi"}, 0, 1536},
	} {
		if milliCPU, memory, err := test.pool.Size(); err != nil || milliCPU != test.milliCPU || memory != test.mebibytes*mebibyte {
			t.Errorf("%+v: got %dm and %d bytes, %v", test.pool, milliCPU, memory, err)
		}
	}
}
