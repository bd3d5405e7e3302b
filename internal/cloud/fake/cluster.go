package fake

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// Cluster is all that a provider holds of one cluster. Its exported fields are what a snapshot copies.
type Cluster struct {
	world *World
	// Key is the cluster's folder, or PROJECT/PREFIX.
	Key string `json:"-"`
	ID  string
	// Masters are the fixed names and addresses that Prepare gave out.
	Masters  []nodeconfig.Master
	Machines []*Machine
	Metadata map[string][]byte
	// Files are those of the last plan, and State is the copy that a remote provider keeps.
	Files   map[string][]byte
	State   []byte
	Objects Objects
	// Replaced names the machines whose agents were replaced in place, in order.
	Replaced []string
	// Members are etcd's, and Restored is the revision of the last snapshot that it took up.
	Members  []*Member
	Restored int64
	// Detached are the masters whose machines are gone and whose disks are not.
	Detached map[string]*Machine
	// Disks are those of claims. Only a test makes them.
	Disks []cloud.Disk
}

// Objects are what etcd holds.
type Objects struct {
	Nodes map[string]*corev1.Node
	// Claims maps each claim to the machine that holds its volume.
	Claims map[string]string
	// Pods maps each pod to its machine. A budget keeps the guarded ones from being evicted.
	Pods    map[string]string
	Guarded []string
	// Addons are the user's manifests that the addon manager has installed.
	Addons map[string][]byte
	// Data stands for all else that the user has written.
	Data map[string]string
}

// Machine is a machine with its disk.
type Machine struct {
	cloud.Machine
	Partitioned bool
	// Hung keeps the agent from answering, whatever is done to the machine.
	Hung   bool
	Booted time.Time
	Boots  int
	// Level is that of the running agent, and Replaced when it took another's place.
	Level    int
	Replaced time.Time
	// Stored is what the agent keeps.
	Stored agentapi.Apply
	// Staged holds etcd snapshots by revision.
	Staged map[int64][]byte
	Images []string
	Etcd   Etcd
	// Archives is what a master lists.
	Archives agentapi.Images
	// BlobsTaken counts those that drivers have sent a master.
	BlobsTaken int
	// Left is set on a master from a request to leave until its next config or boot.
	Left bool
	// Grace is how long its application takes to end. EndsAt is set from a shutdown until the next config or boot.
	Grace  time.Duration
	EndsAt time.Time
	// Ended is set once the application has ended in its own time.
	Ended bool
	// Holds counts the drivers that hold a master's controllers.
	Holds int `json:"-"`
	// Erasures counts how often its disk was lost. The agent's key is another each time.
	Erasures int
}

func (m *Machine) key() string { return fmt.Sprintf("key %d of %s", m.Erasures, m.ID) }

// EraseDisk leaves a machine off, and with nothing on its disk.
func (m *Machine) EraseDisk() {
	*m = Machine{Machine: m.Machine, Erasures: m.Erasures + 1}
	m.State = cloud.Stopped
}

// Delete removes a machine behind the driver's back.
func (c *Cluster) Delete(name string, keepDisk bool) {
	if keepDisk {
		put(&c.Detached, name, c.Machine(name))
	}
	c.Machines = slices.DeleteFunc(c.Machines, func(m *Machine) bool { return m.Name == name })
}

// Machine returns the machine of a name, or nil.
func (c *Cluster) Machine(name string) *Machine {
	if at := slices.IndexFunc(c.Machines, func(m *Machine) bool { return m.Name == name }); at >= 0 {
		return c.Machines[at]
	}
	return nil
}

// Pool returns a pool's machines, oldest first.
func (c *Cluster) Pool(name string) []*Machine {
	return slices.DeleteFunc(slices.Clone(c.Machines), func(m *Machine) bool { return m.Pool != name })
}

// APIUp reports whether etcd has a quorum and a master serves.
func (c *Cluster) APIUp() bool {
	return c.hasQuorum() && slices.ContainsFunc(c.Machines, func(m *Machine) bool { return isMaster(m) && c.serves(m) })
}

func (c *Cluster) crashing(m *Machine) string {
	if c.world.Crashes == nil {
		return ""
	}
	return c.world.Crashes(m)
}

// serves reports whether a machine runs its components and can be reached by the others.
func (c *Cluster) serves(m *Machine) bool {
	return m.State == cloud.Running && !m.Partitioned && (!isMaster(m) || c.votes(m) && !m.Left) && c.crashing(m) == ""
}

// takeMetadata does what an agent does first: it takes the newer of two configs. It returns that of the metadata.
func (c *Cluster) takeMetadata(m *Machine) (fromMetadata nodeconfig.NodeConfig) {
	if err := json.Unmarshal(c.Metadata[m.Pool], &fromMetadata); err != nil {
		c.world.offend("%s boots with no config: %v", m.Name, err)
	}
	if fromMetadata.Generation > m.Stored.Config.Generation || fromMetadata.ClusterID != m.Stored.Config.ClusterID {
		m.Stored.Config = fromMetadata
	}
	return fromMetadata
}

// boot starts the agent that the metadata names, which takes up a staged restore that its config names.
func (c *Cluster) boot(m *Machine) {
	m.State, m.Booted, m.Replaced, m.Left = cloud.Running, time.Now(), time.Time{}, false
	m.Boots++
	m.EndsAt = time.Time{}
	m.Level = levelIn(c.takeMetadata(m))
	if staged, ok := m.Staged[m.Stored.Config.RestoreRevision]; ok {
		if c.Restored != m.Stored.Config.RestoreRevision {
			c.Restored, c.Objects = m.Stored.Config.RestoreRevision, Objects{}
			if err := json.Unmarshal(staged, &c.Objects); err != nil {
				c.world.offend("%s restores a damaged snapshot: %v", m.Name, err)
			}
			c.foundEtcd(m.Stored.Config.Cloud.Masters)
		}
		c.startEmpty(m)
		delete(m.Staged, m.Stored.Config.RestoreRevision)
	}
}

// settle does what kubelets and controllers would.
func (c *Cluster) settle() {
	if c.settleEtcd(); !c.APIUp() {
		return
	}
	maps.DeleteFunc(c.Objects.Nodes, func(name string, _ *corev1.Node) bool { return c.Machine(name) == nil })
	for _, m := range slices.Backward(c.Machines) {
		if !c.serves(m) {
			continue
		}
		if c.Objects.Nodes[m.Name] == nil {
			put(&c.Objects.Nodes, m.Name, register(m))
		}
		if isMaster(m) {
			c.Objects.Addons = m.Stored.Private.Addons
		}
	}
}

// register makes a Node as a kubelet does, which sets the pool's labels and taints only then.
func register(m *Machine) *corev1.Node {
	pool := m.Stored.Config.PoolSpec()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.Name, Labels: maps.Clone(pool.Labels)},
		Spec:       corev1.NodeSpec{ProviderID: "fake://" + m.ID, PodCIDR: "10.64.0.0/24"},
	}
	taints := pool.Taints
	if isMaster(m) {
		put(&node.Labels, controlPlaneRole, "")
		if m.Stored.Config.Spec.Workers() > 0 {
			taints = append([]string{controlPlaneRole + ":NoSchedule"}, taints...)
		}
	}
	for _, text := range taints {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return node
}

// copyTo returns the cluster as a power cut would leave it, and shares nothing with it.
func (c *Cluster) copyTo(key string) (*Cluster, error) {
	clone := &Cluster{world: c.world, Key: key}
	data, err := json.Marshal(c)
	if err == nil {
		err = json.Unmarshal(data, clone)
	}
	for _, m := range clone.Machines {
		m.State, m.Partitioned = cloud.Stopped, false
	}
	return clone, err
}
