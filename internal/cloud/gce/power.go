package gce

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/pkg/config"
)

// powerOn starts an instance that no group manages, once it has finished stopping.
func (c *client) powerOn(ctx context.Context, vm ref) error {
	return c.poll(ctx, func() (bool, error) {
		found, err := c.get(ctx, vm)
		switch found.Status {
		case "TERMINATED", "STOPPED":
			err = c.mutate(ctx, c.compute.Instances.Start(vm.project, vm.place(), vm.name).Context(ctx).Do)
		case "SUSPENDED":
			err = c.mutate(ctx, c.compute.Instances.Resume(vm.project, vm.place(), vm.name).Context(ctx).Do)
		case "PROVISIONING", "STAGING", "STOPPING", "PENDING_STOP", "SUSPENDING":
			return false, nil
		}
		if err != nil {
			return true, fmt.Errorf("start %s: %w", vm, err)
		}
		return true, nil
	})
}

// Stop implements cloud.Provider. Workers are stopped through their groups, which would otherwise repair them.
func (p *Provider) Stop(ctx context.Context) error {
	r, err := p.locate(ctx)
	if err != nil {
		return err
	}
	all, err := p.machineRoots(ctx, r.Prefix)
	if err != nil {
		return err
	}
	return each(ctx, all, func(ctx context.Context, root ref) error {
		if root.kind == instanceGroupManagers {
			return p.stopGroup(ctx, root)
		}
		stop := p.compute.Instances.Stop(root.project, root.place(), root.name).DiscardLocalSsd(true)
		if err := p.mutate(ctx, stop.Context(ctx).Do); err != nil {
			return fmt.Errorf("stop %s: %w", root, err)
		}
		return nil
	})
}

// machineRoots returns the cluster's masters and managed groups.
func (p *Provider) machineRoots(ctx context.Context, prefix string) ([]ref, error) {
	groups, err := p.list(ctx, p.project, instanceGroupManagers, "name eq "+prefix+"-.*")
	if err != nil {
		return nil, err
	}
	masters, err := p.list(ctx, p.project, instances, "name eq "+masterTag(prefix)+"(-[0-9a-f]{3})?")
	var roots []ref
	for _, o := range slices.Concat(groups, masters) {
		if o.mark().Prefix == prefix {
			roots = append(roots, o.ref())
		}
	}
	return roots, err
}

// onMembers applies a call to the chosen members of a group, in requests of the size that the API allows.
func (c *client) onMembers(ctx context.Context, group ref, chosen func(*compute.ManagedInstance) bool, do func(links []string) mutation) error {
	members, err := c.members(ctx, group)
	if err != nil {
		return err
	}
	var links []string
	for _, member := range members {
		if chosen(member) {
			links = append(links, member.Instance)
		}
	}
	for batch := range slices.Chunk(links, groupLimit) {
		if err := c.mutate(ctx, do(batch)); err != nil {
			return fmt.Errorf("change the machines of %s: %w", group, err)
		}
	}
	return nil
}

func (c *client) stopGroup(ctx context.Context, group ref) error {
	// Only running members can be stopped. Those that the group fails to make are not waited for.
	busy := func(m *compute.ManagedInstance) bool { return m.CurrentAction != "NONE" && lastFailure(m) == nil }
	if err := c.await(ctx, group, busy); err != nil {
		return err
	}
	running := func(m *compute.ManagedInstance) bool { return m.InstanceStatus == "RUNNING" }
	err := c.onMembers(ctx, group, running, func(links []string) mutation {
		request := &compute.InstanceGroupManagersStopInstancesRequest{Instances: links}
		return c.compute.InstanceGroupManagers.StopInstances(group.project, group.place(), group.name, request).Context(ctx).Do
	})
	if err != nil {
		return err
	}
	return c.await(ctx, group, busy)
}

func (c *client) startGroup(ctx context.Context, group ref) error {
	if err := c.await(ctx, group, func(m *compute.ManagedInstance) bool { return m.CurrentAction == "STOPPING" }); err != nil {
		return err
	}
	stopped := func(m *compute.ManagedInstance) bool {
		return m.CurrentAction == "NONE" && (m.InstanceStatus == "TERMINATED" || m.InstanceStatus == "STOPPED")
	}
	return c.onMembers(ctx, group, stopped, func(links []string) mutation {
		request := &compute.InstanceGroupManagersStartInstancesRequest{Instances: links}
		return c.compute.InstanceGroupManagers.StartInstances(group.project, group.place(), group.name, request).Context(ctx).Do
	})
}

// Remove implements cloud.Provider.
func (p *Provider) Remove(ctx context.Context, names ...string) error {
	r, err := p.locate(ctx)
	if err != nil {
		return err
	}
	roots, err := p.machineRoots(ctx, r.Prefix)
	if err != nil {
		return err
	}
	err = each(ctx, roots, func(ctx context.Context, root ref) error {
		switch {
		case root.kind == instanceGroupManagers:
			return p.shrink(ctx, root, names)
		case slices.Contains(names, root.name):
			return p.remove(ctx, root)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return each(ctx, names, func(ctx context.Context, name string) error {
		if !strings.HasPrefix(name, r.Prefix+"-"+config.MasterPool) {
			return nil
		}
		return p.removeMasterParts(ctx, r.Prefix, name)
	})
}

func (c *client) shrink(ctx context.Context, group ref, names []string) error {
	named := func(m *compute.ManagedInstance) bool { return slices.Contains(names, parseRef(m.Instance).name) }
	err := c.onMembers(ctx, group, named, func(links []string) mutation {
		request := &compute.InstanceGroupManagersDeleteInstancesRequest{Instances: links, SkipInstancesOnValidationError: true}
		return c.compute.InstanceGroupManagers.DeleteInstances(group.project, group.place(), group.name, request).Context(ctx).Do
	})
	if err != nil {
		return err
	}
	return c.await(ctx, group, named)
}

// removeMasterParts deletes the data disk and the address that outlive a master's instance.
func (p *Provider) removeMasterParts(ctx context.Context, prefix, master string) error {
	for k, suffix := range map[kind]string{disks: dataDiskSuffix, addresses: masterAddressSuffix} {
		parts, err := p.ownNamed(ctx, prefix, k, master+suffix)
		if err != nil {
			return err
		}
		for _, part := range parts {
			if err := p.remove(ctx, part.ref()); err != nil {
				return err
			}
		}
	}
	return nil
}

// KeepsDisk implements cloud.DiskKeeper.
func (p *Provider) KeepsDisk(ctx context.Context, master string) (bool, error) {
	r, err := p.locate(ctx)
	if err != nil {
		return false, err
	}
	kept, err := p.ownNamed(ctx, r.Prefix, disks, master+dataDiskSuffix)
	return len(kept) > 0, err
}

func (p *Provider) ownNamed(ctx context.Context, prefix string, k kind, name string) ([]object, error) {
	all, err := p.list(ctx, p.project, k, "name eq "+name)
	return slices.DeleteFunc(all, func(o object) bool { return o.Name != name || o.mark().Prefix != prefix }), err
}
