package config

import (
	"fmt"
	"time"
)

// FormatVersion is the version of the config file that this release writes.
const FormatVersion = 1

// The providers.
const (
	ProviderLocal = "local"
	ProviderGCE   = "gce"
)

// MasterPool and DefaultPool name the two pools that every cluster has.
const (
	MasterPool  = "master"
	DefaultPool = "minion"
)

// Spec is every setting of a cluster, and the shape of the config file.
type Spec struct {
	Version  int    `json:"version"`
	Name     string `json:"name"`
	Provider string `json:"provider"`
	// Prefix starts every machine's name. It defaults to Name, and clones keep it.
	Prefix string `json:"prefix,omitempty"`
	// Kubernetes is a version, or the absolute path of a directory of binaries or a server tarball. It may also name a
	// version: 1.37, stable, latest, stable-1.36, ci/latest or default. A cluster stores the full version, and keeps it.
	Kubernetes string `json:"kubernetes"`

	Masters Pool   `json:"masters"`
	Nodes   Pool   `json:"nodes"`
	Pools   []Pool `json:"pools,omitempty"`

	Network Network `json:"network"`
	// FeatureGates go to every Kubernetes component but the cloud-controller-manager, which has its own.
	FeatureGates map[string]bool `json:"featureGates,omitempty"`

	Etcd                   Etcd                   `json:"etcd"`
	APIServer              APIServer              `json:"apiServer"`
	ControllerManager      Component              `json:"controllerManager"`
	CloudControllerManager CloudControllerManager `json:"cloudControllerManager"`
	Scheduler              Scheduler              `json:"scheduler"`
	AddonManager           Component              `json:"addonManager"`
	Konnectivity           Konnectivity           `json:"konnectivity"`
	Kubelet                Kubelet                `json:"kubelet"`
	KubeProxy              KubeProxy              `json:"kubeProxy"`
	Containerd             Containerd             `json:"containerd"`

	Addons       Addons       `json:"addons"`
	Registries   []Registry   `json:"registries,omitempty"`
	Groups       Groups       `json:"groups"`
	Logs         Logs         `json:"logs"`
	Certificates Certificates `json:"certificates"`
	Validation   Validation   `json:"validation,omitzero"`
	// StockBoot leaves out the shortcuts by which a boot is quicker than a stock cluster's, such as freeing old leases.
	StockBoot bool `json:"stockBoot,omitempty"`

	Local Local `json:"local,omitzero"`
	GCE   GCE   `json:"gce,omitzero"`
}

// Pool is a group of alike machines.
type Pool struct {
	Name  string `json:"name,omitempty"`
	Count int    `json:"count"`
	// MachineNames follow the prefix in the names of a local pool's first machines, in place of POOL-N.
	MachineNames []string `json:"machineNames,omitempty"`
	// MachineType is a GCE type such as e2-standard-2. CPU and Memory are quantities that override its size.
	// A local machine with none of the three has no limit.
	MachineType string            `json:"machineType,omitempty"`
	CPU         string            `json:"cpu,omitempty"`
	Memory      string            `json:"memory,omitempty"`
	Zone        string            `json:"zone,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	// Taints read key=value:Effect.
	Taints []string `json:"taints,omitempty"`
	// Schedulable leaves the control-plane taint off the masters, also when there are workers.
	Schedulable bool `json:"schedulable,omitempty"`
	// KubeletArgs and KubeletConfig go on top of the cluster's kubelet settings.
	KubeletArgs   []string       `json:"kubeletArgs,omitempty"`
	KubeletConfig map[string]any `json:"kubeletConfig,omitempty"`
}

// AllPools returns the masters, the default workers and the further pools, each with its name set.
func (s *Spec) AllPools() []Pool {
	masters, nodes := s.Masters, s.Nodes
	masters.Name, nodes.Name = MasterPool, DefaultPool
	return append([]Pool{masters, nodes}, s.Pools...)
}

// Workers counts the machines that are not masters.
func (s *Spec) Workers() int {
	count := s.Nodes.Count
	for _, pool := range s.Pools {
		count += pool.Count
	}
	return count
}

// Network holds the cluster's address ranges, in CIDR form, and its DNS settings.
type Network struct {
	NodeRange    string `json:"nodeRange"`
	PodRange     string `json:"podRange"`
	ServiceRange string `json:"serviceRange"`
	// NodeMaskSize is the prefix length of each node's share of PodRange.
	NodeMaskSize int `json:"nodeMaskSize"`
	// IPAliases makes the cloud assign and route each machine's pod range, in place of the route controller.
	IPAliases bool `json:"ipAliases,omitempty"`
	// DNSAddress defaults to the tenth address of ServiceRange.
	DNSAddress string `json:"dnsAddress,omitempty"`
	DNSDomain  string `json:"dnsDomain"`
	// CNI is none for a cluster whose pod network the user installs.
	CNI string `json:"cni,omitempty"`
	// IPFamily is ipv4, which is the default, ipv6, dual or dual-ipv6-first.
	IPFamily string `json:"ipFamily,omitempty"`
	// IPv6 is for the families other than ipv4.
	IPv6 IPv6Ranges `json:"ipv6,omitzero"`
}

// IPv6Ranges are Network's ranges for IPv6.
type IPv6Ranges struct {
	NodeRange    string `json:"nodeRange,omitempty"`
	PodRange     string `json:"podRange,omitempty"`
	ServiceRange string `json:"serviceRange,omitempty"`
	NodeMaskSize int    `json:"nodeMaskSize,omitempty"`
}

// Component holds what every static pod can be given.
type Component struct {
	// Args are --flag or --flag=value words. They replace generated flags of the same name.
	Args          []string          `json:"args,omitempty"`
	Env           map[string]string `json:"env,omitempty"`
	CPURequest    string            `json:"cpuRequest,omitempty"`
	MemoryRequest string            `json:"memoryRequest,omitempty"`
	// User and Group are the ids that the pod runs as; 0 is root.
	User  int64 `json:"user"`
	Group int64 `json:"group"`
	// LogOwner owns the log of a pod that runs as root.
	LogOwner int64 `json:"logOwner,omitempty"`
	// LivenessDelay is the number of seconds before the first liveness probe.
	LivenessDelay int `json:"livenessDelay,omitempty"`
	// Files and Volumes are what the pod sees besides kube-up's own.
	Files   []File   `json:"files,omitempty"`
	Volumes []Volume `json:"volumes,omitempty"`
}

// File is a file that only one component reads. It is secret.
type File struct {
	// Path is where the component finds it.
	Path string `json:"path"`
	// Content is its text, unless From names a file of this computer.
	Content string `json:"content,omitempty"`
	From    string `json:"from,omitempty"`
}

// Volume shows a component a path of its machine.
type Volume struct {
	Machine string `json:"machine"`
	// Path is where the component finds it, by default at the same path.
	Path     string `json:"path,omitempty"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	// Type is that of a hostPath volume. With none, a path that does not exist becomes a folder of the component's user.
	Type string `json:"type,omitempty"`
}

// Etcd configures the cluster's store.
type Etcd struct {
	Component `json:",inline"`
	// Events keeps events in a second etcd.
	Events bool `json:"events,omitempty"`
	// UnsafeNoFsync is faster, and loses data if the host loses power.
	UnsafeNoFsync bool `json:"unsafeNoFsync,omitempty"`
}

// APIServer configures kube-apiserver.
type APIServer struct {
	Component `json:",inline"`
	// Audit turns the audit log on, with AuditPolicy (YAML text) or else the built-in policy.
	Audit       bool   `json:"audit,omitempty"`
	AuditPolicy string `json:"auditPolicy,omitempty"`
	// EncryptionConfig is an EncryptionConfiguration as YAML text. It is secret.
	EncryptionConfig string `json:"encryptionConfig,omitempty"`
	// Port is where it listens on a local cluster's masters, in place of 443.
	Port int `json:"port,omitempty"`
	// CertSANs are further names and addresses in the serving certificate.
	CertSANs []string `json:"certSANs,omitempty"`
}

// CloudControllerManager configures the provider's cloud-controller-manager.
type CloudControllerManager struct {
	Component    `json:",inline"`
	FeatureGates map[string]bool `json:"featureGates,omitempty"`
}

// Scheduler configures kube-scheduler.
type Scheduler struct {
	Component `json:",inline"`
	// Config is a KubeSchedulerConfiguration as YAML text.
	Config string `json:"config,omitempty"`
}

// Konnectivity configures the tunnel from the API server to the nodes.
type Konnectivity struct {
	Component `json:",inline"`
	Enabled   bool `json:"enabled,omitempty"`
	// Mode is grpc or http-connect.
	Mode string `json:"mode"`
}

// Kubelet configures every kubelet.
type Kubelet struct {
	Args []string          `json:"args,omitempty"`
	Env  map[string]string `json:"env,omitempty"`
	// Config holds KubeletConfiguration fields, which replace the generated ones.
	Config map[string]any `json:"config,omitempty"`
}

// The ways to run kube-proxy.
const (
	RunAsStaticPod = "static-pod"
	RunAsDaemonSet = "daemonset"
	RunAsNone      = "none"
)

// KubeProxy configures kube-proxy.
type KubeProxy struct {
	Component `json:",inline"`
	// Mode is nftables, iptables or ipvs.
	Mode  string `json:"mode"`
	RunAs string `json:"runAs"`
}

// Containerd configures the container runtime.
type Containerd struct {
	LogLevel string `json:"logLevel,omitempty"`
	// MaxLogLine is the longest container log line, in bytes.
	MaxLogLine int `json:"maxLogLine,omitempty"`
	// TestHandler adds the runtime handler that Kubernetes' RuntimeClass tests use.
	TestHandler bool `json:"testHandler,omitempty"`
	// SandboxImage replaces the built-in pause image.
	SandboxImage string `json:"sandboxImage,omitempty"`
	// Patch is TOML text that is merged into the generated config.
	Patch string `json:"patch,omitempty"`
}

// Addons chooses what the addon manager installs.
type Addons struct {
	// Enabled switches the catalogue's addons on and off by name. An absent one is off.
	Enabled map[string]bool `json:"enabled,omitempty" merge:"keys"`
	// Dirs are absolute paths of folders of the user's manifests.
	Dirs           []string `json:"dirs,omitempty"`
	DNSMemoryLimit string   `json:"dnsMemoryLimit,omitempty"`
	// LocalDNSAddress is where NodeLocal DNS listens.
	LocalDNSAddress string `json:"localDNSAddress,omitempty"`
}

// Registry says how containerd reaches one image registry.
type Registry struct {
	// Host is the registry as image names spell it. localhost:PORT means the host's loopback.
	Host string `json:"host"`
	// Mirrors are URLs tried before the registry itself.
	Mirrors []string `json:"mirrors,omitempty"`
	// CA is a PEM certificate to trust.
	CA string `json:"ca,omitempty"`
	// PlainHTTP reaches the registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// Username and Password are secret.
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
}

// Groups are the group ids that share files between components; 0 means none.
type Groups struct {
	PKIReaders         int64 `json:"pkiReaders"`
	LogReaders         int64 `json:"logReaders"`
	KonnectivitySocket int64 `json:"konnectivitySocket"`
}

// Logs says how the files in /var/log rotate.
type Logs struct {
	// MaxSize is a quantity; 0 turns rotation off.
	MaxSize string `json:"maxSize"`
	Keep    int    `json:"keep"`
	// Group is the logs' group where Groups.LogReaders does not apply.
	Group int64 `json:"group,omitempty"`
}

// Certificates configures the certificates that kube-up issues.
type Certificates struct {
	Lifetime Duration `json:"lifetime"`
	// KubeadmPaths also puts the keys and kubeconfigs where kubeadm does, for the components that it shows them to.
	KubeadmPaths bool `json:"kubeadmPaths,omitempty"`
}

// Validation loosens what counts as a healthy cluster.
type Validation struct {
	AllowedNotReadyNodes int `json:"allowedNotReadyNodes,omitempty"`
}

// Local holds the settings of the local provider.
type Local struct {
	// APIPort is the host loopback port of the API server; 0 picks a free one.
	APIPort int `json:"apiPort,omitempty"`
	// APIAddress is the host's address for that port, in place of loopback.
	APIAddress string  `json:"apiAddress,omitempty"`
	Mounts     []Mount `json:"mounts,omitempty"`
	Ports      []Port  `json:"ports,omitempty"`
	// HostPorts are TCP ports on the host's loopback that the cluster may reach.
	HostPorts []int `json:"hostPorts,omitempty"`
	// Reachable are ranges that stay reachable when KUBE_UP_ISOLATED closes the way out.
	Reachable []string `json:"reachable,omitempty"`
	// DNSSearch is the machines' search list, which pods inherit.
	DNSSearch []string `json:"dnsSearch,omitempty"`
	// Registry is the cluster's own. It runs if it has a port or an alias.
	Registry LocalRegistry `json:"registry,omitzero"`
	// PullThroughCache keeps the public images that machines pull, for all clusters that have this on.
	PullThroughCache bool `json:"pullThroughCache,omitempty"`
	// EqualShares gives masters no more of the host's processors than workers, and starts all workers at once.
	EqualShares bool `json:"equalShares,omitempty"`
}

// LocalRegistry is an image registry that belongs to a local cluster.
type LocalRegistry struct {
	// Port is where the host's loopback offers it. The host and pods both name it localhost:PORT.
	Port int `json:"port,omitempty"`
	// Aliases are further hosts, as image names spell them, that pods pull from it.
	Aliases []string `json:"aliases,omitempty"`
}

// Mount shows a host folder or file on every machine, or on those of one pool.
type Mount struct {
	Host     string `json:"host"`
	Machine  string `json:"machine"`
	ReadOnly bool   `json:"readOnly,omitempty"`
	Pool     string `json:"pool,omitempty"`
	// Propagation is HostToContainer, which is the default, None or Bidirectional.
	Propagation string `json:"propagation,omitempty"`
	// Create makes a folder on the host if nothing is there.
	Create bool `json:"create,omitempty"`
}

// Port publishes a NodePort, or any port of one machine, on a port of the host.
type Port struct {
	Host     int `json:"host"`
	NodePort int `json:"nodePort"`
	// Protocol is TCP or UDP.
	Protocol string `json:"protocol,omitempty"`
	// Machine, a name without the prefix, and MachinePort take the place of NodePort. A Host of 0 then picks a free port.
	Machine     string `json:"machine,omitempty"`
	MachinePort int    `json:"machinePort,omitempty"`
	// Address is the host's address to listen on, in place of loopback.
	Address string `json:"address,omitempty"`
}

// Duration is a time.Duration written as text, such as 8760h.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a duration, such as 90m or 8760h", text)
	}
	*d = Duration(parsed)
	return nil
}
