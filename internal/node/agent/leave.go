//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

// leave takes the place of a round on a master that is about to be removed. Its etcd goes on voting until then. The
// API server stops last, and by itself withdraws its address from the kubernetes Service.
func (r *round) leave(ctx context.Context) error {
	r.waitFor("", "is leaving the cluster: kube-up up finishes that")
	r.kubelet.stop()
	isAPIServer := func(pod staticPod) bool { return pod.name == "kube-apiserver" }
	pods := slices.DeleteFunc(slices.Clone(r.watchedPods()), func(pod staticPod) bool { return strings.HasPrefix(pod.name, mainEtcd().Name) })
	stopPods(slices.DeleteFunc(slices.Clone(pods), isAPIServer))
	if slices.ContainsFunc(pods, func(pod staticPod) bool { return isAPIServer(pod) && len(pod.processes()) > 0 }) {
		if err := r.giveUpLeases(ctx); err != nil {
			log.Printf("leaving the leases to run out: %v", err)
		}
	}
	stopPods(pods)
	// If it stays after all, its controllers wait for the API server as at a boot.
	if err := root.Remove(render.APIReadyFile); err != nil {
		return err
	}
	r.update(func(status *agentapi.Status) { status.Applied, status.Left = 0, r.leaving.Load() })
	<-ctx.Done()
	return ctx.Err()
}

func (r *round) giveUpLeases(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, etcdCallTimeout)
	defer cancel()
	api, err := r.controlPlane.wait(ctx)
	if err != nil {
		return err
	}
	return api.releaseLeases(ctx, r.machine.Name)
}

// withMember calls one member of an instance. A client would wait for one that refuses connections.
func (a *agent) withMember(ctx context.Context, address netip.Addr, instance render.EtcdInstance, use func(*clientv3.Client) error) error {
	if err := canDial(ctx, "tcp", netip.AddrPortFrom(address, instance.ClientPort).String()); err != nil {
		return err
	}
	return a.withEtcd([]string{etcdURL(address, instance.ClientPort)}, use)
}

func (a *agent) describeEtcd(ctx context.Context) []agentapi.Etcd {
	instances := render.EtcdInstances(a.store.get().Config.Spec)
	described := make([]agentapi.Etcd, len(instances))
	var all sync.WaitGroup
	for i, instance := range instances {
		all.Go(func() {
			// A member that does not answer is described as knowing nothing.
			_ = a.withMember(ctx, a.machine.Address, instance, func(client *clientv3.Client) (err error) {
				described[i], err = describeMember(ctx, client)
				return err
			})
		})
	}
	all.Wait()
	return described
}

func describeMember(ctx context.Context, client *clientv3.Client) (etcd agentapi.Etcd, _ error) {
	list := func(options ...clientv3.OpOption) (*clientv3.MemberListResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, etcdCallTimeout)
		defer cancel()
		return client.MemberList(ctx, options...)
	}
	members, err := list()
	if etcd.InQuorum = err == nil; err != nil {
		if members, err = list(clientv3.WithSerializable()); err != nil {
			return etcd, err
		}
	}
	for _, member := range members.Members {
		if member.IsLearner {
			etcd.Learners = append(etcd.Learners, memberAddress(member))
		} else {
			etcd.Voters = append(etcd.Voters, memberAddress(member))
		}
	}
	return etcd, nil
}

// removeMember goes through this master's own members. etcd refuses if the rest would have no quorum.
func (a *agent) removeMember(ctx context.Context, address netip.Addr) error {
	if address == a.machine.Address {
		return errors.New("a master does not remove itself")
	}
	ctx, cancel := context.WithTimeout(ctx, 4*etcdCallTimeout)
	defer cancel()
	for _, instance := range render.EtcdInstances(a.store.get().Config.Spec) {
		err := a.withMember(ctx, a.machine.Address, instance, func(own *clientv3.Client) error {
			list, err := own.MemberList(ctx)
			if err != nil {
				return err
			}
			at := slices.IndexFunc(list.Members, func(member *etcdserverpb.Member) bool { return memberAddress(member) == address })
			if at < 0 {
				return nil
			}
			if err := a.takeLead(ctx, own, instance, list.Members[at]); err != nil {
				return fmt.Errorf("taking over as leader: %w", err)
			}
			_, err = own.MemberRemove(ctx, list.Members[at].ID)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", instance.Name, err)
		}
	}
	return nil
}

// takeLead has a member hand over to this master's if it leads, so that no write waits for an election.
func (a *agent) takeLead(ctx context.Context, own *clientv3.Client, instance render.EtcdInstance, from *etcdserverpb.Member) error {
	status, err := own.Status(ctx, own.Endpoints()[0])
	if err != nil || status.Leader != from.ID {
		return err
	}
	return a.withMember(ctx, memberAddress(from), instance, func(leader *clientv3.Client) error {
		_, err := leader.MoveLeader(ctx, status.Header.MemberId)
		return err
	})
}
