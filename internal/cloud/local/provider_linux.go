package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// lock waits for the folder's lock. It fails with errNoCluster if there is no folder.
func (f folder) lock(ctx context.Context) (unlock func(), err error) {
	if _, err := os.Stat(string(f)); errors.Is(err, os.ErrNotExist) {
		return nil, errNoCluster
	}
	return files.Lock(ctx, f.path("lock"))
}

// locked calls work with the inventory, under the folder's lock.
func (f folder) locked(ctx context.Context, work func(*inventory) error) error {
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	v, err := f.readInventory()
	if err != nil {
		return err
	}
	return work(v)
}

func unlessNoCluster(err error) error {
	if errors.Is(err, errNoCluster) {
		return nil
	}
	return err
}

// Check implements cloud.Provider.
func (p *Provider) Check(ctx context.Context, plan cloud.Plan) error {
	if err := p.dir.refuseRegistryPort(plan.Spec.Local.Registry.Port); err != nil {
		return err
	}
	unfit := cloud.Verdict(ctx, p.Diagnose(ctx, plan))
	v, err := p.dir.readInventory()
	if errors.Is(err, errNoCluster) {
		v, err = &inventory{}, nil
	}
	if err == nil {
		// Trying the plan on the inventory, without storing it, finds ranges that have changed or are too small.
		state, _ := p.dir.readState()
		if plan.ID == "" {
			plan.ID = v.Settings.ClusterID
		}
		if err = v.adopt(plan, p.isolated, state); err == nil {
			err = v.fill(plan.Spec, state)
		}
	}
	return errors.Join(unfit, err)
}

// Prepare implements cloud.Provider.
func (p *Provider) Prepare(ctx context.Context, plan cloud.Plan) (cloud.Network, error) {
	if !slices.ContainsFunc(plan.Programs, func(program cloud.Program) bool { return program.Name == nodeconfig.Self }) {
		return cloud.Network{}, errors.New("the plan lacks the program " + nodeconfig.Self)
	}
	if err := errors.Join(os.MkdirAll(string(p.dir), 0o700), os.Chmod(string(p.dir), 0o700)); err != nil {
		return cloud.Network{}, err
	}
	unlock, err := p.dir.lock(ctx)
	if err != nil {
		return cloud.Network{}, err
	}
	defer unlock()
	v, err := p.record(ctx, plan)
	if err != nil {
		return cloud.Network{}, err
	}
	status, err := p.dir.syncCurrent(ctx, v)
	if err != nil {
		return cloud.Network{}, err
	}
	if status.PortProblem != "" {
		return cloud.Network{}, errors.New(status.PortProblem)
	}
	return v.network(plan.Masters, status.APIPort)
}

// record stores the plan's settings and programs.
func (p *Provider) record(ctx context.Context, plan cloud.Plan) (*inventory, error) {
	v, err := p.dir.readInventory()
	if errors.Is(err, errNoCluster) {
		v, err = &inventory{}, p.dir.clearRemains(ctx)
	}
	if err != nil {
		return nil, err
	}
	for setting, same := range map[string]bool{
		"local.mounts": slices.Equal(v.Mounts, plan.Spec.Local.Mounts), "local.dnsSearch": slices.Equal(v.DNSSearch, plan.Spec.Local.DNSSearch),
	} {
		if !same && p.dir.anyRunning(v) {
			progress.Warnf(ctx, "%s changed; running machines get the change at their next boot (kube-up stop, then start)", setting)
		}
	}
	for _, mount := range plan.Spec.Local.Mounts {
		if _, err := os.Stat(mount.Host); err != nil && mount.Create {
			if err := os.MkdirAll(mount.Host, 0o755); err != nil {
				return nil, fmt.Errorf("local.mounts: %w", err)
			}
		}
	}
	state, _ := p.dir.readState()
	if err := v.adopt(plan, p.isolated, state); err != nil {
		return nil, err
	}
	if err := p.dir.installPrograms(plan.Programs); err != nil {
		return nil, err
	}
	return v, p.dir.writeInventory(v)
}

// Ensure implements cloud.Provider. It also ends every fault.
func (p *Provider) Ensure(ctx context.Context, plan cloud.Plan, metadata map[string][]byte) error {
	return p.dir.locked(ctx, func(v *inventory) error {
		// A new machine must not find the disk of a half-removed one with its name.
		if err := p.dir.sweep(ctx, v); err != nil {
			return err
		}
		state, _ := p.dir.readState()
		if err := v.fill(plan.Spec, state); err != nil {
			return err
		}
		stored := v.Metadata
		v.Metadata = map[string]string{}
		var boot []string
		for _, r := range v.existing() {
			r.Paused, r.Partitioned = false, false
			v.Metadata[r.Pool] = stored[r.Pool]
			boot = append(boot, r.Name)
		}
		for pool, value := range metadata {
			v.Metadata[pool] = string(value)
		}
		if err := p.dir.writeInventory(v); err != nil {
			return err
		}
		if _, err := p.dir.sync(ctx, v, boot...); err != nil {
			return err
		}
		return p.dir.healDisks(ctx, v)
	})
}

// Machines implements cloud.Provider.
func (p *Provider) Machines(context.Context) ([]cloud.Machine, error) {
	v, err := p.dir.readInventory()
	if err != nil {
		return nil, unlessNoCluster(err)
	}
	var machines []cloud.Machine
	for _, r := range v.existing() {
		machines = append(machines, p.dir.describe(r))
	}
	return machines, nil
}

func (f folder) anyRunning(v *inventory) bool {
	return slices.ContainsFunc(v.Machines, func(r *record) bool {
		_, running := f.machine(r.Name).Running()
		return running
	})
}

// Resume starts the supervisor again if it has died while machines run, and thaws what a killed command left half frozen.
func (p *Provider) Resume(ctx context.Context) error {
	if err := p.dir.thawIfUnsettled(ctx); err != nil {
		return err
	}
	if p.dir.supervised() {
		return nil
	}
	v, err := p.dir.readInventory()
	if err != nil || !p.dir.anyRunning(v) {
		return unlessNoCluster(err)
	}
	return unlessNoCluster(p.dir.locked(ctx, func(v *inventory) error {
		if !p.dir.anyRunning(v) {
			return nil
		}
		status, err := p.dir.sync(ctx, v)
		if status.PortProblem != "" {
			progress.Warnf(ctx, "%s", status.PortProblem)
		}
		return err
	}))
}

// Fault breaks a machine in one of the named ways, or heals it.
func (p *Provider) Fault(ctx context.Context, name string, kind cloud.Fault) error {
	return p.dir.locked(ctx, func(v *inventory) error {
		r := v.find(name)
		if r == nil {
			return fmt.Errorf("the cluster has no machine %q; kube-up status lists them", name)
		}
		var boot []string
		switch kind {
		case cloud.PowerOff:
			r.Paused = false
		case cloud.Reboot:
			r.Paused, boot = false, []string{name}
		case cloud.Heal:
			r.Paused, r.Partitioned, boot = false, false, []string{name}
		case cloud.Partition:
			r.Partitioned = true
		case cloud.Pause:
			if _, running := p.dir.machine(name).Running(); !running {
				return fmt.Errorf("%s is not running; heal it first", name)
			}
			r.Paused = true
		default:
			return fmt.Errorf("%q is not a fault; use %s, %s, %s, %s or %s", kind, cloud.PowerOff, cloud.Reboot, cloud.Pause, cloud.Partition, cloud.Heal)
		}
		if kind == cloud.PowerOff || kind == cloud.Reboot {
			if err := p.dir.kill(ctx, name); err != nil {
				return err
			}
		}
		if err := p.dir.writeInventory(v); err != nil {
			return err
		}
		if len(boot) == 0 && !p.dir.supervised() && !p.dir.anyRunning(v) {
			return nil
		}
		_, err := p.dir.sync(ctx, v, boot...)
		return err
	})
}
