package addons

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-up/kube-up/internal/base/gceseries"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// values is all that a template sees.
type values struct {
	BaseImage      string
	GCE, Snapshots bool
	StockBoot      bool
	Network        config.Network
	Endpoint       string
	// EndpointPort is empty where it is the kubernetes Service's.
	EndpointPort string
	// DiskLabel reads key=value. Teardown on GCE finds the claims' disks by it.
	DiskLabel string
	// DiskType is that of GCE's default StorageClass. Each of OtherDiskTypes is for pools that cannot attach it.
	DiskType         string
	OtherDiskTypes   []string
	KonnectivityPort int
	Tunnels          []tunnel
	DNS              dnsValues
	MetricsServer    ServingKeys
	MetricsReadyPath string
	// RegistryHosting is the YAML text that announces the cluster's registry.
	RegistryHosting string
	// MetadataHost is the server on a local cluster's gateway.
	MetadataHost string
}

// tunnel is one container of the konnectivity agent. Each master has its own, since the API's endpoint leads all
// of a machine's connections to the same master.
type tunnel struct {
	Name, Server          string
	HealthPort, AdminPort int
}

func newTunnels(masters []netip.Addr) (tunnels []tunnel) {
	const firstPort = 8093
	for i, master := range masters {
		name := konnectivityAddon
		if i > 0 {
			name = fmt.Sprintf("%s-%d", name, i+1)
		}
		tunnels = append(tunnels, tunnel{Name: name, Server: master.String(), HealthPort: firstPort + 2*i, AdminPort: firstPort + 2*i + 1})
	}
	return tunnels
}

type dnsValues struct {
	Replicas int
	// Redundant asks for replicas on different nodes, and a disruption budget.
	Redundant bool
	// Autoscaled leaves the number of replicas to the autoscaler.
	Autoscaled                 bool
	MemoryRequest, MemoryLimit string
	// Deployment is the one that serves cluster DNS.
	Deployment string
	// LocalAddress is the node cache's own; Intercepted makes it answer on the DNS address too.
	LocalAddress string
	Intercepted  bool
}

func newValues(spec config.Spec, env Environment) (values, error) {
	dns, err := newDNSValues(spec)
	v := values{
		BaseImage:        nodeconfig.BaseImage,
		GCE:              spec.Provider == config.ProviderGCE,
		Snapshots:        spec.Addons.Enabled[config.AddonVolumeSnapshots],
		StockBoot:        spec.StockBoot,
		Network:          spec.Network,
		DiskLabel:        nodeconfig.ClusterLabel + "=" + spec.Prefix,
		KonnectivityPort: nodeconfig.KonnectivityAgentPort,
		Tunnels:          newTunnels(env.Masters),
		DNS:              dns,
		MetricsServer:    env.MetricsServer,
		MetricsReadyPath: metricsReadyPath(spec.FeatureGates),
	}
	if v.GCE {
		v.DiskType, v.OtherDiskTypes = diskTypes(spec)
		v.Network.NodeRange = machineRange(spec.Network.NodeRange, env.Masters)
	}
	if nodes, err := netip.ParsePrefix(spec.Network.NodeRange); err == nil {
		v.MetadataHost = nodes.Masked().Addr().Next().String()
	}
	if env.Endpoint.IsValid() {
		v.Endpoint = env.Endpoint.String()
	} else if len(env.Masters) == 1 {
		v.Endpoint = env.Masters[0].String()
	}
	if port := spec.APIServer.Port; port != 0 {
		v.EndpointPort = fmt.Sprint(port)
	}
	hosting, hostingErr := registryHosting(spec.Local.Registry.Port, env.Registry)
	v.RegistryHosting = string(hosting)
	return v, errors.Join(err, hostingErr, v.checkComplete(spec))
}

// registryHosting returns KEP-1755's LocalRegistryHostingV1. With no hostFromContainerRuntime, pods name the host's.
func registryHosting(port int, inside netip.AddrPort) ([]byte, error) {
	hosting := map[string]string{"host": nodeconfig.LoopbackHosts(port)[0]}
	if inside.IsValid() {
		hosting["hostFromClusterNetwork"] = inside.String()
	}
	return yaml.Marshal(hosting)
}

// metricsReadyPath does not wait for pods' metrics under a gate with which the kubelet may report none.
func metricsReadyPath(gates map[string]bool) string {
	if on, given := gates["PodAndContainerStatsFromCRI"]; on || !given && gates["AllAlpha"] {
		return "/readyz?exclude=metric-storage-ready"
	}
	return "/readyz"
}

// machineRange follows the masters where GCE put them outside the setting: into an automatic network's own subnet, or
// one that had to avoid those. Both have the size /20.
func machineRange(setting string, masters []netip.Addr) string {
	if asked, err := netip.ParsePrefix(setting); err == nil && len(masters) > 0 && !asked.Contains(masters[0]) {
		return netip.PrefixFrom(masters[0], 20).Masked().String()
	}
	return setting
}

func diskTypes(spec config.Spec) (standard string, others []string) {
	standard = gceseries.Of(spec.Nodes.MachineType).VolumeDisk()
	for _, pool := range spec.Pools {
		if own := gceseries.Of(pool.MachineType).VolumeDisk(); own != standard && !slices.Contains(others, own) {
			others = append(others, own)
		}
	}
	return standard, others
}

// checkComplete refuses to render an enabled addon around an empty value.
func (v values) checkComplete(spec config.Spec) error {
	var problems []error
	need := func(addon, what string, present bool) {
		if !present && slices.Contains(enabled(spec), addon) {
			problems = append(problems, fmt.Errorf("addon %s needs %s", addon, what))
		}
	}
	for _, addon := range []string{config.AddonCoreDNS, config.AddonKubeDNS, config.AddonNodeLocalDNS} {
		need(addon, "network.dnsAddress and network.dnsDomain", v.Network.DNSAddress != "" && v.Network.DNSDomain != "")
	}
	need(config.AddonNodeLocalDNS, "addons.localDNSAddress", v.DNS.LocalAddress != "")
	need(konnectivityAddon, "the masters' addresses", len(v.Tunnels) > 0)
	keys := v.MetricsServer
	need(config.AddonMetricsServer, "a serving certificate, its key and its CA", len(keys.Certificate) > 0 && len(keys.Key) > 0 && len(keys.CA) > 0)
	return errors.Join(problems...)
}

func newDNSValues(spec config.Spec) (dnsValues, error) {
	dns := dnsValues{
		Replicas:      1,
		Autoscaled:    spec.Addons.Enabled[config.AddonDNSAutoscaler],
		MemoryRequest: "70Mi",
		MemoryLimit:   cmp.Or(spec.Addons.DNSMemoryLimit, "170Mi"),
		Deployment:    config.AddonCoreDNS,
		LocalAddress:  spec.Addons.LocalDNSAddress,
		// IPVS holds every Service's address on the node itself.
		Intercepted: spec.KubeProxy.Mode != "ipvs",
	}
	if spec.Addons.Enabled[config.AddonKubeDNS] {
		dns.Deployment = config.AddonKubeDNS
	}
	if (spec.Workers() > 1 || spec.Masters.Count > 1) && untaintedNodes(spec) > 1 {
		dns.Replicas, dns.Redundant = 2, true
	}
	limit, err := resource.ParseQuantity(dns.MemoryLimit)
	if err != nil {
		return dns, fmt.Errorf("addons.dnsMemoryLimit: %q is not a quantity such as 170Mi", dns.MemoryLimit)
	}
	if limit.Cmp(resource.MustParse(dns.MemoryRequest)) < 0 {
		dns.MemoryRequest = dns.MemoryLimit
	}
	return dns, nil
}

// untaintedNodes counts the machines whose pool's own taints do not keep DNS away.
func untaintedNodes(spec config.Spec) int {
	repels := func(taint string) bool {
		return !strings.HasSuffix(taint, ":PreferNoSchedule") && !strings.HasPrefix(taint, "node-role.kubernetes.io/control-plane")
	}
	count := 0
	for _, pool := range spec.AllPools() {
		if !slices.ContainsFunc(pool.Taints, repels) {
			count += pool.Count
		}
	}
	return count
}
