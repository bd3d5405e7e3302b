package driver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/drain"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

// A master that is gone is made again under its name, like any machine. Its agent, once it has the keys, has etcd drop
// the old member and joins as a learner. The driver's part is to see that it is never told to found, and that a quorum
// is there to take it in.

// checkMasters refuses settings for a cluster that only a restore can mend, and a removal of masters that is not safe.
func (s *session) checkMasters(ctx context.Context, spec config.Spec) error {
	if !s.hasBegun() {
		return nil
	}
	masters, err := s.lookAtMasters(ctx)
	if err != nil {
		return err
	}
	shrinks := spec.Masters.Count < min(s.state.Spec.Masters.Count, len(masters))
	if shrinks || slices.ContainsFunc(masters, master.isEmpty) {
		s.askEtcd(ctx, masters)
	}
	if err := s.lostQuorum(masters); err != nil {
		return refusal("masters", "%v", err)
	}
	if !shrinks {
		return nil
	}
	return s.checkRemoval(ctx, masters, spec.Masters.Count)
}

// checkDeletion refuses to delete a master unless the others hold a quorum.
func (s *session) checkDeletion(ctx context.Context, name string) error {
	masters, err := s.lookAtMasters(ctx)
	if err != nil {
		return err
	}
	s.askEtcd(ctx, masters)
	others := filter(masters, func(m master) bool { return m.Name != name })
	if len(others) == 0 {
		return refusal("machine", "%s holds the cluster's data: use power-off, or kube-up down", name)
	}
	sound := len(filter(others, master.inQuorum))
	seen, ok := witness(others)
	if !ok || slices.ContainsFunc(seen.etcd, func(etcd agentapi.Etcd) bool { return sound <= len(etcd.Voters)/2 }) {
		return refusal("machine", "without %s, etcd would have no quorum, since %s: run kube-up up first, or use power-off", name, troubles(others))
	}
	return nil
}

// checkQuorumKept comes before the boot, so that no machine is made for a cluster that cannot take it in.
func (s *session) checkQuorumKept(ctx context.Context) error {
	if err := s.refreshMachines(ctx); err != nil || !s.hasBegun() || len(s.masters()) >= len(s.state.Network.Cloud.Masters) {
		return err
	}
	masters, err := s.lookAtMasters(ctx)
	if err != nil {
		return err
	}
	s.askEtcd(ctx, masters)
	return s.lostQuorum(masters)
}

// noteLostMasters settles who may found etcd, before any machine is made.
func (s *session) noteLostMasters(ctx context.Context) error {
	if len(s.state.Network.Cloud.Masters) == 0 {
		s.state.Founders = s.state.Spec.Masters.Count
		return nil
	}
	// Until a master has the keys, those beyond the count hold nothing, and need not be made only to be removed.
	if listed, count := s.state.Network.Cloud.Masters, s.state.Spec.Masters.Count; !s.hasBegun() && len(listed) > count {
		if err := s.provider.Remove(ctx, masterNames(listed[count:])...); err != nil {
			return err
		}
		s.state.Network.Cloud.Masters, s.state.Founders = listed[:count], min(s.state.Founders, count)
	}
	if err := s.refreshMachines(ctx); err != nil {
		return err
	}
	return s.pinMasters(ctx)
}

// meetMasters waits for every master's agent, and pins its key before it can be sent the cluster's.
func (s *session) meetMasters(ctx context.Context) (masters []master, _ error) {
	defer func() { s.spared = nil }()
	err := s.await(ctx, func(ctx context.Context) (problems []health.Problem) {
		var err error
		if masters, err = s.lookAtMasters(ctx); err != nil {
			return waitFor(err)
		}
		// A component that keeps exiting may be waiting for the config that comes next.
		s.spare(filter(masters, func(m master) bool { return m.agent != nil }))
		for _, m := range masters {
			if !m.exists() {
				problems = append(problems, health.Problem{Machine: m.Name, Message: "is gone: run kube-up up", Final: true})
			} else if m.agent == nil && !m.diskLost {
				problems = append(problems, health.Problem{Machine: m.Name, Message: m.silence.Error()})
			}
		}
		return problems
	})
	if err != nil {
		return nil, err
	}
	return masters, s.pinMasters(ctx)
}

// remakeMasters replaces the machines that have lost their disks, since nothing vouches for their agents' new keys.
func (s *session) remakeMasters(ctx context.Context, masters []master) ([]master, error) {
	lost := filter(masters, func(m master) bool { return m.diskLost })
	if len(lost) == 0 {
		return masters, nil
	}
	for _, m := range lost {
		progress.Warnf(ctx, "%s has lost its disk, so a new machine takes its place", m.Name)
		if err := s.provider.Remove(ctx, m.Name); err != nil {
			return nil, err
		}
	}
	if err := s.bootAgain(ctx); err != nil {
		return nil, err
	}
	return s.meetMasters(ctx)
}

func (s *session) bootAgain(ctx context.Context) error {
	return s.run(ctx, step{"", s.noteLostMasters}, step{"", s.prepareNetwork}, step{"", s.startMachines})
}

// readyMastersForRestore needs no quorum, since the backup is about to replace all that the masters hold.
func (s *session) readyMastersForRestore(ctx context.Context) error {
	masters, err := s.meetMasters(ctx)
	if err == nil {
		_, err = s.remakeMasters(ctx, masters)
	}
	return err
}

// mendMasters brings the masters that etcd lacks into it. It comes before any master restarts for a new setting.
func (s *session) mendMasters(ctx context.Context) error {
	defer func() { s.spared = nil }()
	masters, err := s.meetMasters(ctx)
	if err != nil || !slices.ContainsFunc(masters, func(m master) bool { return m.isEmpty() || !slices.Contains(s.voters(), m.Name) }) {
		return err
	}
	return progress.Step(ctx, "Bring the masters into etcd", s.admitMasters)
}

func (s *session) admitMasters(ctx context.Context) error {
	masters, err := s.awaitQuorum(ctx)
	if err == nil && slices.ContainsFunc(masters, func(m master) bool { return m.diskLost }) {
		if err = s.checkNoClaimsLost(ctx, masters); err != nil {
			return err
		}
		if _, err = s.remakeMasters(ctx, masters); err == nil {
			masters, err = s.awaitQuorum(ctx)
		}
	}
	if err != nil {
		return err
	}
	seen, _ := witness(masters)
	if err := s.removeStrayMembers(ctx, seen, masters); err != nil {
		return err
	}
	joining := filter(masters, func(m master) bool { return !slices.Contains(s.voters(), m.Name) })
	for _, m := range joining {
		if err := s.prepareToJoin(ctx, seen, m); err != nil {
			return err
		}
	}
	// A lone member may have to drop its short election timeout first, so configure lets the others in.
	if len(s.voters()) == 1 {
		return nil
	}
	// No learner is admitted while another master's old member is still there, so all begin at once.
	if err := s.apply(ctx, machinesOfMasters(joining)...); err != nil {
		return err
	}
	s.spared = nil
	for _, m := range joining {
		if err := s.await(ctx, func(ctx context.Context) []health.Problem { return s.health.Serving(ctx, m.machine) }); err != nil {
			return err
		}
	}
	return nil
}

// checkNoClaimsLost keeps a master that has a new key and claims' volumes: its disk may have lost only the key.
func (s *session) checkNoClaimsLost(ctx context.Context, masters []master) error {
	var claims map[string][]string
	err := s.keepTrying(ctx, func(ctx context.Context) (err error) {
		claims, err = drain.Claims(ctx, s.health.API)
		return err
	})
	for _, m := range masters {
		if held := claims[m.Name]; m.diskLost && len(held) > 0 {
			err = errors.Join(err, fmt.Errorf("the agent of %s has a new key, so the machine must be replaced, and the volumes of %s may still be on it: "+
				"save them, delete the claims or the machine, and run kube-up up", m.Name, strings.Join(held, ", ")))
		}
	}
	return err
}

// prepareToJoin clears away what a master's predecessor, or an interrupted removal, has left.
func (s *session) prepareToJoin(ctx context.Context, seen, m master) error {
	removed := slices.ContainsFunc(seen.etcd, func(etcd agentapi.Etcd) bool { return !slices.Contains(members(etcd), m.Address) })
	switch {
	case m.status.AwaitsKeys:
		// The old Node's addresses and pod range need not be this machine's.
		return s.deleteNode(ctx, m.Name)
	case removed && m.agent != nil && !m.isEmpty():
		// An instance that still counts on its vote would lose its quorum when the master sets its data aside.
		if err := s.keepTrying(ctx, func(ctx context.Context) error { return seen.agent.RemoveMember(ctx, m.Address) }); err != nil {
			return err
		}
		rejoin := s.applyFor(m.machine)
		rejoin.RejoinEtcd = true
		return m.agent.Apply(ctx, rejoin)
	}
	return nil
}

// removeStrayMembers removes the members at addresses that no master has any more.
func (s *session) removeStrayMembers(ctx context.Context, seen master, masters []master) error {
	for _, etcd := range seen.etcd {
		for _, address := range members(etcd) {
			if slices.ContainsFunc(masters, func(m master) bool { return m.Address == address }) {
				continue
			}
			if err := s.keepTrying(ctx, func(ctx context.Context) error { return seen.agent.RemoveMember(ctx, address) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func members(etcd agentapi.Etcd) []netip.Addr { return slices.Concat(etcd.Voters, etcd.Learners) }

func (s *session) deleteNode(ctx context.Context, name string) error {
	return s.keepTrying(ctx, func(ctx context.Context) error {
		return utilerrors.FilterOut(s.health.API.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}), apierrors.IsNotFound)
	})
}

func machinesOfMasters(masters []master) (machines []cloud.Machine) {
	for _, m := range masters {
		machines = append(machines, m.machine)
	}
	return machines
}

// mastersByAge puts the masters in the order in which they came, which their names and machines need not show.
func (s *session) mastersByAge() []cloud.Machine {
	order, masters := masterNames(s.state.Network.Cloud.Masters), s.masters()
	slices.SortStableFunc(masters, func(a, b cloud.Machine) int { return slices.Index(order, a.Name) - slices.Index(order, b.Name) })
	return masters
}
