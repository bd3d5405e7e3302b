// Package render turns a NodeConfig into the files and commands of one machine. It does no I/O.
package render

import (
	"io/fs"
	"net/netip"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

// Input is all that a machine's files depend on.
type Input struct {
	Config  nodeconfig.NodeConfig
	Machine Machine
	Secrets Secrets
}

// Machine holds what the agent observed about its machine.
type Machine struct {
	Name    string
	Address netip.Addr
	// CPUs and MemoryBytes are what the kubelet will detect, which on a local machine is the host's.
	CPUs        int
	MemoryBytes int64
	// Systemd is true where systemd manages the cgroups.
	Systemd bool
	// Namespaced is true on a machine that shares its kernel and disk with a host.
	Namespaced bool
	// Unprivileged is true in a user namespace, where root is not the kernel's.
	Unprivileged bool
	// KeptOOMScore is the machine's OOM score where no process may lower it, as in a container without CAP_SYS_RESOURCE.
	// A component that asked for a lower one would try for 200 ms.
	KeptOOMScore *int32
	// Overlay is true where containerd's folder can hold overlay mounts.
	Overlay bool
	// ResolvConf is the resolver file for pods; it names no loopback server.
	ResolvConf string
	// MetadataHost is the agent's GCE_METADATA_HOST, if it has one.
	MetadataHost string
	// FoundEtcd lists, like JoinEtcd, the members with which this master began. It defaults to the config's founders.
	FoundEtcd []string
	// JoinEtcd makes a new master join running etcd clusters. It lists the main instance's members, the new one
	// included, as NAME=PEER_URL; the instance for events gets the same list with its own port.
	JoinEtcd []string
}

// Secrets are the keys and private settings of one machine.
type Secrets struct {
	// Roots are only on masters.
	Roots *pki.Roots `json:"roots,omitempty"`
	// Certificates answer Identities, by name.
	Certificates map[string]pki.KeyPair `json:"certificates,omitempty"`
	// BootstrapToken is only on workers.
	BootstrapToken string `json:"bootstrapToken,omitempty"`
	// Private holds the secret settings, which the NodeConfig leaves out.
	Private nodeconfig.Private `json:"private"`
}

// Kind says how a File is put in place.
type Kind int

// The kinds of File.
const (
	Regular Kind = iota
	Directory
	// Log is created empty if absent and never truncated.
	Log
	// NewDirectory and NewFile are made, empty, if nothing is there. What is there stays as it is.
	NewDirectory
	NewFile
)

// Stage says when a File may be put in place.
type Stage int

// The stages of a boot.
const (
	// Boot files need no credentials of the cluster.
	Boot Stage = iota
	// Joined files come before the kubelet starts.
	Joined
	// APIReady files are the pods that need the API server. They are put in place while it starts, and their
	// programs wait for APIReadyFile.
	APIReady
	// APIOpen files are pods that need only the bootstrap objects, and start when the workers do.
	APIOpen
)

// APIReadyFile appears once this master's API server is ready and the bootstrap objects are applied. A reboot
// removes it.
const APIReadyFile = "/run/kube-up/gate/api-ready"

// File is a file or folder of the machine. Missing parent folders are root's, with mode 0755.
type File struct {
	Path     string
	Kind     Kind
	Stage    Stage
	Mode     fs.FileMode
	UID, GID int
	Data     []byte
}

// Daemon is a program that the agent supervises.
type Daemon struct {
	Name string
	// Args start with the program's path.
	Args []string
	Env  []string
	Log  string
	// Fingerprint changes when the daemon must restart: with its program, arguments or files.
	Fingerprint string
}

// Output is what a machine should hold and run.
type Output struct {
	// Files come in the order to write them in: static pods after all that they mount.
	Files      []File
	Containerd Daemon
	Kubelet    Daemon
	// Bootstrap holds the manifests that a master applies before it writes APIReadyFile.
	Bootstrap [][]byte
}
