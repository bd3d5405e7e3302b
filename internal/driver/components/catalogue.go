package components

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// The pinned versions; Kubernetes' and etcd's are in package kubeversion. After an edit, run recipes/update.sh, which reads these lines.
const (
	etcdVersion            = kubeversion.EtcdVersion
	containerdVersion      = "2.3.7"
	runcVersion            = "1.4.4"
	runcOnConda            = "1.4.1"
	cniVersion             = "1.10.0"
	corednsVersion         = "1.15.0"
	logRunnerVersion       = "0.37.2"
	metricsServerVersion   = "0.9.0"
	konnectivityVersion    = "0.36.0"
	networkPoliciesVersion = "0.8.0"
)

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "-" + p.arch }

func host() platform { return platform{runtime.GOOS, runtime.GOARCH} }

// A component is a set of programs that are released, fetched and cached together.
type component struct {
	name, version string
	programs      []string
	// optional programs are taken if the source has them.
	optional []string
	// ownServer is the URL of the user's server, if the component is a build that only that has.
	ownServer string
	// elsewhere takes the place of downloads that are not published.
	elsewhere []download

	// Each source that offers the component has its field set.
	downloads    []download
	condaPackage string
	build        *build
	// olderOnConda is the release that conda-forge has in place of version. It is taken when no other source serves.
	olderOnConda string
}

func (c component) String() string { return c.name + " " + c.version }

func (c component) all() []string { return slices.Concat(c.programs, c.optional) }

// A download is one program, or an archive if program is empty. Its checksum is in the file at sumURL.
type download struct {
	url, sumURL, program string
	// sumOptional is for a user's server, which may publish no checksums.
	sumOptional bool
}

// A build says how to compile a component.
type build struct {
	// recipe is a folder of recipes/.
	recipe string
	// packages are the main packages of the component's programs, optional ones too, in the same order.
	packages []string
	// stamps are the linker's -X arguments.
	stamps []string
	// cpuSeconds is a rough cost after kube-up's own build. With an empty build cache it about doubles.
	cpuSeconds int
	// tags replace the usual build tags.
	tags string
	// cLibraries are linked statically, under the names that pkg-config gives them.
	cLibraries []string
	// lastResort is for a build so long that every other source goes first, whatever their order.
	lastResort bool
	// inlined is for programs whose speed matters more than that of their build.
	inlined bool
}

// catalogue lists all that machines may need besides Kubernetes and kube-up.
func catalogue(arch string) []component {
	return []component{
		etcd(arch), containerd(arch), runc(arch), cni(arch), furtherPlugins(arch), coredns(arch), crictl(arch),
		logRunner(), metricsServer(), konnectivity(), networkPolicies(),
	}
}

// runtimeComponents lists what a cluster needs besides Kubernetes and kube-up.
func runtimeComponents(spec config.Spec, arch string) []component {
	wanted := []component{etcd(arch), containerd(arch), runc(arch), cni(arch)}
	if nodeconfig.Network(spec.Network).IsUsers() {
		wanted = append(wanted, furtherPlugins(arch))
	}
	enabled := spec.Addons.Enabled
	if enabled[config.AddonCoreDNS] || enabled[config.AddonNodeLocalDNS] {
		wanted = append(wanted, coredns(arch))
	}
	if enabled[config.AddonMetricsServer] {
		wanted = append(wanted, metricsServer())
	}
	if enabled[config.AddonNetworkPolicies] {
		wanted = append(wanted, networkPolicies())
	}
	if spec.Konnectivity.Enabled {
		wanted = append(wanted, konnectivity())
	}
	return wanted
}

func logRunner() component {
	return component{
		name: "kube-log-runner", version: logRunnerVersion, programs: []string{"kube-log-runner"},
		build: &build{recipe: "core", packages: []string{"k8s.io/component-base/logs/kube-log-runner"}, cpuSeconds: 5},
	}
}

func release(repository, version string) string {
	return "https://github.com/" + repository + "/releases/download/v" + version + "/"
}

func etcd(arch string) component {
	base := release("etcd-io/etcd", etcdVersion)
	return component{
		name: "etcd", version: etcdVersion, programs: []string{"etcd", "etcdutl"},
		downloads: []download{{url: base + "etcd-v" + etcdVersion + "-linux-" + arch + ".tar.gz", sumURL: base + "SHA256SUMS"}},
		build:     &build{recipe: "core", packages: []string{"go.etcd.io/etcd/server/v3", "go.etcd.io/etcd/etcdutl/v3"}, cpuSeconds: 60},
	}
}

func containerd(arch string) component {
	const module = "github.com/containerd/containerd/v2"
	url := release("containerd/containerd", containerdVersion) + "containerd-" + containerdVersion + "-linux-" + arch + ".tar.gz"
	return component{
		name: "containerd", version: containerdVersion, programs: []string{"containerd", "containerd-shim-runc-v2", "ctr"},
		downloads: []download{{url: url, sumURL: url + ".sha256sum"}},
		build: &build{
			recipe:     "core",
			packages:   []string{"./containerd", module + "/cmd/containerd-shim-runc-v2", module + "/cmd/ctr"},
			stamps:     []string{module + "/version.Version=v" + containerdVersion},
			cpuSeconds: 120,
		},
	}
}

func runc(arch string) component {
	base := release("opencontainers/runc", runcVersion)
	return component{
		name: "runc", version: runcVersion, programs: []string{"runc"},
		downloads: []download{{url: base + "runc." + arch, sumURL: base + "runc.sha256sum", program: "runc"}},
		build: &build{
			recipe: "runc", packages: []string{"github.com/opencontainers/runc"},
			tags: "seccomp,urfave_cli_no_docs,netgo,osusergo", cLibraries: []string{"libseccomp"}, cpuSeconds: 25,
		},
		condaPackage: "runc", olderOnConda: runcOnConda,
	}
}

func cni(arch string) component {
	const module = "github.com/containernetworking/plugins"
	url := release("containernetworking/plugins", cniVersion) + "cni-plugins-linux-" + arch + "-v" + cniVersion + ".tgz"
	return component{
		name: "cni", version: cniVersion, programs: nodeconfig.BasicPlugins(),
		downloads: []download{{url: url, sumURL: url + ".sha256"}},
		build: &build{
			recipe: "core",
			packages: []string{
				module + "/plugins/main/ptp", module + "/plugins/main/loopback",
				module + "/plugins/ipam/host-local", module + "/plugins/meta/portmap",
			},
			stamps:     []string{module + "/pkg/utils/buildversion.BuildVersion=v" + cniVersion},
			cpuSeconds: 10,
		},
	}
}

// furtherPlugins come from the same release as cni.
func furtherPlugins(arch string) component {
	further := cni(arch)
	further.name, further.programs = "cni-further", nodeconfig.FurtherPlugins()
	further.build.recipe, further.build.packages, further.build.cpuSeconds = "cni", nil, 20
	for _, name := range further.programs {
		kind := cmp.Or(map[string]string{"static": "ipam", "bandwidth": "meta", "sbr": "meta", "tuning": "meta"}[name], "main")
		further.build.packages = append(further.build.packages, "github.com/containernetworking/plugins/plugins/"+kind+"/"+name)
	}
	return further
}

func coredns(arch string) component {
	url := release("coredns/coredns", corednsVersion) + "coredns_" + corednsVersion + "_linux_" + arch + ".tgz"
	return component{
		name: "coredns", version: corednsVersion, programs: []string{"coredns"},
		downloads: []download{{url: url, sumURL: url + ".sha256"}},
		build:     &build{recipe: "core", packages: []string{"./coredns"}, cpuSeconds: 40},
	}
}

func metricsServer() component {
	return component{
		name: "metrics-server", version: metricsServerVersion, programs: []string{"metrics-server"},
		build: &build{
			recipe: "metrics-server", packages: []string{"sigs.k8s.io/metrics-server/cmd/metrics-server"},
			stamps: []string{"k8s.io/client-go/pkg/version.gitVersion=v" + metricsServerVersion}, cpuSeconds: 90,
		},
	}
}

func konnectivity() component {
	const module = "sigs.k8s.io/apiserver-network-proxy"
	return component{
		name: "konnectivity", version: konnectivityVersion, programs: []string{"konnectivity-server", "konnectivity-agent"},
		build: &build{recipe: "konnectivity", packages: []string{module + "/cmd/server", module + "/cmd/agent"}, cpuSeconds: 150},
	}
}

func networkPolicies() component {
	return component{
		name: "kube-network-policies", version: networkPoliciesVersion, programs: []string{"kube-network-policies"},
		build: &build{recipe: "kube-network-policies", packages: []string{"sigs.k8s.io/kube-network-policies/cmd"}, cpuSeconds: 40},
	}
}
