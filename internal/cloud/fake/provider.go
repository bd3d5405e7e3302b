package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// provider is what every provider can do, for one cluster.
type provider struct {
	world *World
	key   string
}

// with calls work with the cluster, or with an empty one that is then forgotten.
func (p *provider) with(ctx context.Context, name string, work func(*Cluster) error) error {
	return p.world.call(ctx, name, func() error {
		c := p.world.clusters[p.key]
		if c == nil {
			c = &Cluster{world: p.world, Key: p.key}
		}
		defer c.settle()
		return work(c)
	})
}

func (c *Cluster) exist() { put(&c.world.clusters, c.Key, c) }

func (c *Cluster) checkOwner(plan cloud.Plan) error {
	if c.ID != "" && plan.ID != "" && c.ID != plan.ID {
		return errors.New("the machines belong to an earlier cluster of this name")
	}
	return nil
}

func (p *provider) Check(ctx context.Context, plan cloud.Plan) error {
	return p.with(ctx, "Check", func(c *Cluster) error { return c.checkOwner(plan) })
}

func (p *provider) Prepare(ctx context.Context, plan cloud.Plan) (network cloud.Network, err error) {
	err = p.with(ctx, "Prepare", func(c *Cluster) error {
		if err := c.checkOwner(plan); err != nil {
			return err
		}
		c.ID, c.Files = plan.ID, plan.Files
		c.exist()
		c.Masters = slices.Clone(plan.Masters)
		for number := 1; len(c.Masters) < plan.Spec.Masters.Count; number++ {
			master := nodeconfig.Master{Name: machineName(plan.Spec, config.MasterPool, number), Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(number)})}
			if !slices.ContainsFunc(c.Masters, func(other nodeconfig.Master) bool { return other.Address == master.Address }) {
				c.Masters = append(c.Masters, master)
			}
		}
		network = cloud.Network{Server: "https://api.invalid", Cloud: nodeconfig.Cloud{Masters: slices.Clone(c.Masters)}}
		return nil
	})
	return network, err
}

func machineName(spec config.Spec, pool string, number int) string {
	return fmt.Sprintf("%s-%s-%d", spec.Prefix, pool, number)
}

func (p *provider) Ensure(ctx context.Context, plan cloud.Plan, metadata map[string][]byte) error {
	return p.with(ctx, "Ensure", func(c *Cluster) error {
		if c.ID != plan.ID {
			return errors.New("the network is not prepared")
		}
		for _, pool := range plan.Spec.AllPools() {
			put(&c.Metadata, pool.Name, metadata[pool.Name])
			for _, master := range plan.Masters {
				if pool.Name == config.MasterPool {
					c.create(pool, master.Name, master.Address)
				}
			}
			for number := 1; len(c.Pool(pool.Name)) < pool.Count; number++ {
				c.create(pool, machineName(plan.Spec, pool.Name, number), netip.Addr{})
			}
		}
		for _, m := range c.Machines {
			c.heal(m)
		}
		return nil
	})
}

// create makes a machine unless it exists, on the disk of its predecessor if that is left.
func (c *Cluster) create(pool config.Pool, name string, address netip.Addr) {
	if c.Machine(name) != nil {
		return
	}
	m := cmp.Or(c.Detached[name], &Machine{})
	delete(c.Detached, name)
	c.world.lastID++
	m.Machine = cloud.Machine{Name: name, ID: strconv.Itoa(c.world.lastID), Pool: pool.Name, Zone: pool.Zone, Address: address, State: cloud.Stopped, Direct: true}
	c.Machines = append(c.Machines, m)
}

func (c *Cluster) heal(m *Machine) {
	if m.State == cloud.Stopped {
		c.boot(m)
	}
	m.State, m.Partitioned = cloud.Running, false
}

func (p *provider) Machines(ctx context.Context) (machines []cloud.Machine, err error) {
	err = p.with(ctx, "Machines", func(c *Cluster) error {
		for _, m := range c.Machines {
			machines = append(machines, m.Machine)
		}
		return nil
	})
	return machines, err
}

func (p *provider) Remove(ctx context.Context, names ...string) error {
	return p.with(ctx, "Remove", func(c *Cluster) error {
		hadQuorum := c.hasQuorum()
		for _, name := range names {
			c.Delete(name, false)
			delete(c.Detached, name)
		}
		if hadQuorum && !c.hasQuorum() {
			c.world.offend("etcd's quorum went with %s", names)
		}
		for claim, machine := range c.Objects.Claims {
			if slices.Contains(names, machine) {
				c.world.offend("the data of claim %s went with %s", claim, machine)
			}
		}
		return nil
	})
}

func (p *provider) Stop(ctx context.Context) error {
	return p.with(ctx, "Stop", func(c *Cluster) error {
		for _, m := range c.Machines {
			m.State = cloud.Stopped
		}
		return nil
	})
}

func (*provider) DialAgent(context.Context, cloud.Machine) (net.Conn, error) {
	return nil, errors.New("the machines are on no network")
}

func (p *provider) AgentKey(ctx context.Context, machine cloud.Machine) (key string, err error) {
	err = p.with(ctx, "AgentKey", func(c *Cluster) error {
		if m := c.Machine(machine.Name); m != nil && m.Boots > 0 {
			key = m.key()
		}
		return nil
	})
	return key, err
}

func (*provider) Console(_ context.Context, machine cloud.Machine) ([]byte, error) {
	return []byte("the console of " + machine.Name + "\n"), nil
}

// Destroy takes two calls, so that it can be killed half way.
func (p *provider) Destroy(ctx context.Context) (found bool, err error) {
	err = p.with(ctx, "Destroy", func(c *Cluster) error {
		_, found = c.world.clusters[c.Key]
		c.Machines, c.Detached, c.Members, c.State, c.Objects = nil, nil, nil, nil, Objects{}
		return nil
	})
	if err != nil {
		return found, err
	}
	return found, p.world.call(ctx, "Destroy the network", func() error {
		delete(p.world.clusters, p.key)
		return nil
	})
}
