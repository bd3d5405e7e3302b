package gce

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/pkg/config"
)

// template describes a pool's instance template. Templates cannot change, so a later one has a suffix.
func (l *layout) template(pool config.Pool, nodeConfig []byte, later bool) wanted {
	vm := l.properties(pool, nodeConfig)
	owner := l.mark()
	owner.Pool, owner.Digest = pool.Name, digest(vm)
	r := ref{l.project, global, instanceTemplates, l.prefix + "-" + pool.Name + "-template"}
	if later {
		r.name += "-" + owner.Digest[:4]
	}
	return wanted{r, &compute.InstanceTemplate{Name: r.name, Description: owner.String(), Properties: vm},
		owner, vm.MachineType + ", " + l.image(pool)}
}

func (l *layout) groupRef(pool config.Pool, index int) ref {
	name := l.prefix + "-" + pool.Name + "-group"
	if index > 0 {
		name += fmt.Sprintf("-%d", index)
	}
	return l.zonal(pool, instanceGroupManagers, name)
}

func (l *layout) group(pool config.Pool, index, size int, template ref) wanted {
	r, owner := l.groupRef(pool, index), l.mark()
	owner.Pool = pool.Name
	return wanted{r, &compute.InstanceGroupManager{
		Name: r.name, Description: owner.String(), BaseInstanceName: r.name, InstanceTemplate: template.link(),
		TargetSize: int64(size), ForceSendFields: []string{"TargetSize"},
		ListManagedInstancesResults: "PAGINATED",
		// A repaired machine must get the newest config, and no change of template may replace a machine.
		InstanceLifecyclePolicy: &compute.InstanceGroupManagerInstanceLifecyclePolicy{ForceUpdateOnRepair: "YES"},
		UpdatePolicy:            &compute.InstanceGroupManagerUpdatePolicy{Type: "OPPORTUNISTIC"},
	}, owner, fmt.Sprintf("%d machines", size)}
}

// groupSizes adds a pool's missing machines to its groups, and adds groups when those are full.
func (l *layout) groupSizes(pool config.Pool, current []int) []int {
	limit, missing := min(l.spec.GCE.MaxInstancesPerGroup, groupLimit), pool.Count
	for _, size := range current {
		missing -= size
	}
	sizes := slices.Clone(current)
	for i := 0; missing > 0 || i == 0; i++ {
		if i == len(sizes) {
			sizes = append(sizes, 0)
		}
		added := max(min(missing, limit-sizes[i]), 0)
		sizes[i] += added
		missing -= added
	}
	return sizes
}

func (p *Provider) ensurePool(ctx context.Context, l *layout, pool config.Pool, nodeConfig []byte) error {
	template, outdated, err := p.ensureTemplate(ctx, l, pool, nodeConfig)
	if err != nil {
		return err
	}
	current, err := p.currentSizes(ctx, l, pool)
	if err != nil {
		return err
	}
	var groups []wanted
	for i, size := range l.groupSizes(pool, current) {
		groups = append(groups, l.group(pool, i, size, template))
	}
	// An outdated template goes last: while it exists, some machines may still have its metadata.
	var metadata map[string]string
	if len(outdated) > 0 {
		metadata = l.metadata(pool, nodeConfig)
	}
	if err := each(ctx, groups, func(ctx context.Context, w wanted) error { return p.ensureGroup(ctx, w, metadata) }); err != nil {
		return err
	}
	return each(ctx, outdated, func(ctx context.Context, r ref) error {
		if err := p.mutate(ctx, p.deleteCall(ctx, r)); err != nil && !isNotFound(err) && !isInUse(err) {
			return fmt.Errorf("delete %s: %w", r, err)
		}
		return nil
	})
}

func (p *Provider) ensureTemplate(ctx context.Context, l *layout, pool config.Pool, nodeConfig []byte) (current ref, outdated []ref, err error) {
	w := l.template(pool, nodeConfig, false)
	all, err := p.list(ctx, l.project, instanceTemplates, "name eq "+w.name+".*")
	if err != nil {
		return ref{}, nil, err
	}
	for _, o := range all {
		switch m := o.mark(); {
		case m == w.mark:
			current = o.ref()
		case m.Prefix == l.prefix && m.Pool == pool.Name:
			outdated = append(outdated, o.ref())
		}
	}
	if current.name != "" {
		return current, outdated, nil
	}
	if slices.Contains(outdated, w.ref) {
		w = l.template(pool, nodeConfig, true)
	}
	return w.ref, outdated, p.ensureAll(ctx, w)
}

// currentSizes counts the machines, running or stopped, in each of a pool's groups.
func (p *Provider) currentSizes(ctx context.Context, l *layout, pool config.Pool) ([]int, error) {
	all, err := p.list(ctx, l.project, instanceGroupManagers, "name eq "+l.groupRef(pool, 0).name+"(-[0-9]+)?")
	if err != nil {
		return nil, err
	}
	var sizes []int
	// An interrupted run may have left gaps, though no more than the pool has machines.
	for i := 0; len(all) > 0 && i <= pool.Count+len(sizes); i++ {
		at := slices.IndexFunc(all, func(o object) bool { return o.ref() == l.groupRef(pool, i) })
		if at >= 0 {
			sizes = append(sizes, make([]int, i+1-len(sizes))...)
			sizes[i] = all[at].TargetSize + all[at].TargetStoppedSize
			all = slices.Delete(all, at, at+1)
		}
	}
	return sizes, nil
}

// ensureGroup brings a group to its template and size, with all its machines running. If metadata is not nil, the
// machines that exist get it first.
func (p *Provider) ensureGroup(ctx context.Context, w wanted, metadata map[string]string) error {
	found, err := p.ensure(ctx, w)
	if err != nil {
		return err
	}
	want, groups := w.body.(*compute.InstanceGroupManager), p.compute.InstanceGroupManagers
	if parseRef(found.InstanceTemplate) != parseRef(want.InstanceTemplate) {
		request := &compute.InstanceGroupManagersSetInstanceTemplateRequest{InstanceTemplate: want.InstanceTemplate}
		if err := p.mutate(ctx, groups.SetInstanceTemplate(w.project, w.place(), w.name, request).Context(ctx).Do); err != nil {
			return fmt.Errorf("change the template of %s: %w", w.ref, err)
		}
	}
	if metadata != nil {
		if err := p.updateMembers(ctx, w.ref, metadata); err != nil {
			return err
		}
	}
	if found.TargetStoppedSize > 0 {
		if err := p.startGroup(ctx, w.ref); err != nil {
			return err
		}
	}
	if int64(found.TargetSize+found.TargetStoppedSize) < want.TargetSize {
		if err := p.mutate(ctx, groups.Resize(w.project, w.place(), w.name, want.TargetSize).Context(ctx).Do); err != nil {
			return fmt.Errorf("resize %s: %w", w.ref, err)
		}
	}
	return p.settle(ctx, w.ref)
}

func (p *Provider) updateMembers(ctx context.Context, group ref, metadata map[string]string) error {
	members, err := p.members(ctx, group)
	if err != nil {
		return err
	}
	return each(ctx, members, func(ctx context.Context, member *compute.ManagedInstance) error {
		if member.InstanceStatus == "" {
			return nil
		}
		if err := p.updateMetadata(ctx, parseRef(member.Instance), metadata); !isNotFound(err) {
			return err
		}
		return nil
	})
}

func (c *client) members(ctx context.Context, group ref) (members []*compute.ManagedInstance, err error) {
	list := c.compute.InstanceGroupManagers.ListManagedInstances(group.project, group.place(), group.name)
	err = pages(ctx, c, list.Context(ctx).Do, func(page *compute.InstanceGroupManagersListManagedInstancesResponse) string {
		members = append(members, page.ManagedInstances...)
		return page.NextPageToken
	})
	if err != nil {
		return nil, fmt.Errorf("list the machines of %s: %w", group, err)
	}
	return members, nil
}

// await polls a group's members until none is busy. A group's own operations end as soon as the work is
// scheduled, and it would repeat a failing attempt for ever.
func (c *client) await(ctx context.Context, group ref, busy func(*compute.ManagedInstance) bool) error {
	waiting := "its machines"
	err := c.poll(ctx, func() (bool, error) {
		members, err := c.members(ctx, group)
		members = slices.DeleteFunc(members, func(m *compute.ManagedInstance) bool { return !busy(m) })
		if err != nil || len(members) == 0 {
			return true, err
		}
		waiting = fmt.Sprintf("%d machines, such as %s (%s)", len(members), path.Base(members[0].Instance), members[0].CurrentAction)
		for _, member := range members {
			if f := lastFailure(member); f != nil && attemptsFor(f) == 1 {
				return true, fmt.Errorf("%s cannot make %s: %w", group, path.Base(member.Instance), f)
			} else if f != nil {
				waiting = fmt.Sprintf("%s: %v", path.Base(member.Instance), f)
			}
		}
		progress.Waitf(ctx, "group %s: %s", group.name, waiting)
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s still waits for %s: %w", group, waiting, err)
	}
	return err
}

func (c *client) settle(ctx context.Context, group ref) error {
	return c.await(ctx, group, func(m *compute.ManagedInstance) bool { return m.CurrentAction != "NONE" })
}

func lastFailure(member *compute.ManagedInstance) *failure {
	if member.LastAttempt == nil || member.LastAttempt.Errors == nil || len(member.LastAttempt.Errors.Errors) == 0 {
		return nil
	}
	first := member.LastAttempt.Errors.Errors[0]
	return &failure{reason: first.Code, message: first.Message}
}
