package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/kube-up/kube-up/internal/base/confined"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/cloud/local/metadata"
	"github.com/kube-up/kube-up/internal/cloud/local/vpc"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// stuckAfter bounds the wait for processes to die or freeze, so that one stuck machine cannot block every later request.
const stuckAfter = 5 * time.Minute

// runningMachine is a machine whose PID 1 the supervisor watches.
type runningMachine struct {
	process machine.Process
	// reachable is nil while the machine is paused or partitioned. It ends, and forwarded connections with it,
	// when that begins or the machine dies.
	reachable context.Context
	cutOff    context.CancelFunc
}

func (m *runningMachine) setReachable(reachable bool) {
	if reachable && m.reachable == nil {
		m.reachable, m.cutOff = context.WithCancel(context.Background())
	} else if !reachable && m.reachable != nil {
		m.cutOff()
		m.reachable = nil
	}
}

// yieldTime is how long workers that boot beside a master give way to it. The control plane's start is a chain of
// short calls, each of which would otherwise queue for a processor.
const yieldTime = 15 * time.Second

// sync makes the machines and the network match the inventory.
func (s *supervisor) sync(ctx context.Context, boot []string) error {
	v, err := s.dir.readInventory()
	if err != nil {
		return err
	}
	if v.Settings.Ranges != s.settings.Ranges {
		return errors.New("the supervisor was started for other address ranges; run kube-up up")
	}
	s.mutex.Lock()
	s.inventory = v
	s.mutex.Unlock()
	s.metadata.Set(s.instances(v))
	if err := s.network.SetFirewall(ctx, v.firewall()); err != nil {
		return err
	}
	machines := v.existing()
	problems := make([]error, len(machines))
	favouredBoot := slices.ContainsFunc(machines, func(r *record) bool {
		_, running := s.dir.machine(r.Name).Running()
		return r.Size.Favoured && !running && slices.Contains(boot, r.Name)
	})
	var all sync.WaitGroup
	for i, r := range machines {
		all.Go(func() { problems[i] = s.syncMachine(ctx, v, r, slices.Contains(boot, r.Name), favouredBoot) })
	}
	all.Wait()
	return errors.Join(append(problems, s.disks.Sync(), s.applyFreezes(ctx))...)
}

func (s *supervisor) syncMachine(ctx context.Context, v *inventory, r *record, boot, favouredBoot bool) (err error) {
	connect := func(pid int) error {
		if r.isMaster() {
			return s.network.Attach(pid, r.Address, s.settings.Ranges.endpoint())
		}
		return s.network.Attach(pid, r.Address)
	}
	holder, running := s.dir.machine(r.Name).Running()
	limited, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	if !running {
		// A supervisor that died during a boot may have left a machine without a record.
		if err := s.group.Child(r.Name).Remove(limited); err != nil {
			return err
		}
		if err := s.dir.machine(r.Name).UnbindLoops(); err != nil || !boot {
			return err
		}
	}
	if running {
		s.watch(ctx, r.Name, holder.Process)
		// The supervisor that made it yield may have died.
		s.group.Child(r.Name).Yield(false)
		// The link is missing if no process held on to the last network.
		if !s.network.Attached(r.Address) {
			err = connect(holder.PID)
		}
		if err = errors.Join(err, s.group.Child(r.Name).Limit(r.Size)); err != nil && holder.Running() {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
		return nil
	}
	if err := os.RemoveAll(s.dir.guestFile(r.Name)); err != nil {
		return err
	}
	if holder, err = machine.Boot(limited, s.bootConfig(v, r), s.group, s.network.File, connect); err != nil {
		return err
	}
	if group := s.group.Child(r.Name); favouredBoot && !r.Size.Favoured {
		group.Yield(true)
		time.AfterFunc(yieldTime, func() { group.Yield(false) })
	}
	log.Printf("booted %s", r.Name)
	s.watch(ctx, r.Name, holder.Process)
	s.reroute()
	return nil
}

func (s *supervisor) bootConfig(v *inventory, r *record) machine.Config {
	mounts := []machine.Mount{{Host: s.dir.programs(), Machine: nodeconfig.ProgramDir, ReadOnly: true}}
	for _, mount := range v.Mounts {
		if cmp.Or(mount.Pool, r.Pool) == r.Pool {
			mounts = append(mounts, machine.Mount{Host: mount.Host, Machine: path.Clean(mount.Machine), ReadOnly: mount.ReadOnly, Propagation: mount.Propagation})
		}
	}
	// Outer mounts come first, or they would hide the inner ones.
	slices.SortStableFunc(mounts, func(a, b machine.Mount) int { return len(a.Machine) - len(b.Machine) })
	return machine.Config{
		Name: r.Name, Dir: s.dir.machine(r.Name), MachineID: r.MachineID, Size: r.Size, Mounts: mounts,
		Address: r.Address, Nameserver: s.settings.Ranges.inFamilies(s.network.Gateway)[0], Search: v.DNSSearch,
		Init:    []string{filepath.Join(s.dir.programs(), s.settings.Self), "internal", "machine-init", r.Name},
		Command: []string{path.Join(nodeconfig.ProgramDir, v.Settings.Self), "internal", "agent"},
		Env:     append(confined.RootlessEnviron(), "GCE_METADATA_HOST="+s.settings.Ranges.onGateway(metadataPort).String(), "KUBE_UP_NAMESPACED=1"),
	}
}

// watch counts a machine as running until its PID 1 exits.
func (s *supervisor) watch(ctx context.Context, name string, process machine.Process) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.running[name]; known != nil && known.process == process {
		return
	}
	m := &runningMachine{process: process}
	s.running[name] = m
	go func() {
		if err := process.Wait(ctx); err != nil {
			return
		}
		log.Printf("%s is off", name)
		s.mutex.Lock()
		m.setReachable(false)
		if s.running[name] == m {
			delete(s.running, name)
		}
		s.mutex.Unlock()
		s.reroute()
		if err := s.disks.Sync(); err != nil {
			log.Print(err)
		}
	}()
}

// applyFreezes freezes the paused and held machines, or all during a snapshot, and thaws the others. The caller holds requests.
func (s *supervisor) applyFreezes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	machines := s.inventory.existing()
	problems := make([]error, len(machines))
	var all sync.WaitGroup
	for i, r := range machines {
		all.Go(func() {
			group := s.group.Child(r.Name)
			if _, running := s.dir.machine(r.Name).Running(); running && (r.Paused || s.freezes > 0 || s.held[r.Name] > 0) {
				problems[i] = group.Freeze(ctx)
			} else {
				problems[i] = group.Thaw()
			}
		})
	}
	all.Wait()
	return errors.Join(problems...)
}

func (s *supervisor) instances(v *inventory) []metadata.Instance {
	var instances []metadata.Instance
	for _, r := range v.existing() {
		instances = append(instances, metadata.Instance{
			Name: r.Name, ID: r.ID, Zone: r.Zone, MachineType: r.Type, Network: "default", Address: r.Address, AliasRange: r.AliasRange,
			Attributes:     map[string]string{nodeconfig.MetadataKey: v.Metadata[r.Pool], "enable-guest-attributes": "TRUE"},
			ServiceAccount: r.Pool + "@kube-up.local", GuestFile: s.dir.guestFile(r.Name),
		})
	}
	return instances
}

func (v *inventory) firewall() vpc.Firewall {
	r := v.Settings.Ranges
	firewall := vpc.Firewall{
		Inside: r.all(), GatewayOnly: []netip.Prefix{r.Services}, Relayed: []netip.Addr{r.hostAddress()},
		TrustedPorts: []uint16{metadataPort, cloudAPIPort}, RelayPort: relayPort, ManagementPort: nodeconfig.AgentPort,
	}
	if r.Services6.IsValid() {
		firewall.GatewayOnlyIPv6 = []netip.Prefix{r.Services6}
	}
	for _, m := range v.Machines {
		firewall.Machines = append(firewall.Machines, m.Address)
		if m.Partitioned {
			firewall.Partitioned = append(firewall.Partitioned, m.Address)
		}
	}
	return firewall
}
