package cloud

import (
	"cmp"
	"context"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strconv"

	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// The interfaces of this file are for what only some providers can do.

// StateKeeper keeps a copy of the cluster's state, for drivers on other computers.
type StateKeeper interface {
	SaveState(ctx context.Context, state []byte) error
	// LoadState fails with fs.ErrNotExist if there is none.
	LoadState(ctx context.Context) ([]byte, error)
}

// Surveyor lists all that Destroy would remove of the cluster's own, and not only its machines.
type Surveyor interface {
	Owned(ctx context.Context) ([]Resource, error)
}

// VolumeKeeper has volumes of claims that outlive the machines. Destroy removes only those that were condemned.
type VolumeKeeper interface {
	// Volumes names those whose fate is open.
	Volumes(ctx context.Context) ([]string, error)
	// SettleVolumes condemns some volumes, and disowns others. The rest stay the cluster's, and Destroy names them.
	SettleVolumes(ctx context.Context, condemned, retained []string) error
}

// DiskKeeper has masters whose data disks can outlive their machines. Ensure attaches them again.
type DiskKeeper interface {
	KeepsDisk(ctx context.Context, master string) (bool, error)
}

// Snapshotter copies a whole cluster to and from a folder.
type Snapshotter interface {
	Snapshot(ctx context.Context, dir string) error
	// Clone leaves the machines stopped.
	Clone(ctx context.Context, dir string) error
}

// Fault is a way to break a machine.
type Fault string

// The faults. Ensure ends them all.
const (
	PowerOff  Fault = "power-off"
	Reboot    Fault = "reboot"
	Pause     Fault = "pause"
	Partition Fault = "partition"
	Heal      Fault = "heal"
)

// Breaker breaks and heals machines.
type Breaker interface {
	Fault(ctx context.Context, machine string, fault Fault) error
}

// The ways to break a disk. Heal and Ensure end them.
const (
	Detach   Fault = "detach"
	Fail     Fault = "fail"
	ReadOnly Fault = "read-only"
)

// DiskFaults lists them.
func DiskFaults() []Fault { return []Fault{Detach, Fail, ReadOnly} }

// Disk is a block device for a claim, which one machine at a time can have.
type Disk struct {
	Name string `json:"name"`
	// Claim is the one that it was made for, as namespace/name.
	Claim string `json:"claim,omitempty"`
	Zone  string `json:"zone"`
	// Size is in bytes, as is Used, which is what it takes of the host's disk.
	Size int64 `json:"size"`
	Used int64 `json:"used"`
	// Machine is the one that it is attached to, also while that is off.
	Machine string `json:"machine,omitempty"`
	Fault   Fault  `json:"fault,omitempty"`
}

// DiskHolder has disks that are part of the cluster. Snapshots hold them, and Destroy removes them.
type DiskHolder interface {
	Disks(ctx context.Context) ([]Disk, error)
	FaultDisk(ctx context.Context, disk string, fault Fault) error
}

// Freezer pauses a whole cluster in memory. Ensure thaws it too.
type Freezer interface {
	// Freeze leaves every machine that runs Paused.
	Freeze(ctx context.Context) error
	// Thaw lets every Paused machine run on, and starts none.
	Thaw(ctx context.Context) error
}

// Port is a port of the cluster that the host offers.
type Port struct {
	// Service reads namespace/name. It is empty for a port from the setting local.ports, whose Port is a NodePort
	// unless it has a Machine.
	Service  string     `json:"service,omitempty"`
	Protocol string     `json:"protocol"`
	Address  netip.Addr `json:"address,omitzero"`
	Port     int        `json:"port"`
	HostPort int        `json:"hostPort"`
	Machine  string     `json:"machine,omitempty"`
	// HostAddress is empty for 127.0.0.1.
	HostAddress string `json:"hostAddress,omitempty"`
}

// OnHost returns the address and port that the host listens on.
func (p Port) OnHost() string {
	return net.JoinHostPort(cmp.Or(p.HostAddress, "127.0.0.1"), strconv.Itoa(p.HostPort))
}

// Publisher offers ports of the cluster on the host.
type Publisher interface {
	Published(ctx context.Context) ([]Port, error)
}

// NetworkRunner starts a program of the host inside the cluster's network.
type NetworkRunner interface {
	StartInNetwork(ctx context.Context, command *exec.Cmd) error
}

// LogReader reads /var/log of a machine whose agent does not answer.
type LogReader interface {
	ReadLogs(machine string, read func(fs.FS) error) error
}

// LayerSharer has machines that get a layer from any master on this computer, with no copy.
type LayerSharer interface {
	// HeldLayers lists those that this cluster's masters could get.
	HeldLayers() []layerstore.Held
}

// Resumer has a process of its own for each cluster, and starts it again if it has died.
type Resumer interface {
	Resume(ctx context.Context) error
}

// Carrier has machines that are not on a network, and hands the driver's requests to them itself.
type Carrier interface {
	// ToAgent trusts only the agent with the key, which is one that AgentKey has returned.
	ToAgent(machine Machine, key string) http.RoundTripper
	ToAPI() http.RoundTripper
}
