//go:build linux

package agent

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kube-up/kube-up/internal/base/patience"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// An empty etcd that starts as a founder makes an empty cluster, and one that starts as its old member has forgotten
// the writes that it voted for. So only a founder that has never run starts from nothing. Every other empty instance
// waits, with no kubelet to start it, until a quorum has dropped its old member and taken it in as a learner.

// learnerPatience is how long a learner gets to start. The membership that it was told may have changed.
const learnerPatience = 2 * time.Minute

// founders returns the members with which this master started etcd or is about to, and nil if it must join.
func (data stored) founders(machine string, empty bool) []string {
	if data.FoundEtcd != nil || data.JoinEtcd != nil {
		return data.FoundEtcd
	}
	// A pod range shows that an earlier agent, which kept no other record, has seen this master serve.
	if at := masterIndex(data.Config, machine); at < 0 || at >= data.Config.Founders || empty && (data.EtcdStarted || data.PodRange.CIDR != "") {
		return nil
	}
	masters := data.Config.Cloud.Masters
	return initialCluster(masters[:min(data.Config.Founders, len(masters))])
}

func (data stored) mayStartEmpty(machine string) bool {
	return !data.EtcdStarted && data.founders(machine, true) != nil
}

func (a *agent) lacksEtcdData() bool {
	data := a.store.get()
	if !data.Config.IsMaster() || exists(stagedRestoreDir(data.Config.RestoreRevision)) {
		return false
	}
	empty := emptyInstances(data.Config.Spec)
	return data.EtcdRemoved || !data.mayStartEmpty(a.machine.Name) && len(empty) > 0 && !lostOnlyEvents(data.Config, empty)
}

// lostOnlyEvents reports whether the only master has its objects and no events, which nobody could give it back.
func lostOnlyEvents(config nodeconfig.NodeConfig, empty []render.EtcdInstance) bool {
	return len(config.Cloud.Masters) == 1 && len(empty) > 0 && !slices.Contains(empty, mainEtcd())
}

// prepareEtcd returns once it is safe to start etcd.
func (r *round) prepareEtcd(ctx context.Context) error {
	if staged := stagedRestoreDir(r.config.RestoreRevision); exists(staged) && !r.kubelet.running() {
		return r.takeUpRestore(staged)
	}
	if r.store.get().EtcdRemoved {
		if err := r.discardEtcd(); err != nil {
			return err
		}
	}
	empty := emptyInstances(r.config.Spec)
	if lostOnlyEvents(r.config, empty) {
		// A member that has data takes no notice of whom it is said to start with.
		return r.store.change(func(data *stored) { data.FoundEtcd, data.JoinEtcd = initialCluster(r.config.Cloud.Masters), nil })
	}
	if len(empty) == 0 || r.store.get().mayStartEmpty(r.machine.Name) {
		return r.store.change(func(data *stored) {
			data.FoundEtcd, data.EtcdStarted = data.founders(r.machine.Name, len(empty) > 0), len(empty) == 0
		})
	}
	return r.joinEtcd(ctx, empty)
}

func (r *round) discardEtcd() error {
	r.kubelet.stop()
	stopPods(r.watchedPods())
	if err := errors.Join(root.Remove(render.APIReadyFile), setAside(render.EtcdInstances(r.config.Spec))); err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.EtcdRemoved, data.EtcdStarted = false, true })
}

// setAside keeps what is left of old members' data, on which new ones could not start.
func setAside(instances []render.EtcdInstance) (err error) {
	for _, instance := range instances {
		if aside := instance.DataDir + "-before-rejoin"; exists(instance.DataDir) {
			err = errors.Join(err, os.RemoveAll(aside), os.Rename(instance.DataDir, aside))
		}
	}
	return err
}

func (r *round) joinEtcd(ctx context.Context, empty []render.EtcdInstance) error {
	r.kubelet.stop()
	r.update(func(status *agentapi.Status) { status.Applied = 0 })
	err := r.store.change(func(data *stored) { data.LacksImages = data.LacksImages || !exists(r.images.indexPath()) })
	if err != nil {
		return err
	}
	data := r.store.get()
	addedBefore := data.JoinEtcd != nil && !data.EtcdStarted && !data.EtcdVoter
	if !addedBefore {
		// What is left may be the last copy, unless the others have a quorum.
		err := r.withOthers(ctx, empty, func(ctx context.Context, cluster clientv3.Cluster, _ render.EtcdInstance) error {
			_, err := cluster.MemberList(ctx)
			return err
		})
		if err != nil {
			return err
		}
		if err := setAside(empty); err != nil {
			return err
		}
	}
	// An instance takes no learner while a voter is down. Two masters that join at once would wait for each other,
	// unless each has dropped all its old members first.
	err = r.withOthers(ctx, empty, func(ctx context.Context, cluster clientv3.Cluster, instance render.EtcdInstance) error {
		if holdsData(instance, r.config.Spec) {
			return nil
		}
		_, _, err := dropOldMember(ctx, cluster, r.machine, addedBefore)
		return err
	})
	if err != nil {
		return err
	}
	return r.withOthers(ctx, empty, func(ctx context.Context, cluster clientv3.Cluster, instance render.EtcdInstance) error {
		// The kubelet of the last round may have started it after all.
		if holdsData(instance, r.config.Spec) {
			return nil
		}
		members, err := becomeLearner(ctx, cluster, r.config.Cloud.Masters, r.machine, instance.PeerPort, addedBefore)
		if err != nil {
			return err
		}
		return r.store.change(func(data *stored) {
			data.FoundEtcd, data.JoinEtcd, data.EtcdVoter, data.EtcdStarted = nil, initialCluster(members), false, false
		})
	})
}

// withOthers calls instances through the other masters, each until the call succeeds.
func (r *round) withOthers(ctx context.Context, instances []render.EtcdInstance, call func(context.Context, clientv3.Cluster, render.EtcdInstance) error) error {
	for _, instance := range instances {
		var endpoints []string
		for _, master := range r.config.Cloud.Masters {
			if master.Name != r.machine.Name {
				endpoints = append(endpoints, etcdURL(master.Address, instance.ClientPort))
			}
		}
		if endpoints == nil {
			return errors.New("the only master has lost the data of " + instance.Name + ": run kube-up restore with a backup")
		}
		var limit patience.Limit
		err := r.withEtcd(endpoints, func(client *clientv3.Client) error {
			return retry(ctx, 200*time.Millisecond, r.because("etcd", "joining the other members"), func() error {
				ctx, cancel := limit.Attempt(ctx, etcdCallTimeout)
				defer cancel()
				return call(ctx, client, instance)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// becomeLearner puts a new learner, which cannot cost the quorum, in the place of any member that this master was. One
// that has never run is kept if this disk has added it. It returns the masters that are then members.
func becomeLearner(ctx context.Context, cluster clientv3.Cluster, masters []nodeconfig.Master, self render.Machine, peerPort uint16, addedBefore bool) ([]nodeconfig.Master, error) {
	peers, added, err := dropOldMember(ctx, cluster, self, addedBefore)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(peers, func(peer netip.Addr) bool {
		return !slices.ContainsFunc(masters, func(m nodeconfig.Master) bool { return m.Address == peer })
	}) {
		return nil, errors.New("etcd has a member that is no master: run kube-up up")
	}
	if !added {
		reply, err := cluster.MemberAddAsLearner(ctx, []string{etcdURL(self.Address, peerPort)})
		if err != nil {
			return nil, err
		}
		// Another master may have dropped its old member since the list, and etcd starts only with the exact one.
		peers = nil
		for _, member := range reply.Members {
			peers = append(peers, memberAddress(member))
		}
	}
	return slices.DeleteFunc(slices.Clone(masters), func(m nodeconfig.Master) bool { return !slices.Contains(peers, m.Address) }), nil
}

// dropOldMember returns the addresses of this master and the other members, and whether it has kept a learner.
func dropOldMember(ctx context.Context, cluster clientv3.Cluster, self render.Machine, addedBefore bool) (peers []netip.Addr, added bool, _ error) {
	list, err := cluster.MemberList(ctx)
	if err != nil {
		return nil, false, err
	}
	peers = []netip.Addr{self.Address}
	for _, member := range list.Members {
		switch address := memberAddress(member); {
		case address != self.Address && member.Name != self.Name:
			peers = append(peers, address)
		// A member gets its name when it first runs.
		case addedBefore && member.IsLearner && member.Name == "":
			added = true
		default:
			if _, err := cluster.MemberRemove(ctx, member.ID); err != nil {
				return nil, false, err
			}
		}
	}
	return peers, added, nil
}

// awaitEtcd returns once this master's members run and vote.
func (r *round) awaitEtcd(ctx context.Context) error {
	data := r.store.get()
	learning := data.JoinEtcd != nil && !data.EtcdVoter
	startCtx := ctx
	if learning {
		var cancel context.CancelFunc
		startCtx, cancel = context.WithTimeout(ctx, learnerPatience)
		defer cancel()
	}
	err := retry(startCtx, apiPollInterval, r.because("etcd", "not listening"), func() error {
		if empty := emptyInstances(r.config.Spec); len(empty) > 0 {
			return errors.New(empty[0].Name + " has not started")
		}
		return canDial(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(int(mainEtcd().ClientPort)))
	})
	if err == nil {
		err = r.store.change(func(data *stored) { data.EtcdStarted = true })
	}
	if err != nil || !learning {
		return err
	}
	// The others may have left since it was promoted.
	if len(r.config.Cloud.Masters) > 1 {
		if err := r.withOthers(ctx, render.EtcdInstances(r.config.Spec), r.promoteLearner); err != nil {
			return err
		}
	}
	return r.store.change(func(data *stored) { data.EtcdVoter = true })
}

func (r *round) promoteLearner(ctx context.Context, cluster clientv3.Cluster, _ render.EtcdInstance) error {
	list, err := cluster.MemberList(ctx)
	if err != nil {
		return err
	}
	for _, member := range list.Members {
		if member.IsLearner && memberAddress(member) == r.machine.Address {
			_, err = cluster.MemberPromote(ctx, member.ID)
		}
	}
	return err
}
