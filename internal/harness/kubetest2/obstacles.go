package kubetest2

import (
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/harness/legacy"
	"github.com/kube-up/kube-up/internal/parse/strictyaml"
	"github.com/kube-up/kube-up/pkg/config"
)

// keepNodes, if false, asks the scripts to remove only a part of the cluster.
const keepNodes = "KUBE_DELETE_NODES"

// subject is variables that choose what a job tests. The settings only warn of them, since an environment may hold them
// by chance, but a job that ran without one would pass for the wrong reason.
type subject struct {
	patterns, reason string
	// onGCE is true if that provider honours them.
	onGCE bool
}

func subjects() []subject {
	return []subject{
		{"NODE_ACCELERATORS", "local machines have no GPUs: add --provider gce", true},
		{"NODE_LOCAL_SSDS NODE_LOCAL_SSDS_EXT", "local machines have no further disks: add --provider gce", true},
		{"MULTIZONE MULTIMASTER NUM_ADDITIONAL_NODES", "only the gce provider makes pools of it: add --provider gce, or list the pools in a config file", true},
		{"GCE_GLBC_IMAGE CUSTOM_INGRESS_YAML", "kube-up has no ingress controller: drop it, and pass the controller's manifests with --addons", false},
		{"*CUSTOM_NETD_YAML *CUSTOM_CALICO_NODE_DAEMONSET_YAML *CUSTOM_TYPHA_DEPLOYMENT_YAML", "kube-up does not ship that addon: drop it, and pass the manifests with --addons", false},
		{"ETCD_VERSION TEST_ETCD_VERSION", "masters run kube-up's own etcd: drop it, and name yours in KUBE_UP_EXTRA_PROGRAMS", false},
		{"NUM_WINDOWS_NODES", "kube-up makes no Windows nodes: drop it", false},
		{
			"*_INSTALL_CONTAINERD_VERSION *_INSTALL_RUNC_VERSION CNI_VERSION",
			"machines run kube-up's own containerd, runc and CNI plugins: drop it, and name your programs in KUBE_UP_EXTRA_PROGRAMS", false,
		},
		{"NODE_PROBLEM_DETECTOR_VERSION NODE_PROBLEM_DETECTOR_RELEASE_PATH", "kube-up installs no build of node-problem-detector: drop it, and pass yours with --addons", false},
		{"ENABLE_AUTH_PROVIDER_GCP", "kube-up installs no credential provider: drop it, and put logins under registries in a config file", false},
		{"NODE_LOCAL_SSDS_EPHEMERAL", "the kubelet and containerd always use the boot disk: drop it", false},
		{"ENABLE_LEGACY_ABAC", "authorization is always Node and RBAC: drop it", false},
	}
}

func (s subject) has(name string) bool {
	return slices.ContainsFunc(strings.Fields(s.patterns), func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// isOff reports whether a value asks for nothing.
func isOff(value string) bool {
	on, err := strictyaml.ParseBool(value)
	return value == "" || err == nil && !on
}

// Obstacles lists what stops a run whose settings are valid. A dry run only shows them.
func (f *Flags) Obstacles(spec config.Spec) (problems config.Problems) {
	add := func(setting, message string) {
		problems = append(problems, config.Problem{Setting: setting, Message: message})
	}
	values := f.values()
	for _, name := range f.refusedVariables(spec) {
		at := slices.IndexFunc(subjects(), func(s subject) bool { return s.has(name) })
		add(f.spelling(name), subjects()[at].reason)
	}
	if f.Down && values[keepNodes] != "" && isOff(values[keepNodes]) {
		add(keepNodes, "kube-up removes only whole clusters: drop it, or drop --down")
	}
	if (f.Build || f.Up) && !f.targetsMachines(spec) {
		add("--target-build-arch", "the machines are linux/"+legacy.MachineArch(spec)+": name that, or on GCE choose machine types of the other architecture")
	}
	if f.Build {
		if reason := whyNotBuild(f.Root()); reason != "" {
			add("--repo-root", reason)
		}
	}
	// Under Prow the credentials' own project is the CI system's, and not one for a job's machines.
	leases := len(f.given("legacy-mode", "boskos-location", "boskos-resource-type", "boskos-acquire-timeout-seconds", "boskos-heartbeat-interval-seconds")) > 0
	if f.Up && leases && spec.Provider == config.ProviderGCE && spec.GCE.Project == "" {
		add("--gcp-project", "the job expects a project from Boskos, and kube-up leases none: name one")
	}
	if _, err := exec.LookPath(f.testerProgram()); err != nil && f.Test != "" && f.Test != builtInTester {
		add("--test", f.testerProgram()+" is not on PATH: install it from sigs.k8s.io/kubetest2")
	}
	return problems
}

// refusedVariables names those of the command line that choose a subject which the cluster would lack.
func (f *Flags) refusedVariables(spec config.Spec) (names []string) {
	for name, value := range f.values() {
		lacked := func(s subject) bool { return s.has(name) && (!s.onGCE || spec.Provider != config.ProviderGCE) }
		if f.Up && !isOff(value) && slices.ContainsFunc(subjects(), lacked) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (f *Flags) targetsMachines(spec config.Spec) bool {
	platforms := strings.Fields(strings.ReplaceAll(f.targetBuildArch, ",", " "))
	return len(platforms) == 0 || slices.Contains(platforms, "linux/"+legacy.MachineArch(spec))
}
