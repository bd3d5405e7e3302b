package fake

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// Member is one member of the cluster's etcd.
type Member struct {
	ID      int
	Address netip.Addr
	Learner bool
	// Ran is set once a disk has held the member's data.
	Ran bool
}

// Etcd is what a master's disk holds of etcd.
type Etcd struct {
	// Member is the id of the member whose data it has, or 0.
	Member int
	// Started is the agent's memory of having had data.
	Started bool
}

func (c *Cluster) memberAt(address netip.Addr) *Member {
	if at := slices.IndexFunc(c.Members, func(member *Member) bool { return member.Address == address }); at >= 0 {
		return c.Members[at]
	}
	return nil
}

// memberOf returns the member whose data a machine has, unless that has been removed.
func (c *Cluster) memberOf(m *Machine) *Member {
	if member := c.memberAt(m.Address); member != nil && member.ID == m.Etcd.Member {
		return member
	}
	return nil
}

func (c *Cluster) runsEtcd(m *Machine) bool {
	return m.State == cloud.Running && m.Stored.Roots != nil && c.crashing(m) != "etcd"
}

func (c *Cluster) votes(m *Machine) bool {
	member := c.memberOf(m)
	return member != nil && !member.Learner && c.runsEtcd(m) && !m.Partitioned
}

// voters counts the voting members but one, and those of them that are up.
func (c *Cluster) voters(but *Member) (all, up int) {
	for _, member := range c.Members {
		if member.Learner || member == but {
			continue
		}
		all++
		if slices.ContainsFunc(c.Machines, func(m *Machine) bool { return m.Address == member.Address && c.votes(m) }) {
			up++
		}
	}
	return all, up
}

func (c *Cluster) hasQuorum() bool {
	all, up := c.voters(nil)
	return up > all/2
}

func mayFound(m *Machine) bool {
	at := slices.IndexFunc(m.Stored.Config.Cloud.Masters, func(master nodeconfig.Master) bool { return master.Name == m.Name })
	return !m.Etcd.Started && at >= 0 && at < m.Stored.Config.Founders
}

func lacksData(m *Machine) bool { return isMaster(m) && m.Etcd.Member == 0 && !mayFound(m) }

func (c *Cluster) foundEtcd(masters []nodeconfig.Master) {
	c.Members = nil
	for _, master := range masters {
		c.addMember(master.Address).Learner = false
	}
}

func (c *Cluster) addMember(address netip.Addr) *Member {
	c.world.lastID++
	c.Members = append(c.Members, &Member{ID: c.world.lastID, Address: address, Learner: true})
	return c.Members[len(c.Members)-1]
}

// startEmpty gives an empty disk the member at its address.
func (c *Cluster) startEmpty(m *Machine) {
	member := c.memberAt(m.Address)
	if member == nil || member.Ran {
		c.world.offend("%s starts etcd from nothing, as a member that has run or as a cluster of its own", m.Name)
		member = &Member{ID: -1}
	}
	member.Ran, m.Etcd = true, Etcd{Member: member.ID, Started: true}
}

// settleEtcd does what the masters' agents would, until none can do more.
func (c *Cluster) settleEtcd() {
	for slices.ContainsFunc(c.Pool(config.MasterPool), c.advance) {
	}
}

// advance takes one of an agent's steps towards a vote, under etcd's rules, and reports whether there was one.
func (c *Cluster) advance(m *Machine) bool {
	if m.State != cloud.Running || m.Stored.Roots == nil || m.Left {
		return false
	}
	member := c.memberAt(m.Address)
	all, up := c.voters(nil)
	switch {
	case m.Etcd.Member == 0 && mayFound(m):
		if told := m.Stored.Config; c.Members == nil {
			c.foundEtcd(told.Cloud.Masters[:min(told.Founders, len(told.Cloud.Masters))])
		}
		c.startEmpty(m)
	case m.Partitioned || up <= all/2:
		return false
	case m.Etcd.Member != 0:
		if c.memberOf(m) == nil || !member.Learner || !c.runsEtcd(m) {
			return false
		}
		member.Learner = false
	case member != nil:
		return c.removeMember(member) == nil
	case up < all || slices.ContainsFunc(c.Members, func(other *Member) bool { return other.Learner || !knows(m, other.Address) }):
		return false
	default:
		c.addMember(m.Address)
		c.startEmpty(m)
		m.Images = slices.Clone(c.Machines[slices.IndexFunc(c.Machines, c.votes)].Images)
	}
	return true
}

func knows(m *Machine, address netip.Addr) bool {
	return slices.ContainsFunc(m.Stored.Config.Cloud.Masters, func(master nodeconfig.Master) bool { return master.Address == address })
}

func (c *Cluster) removeMember(member *Member) error {
	if all, up := c.voters(member); up <= all/2 {
		c.world.offend("the removal of the member at %s would have cost the quorum", member.Address)
		return errors.New("etcdserver: unhealthy cluster")
	}
	c.Members = slices.DeleteFunc(c.Members, func(other *Member) bool { return other == member })
	return nil
}

// removeFor answers a driver that asks one master to remove another's member.
func (c *Cluster) removeFor(m *Machine, address netip.Addr) error {
	member := c.memberAt(address)
	switch {
	case address == m.Address || !c.votes(m) || !c.hasQuorum():
		return errors.New("etcdserver: request timed out")
	case member == nil:
		return nil
	case slices.ContainsFunc(c.Machines, func(other *Machine) bool { return other.Address == address && c.serves(other) && !other.Hung }):
		c.world.offend("the member at %s was removed under its running API server", address)
	}
	return c.removeMember(member)
}

// describeEtcd lets only a voter that runs answer, and with a quorum only one that is connected.
func (c *Cluster) describeEtcd(m *Machine) []agentapi.Etcd {
	var etcd agentapi.Etcd
	if member := c.memberOf(m); member != nil && !member.Learner && c.runsEtcd(m) {
		etcd.InQuorum = c.votes(m) && c.hasQuorum()
		for _, member := range c.Members {
			if member.Learner {
				etcd.Learners = append(etcd.Learners, member.Address)
			} else {
				etcd.Voters = append(etcd.Voters, member.Address)
			}
		}
	}
	return []agentapi.Etcd{etcd}
}
