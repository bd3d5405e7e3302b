//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

var threeMasters = []nodeconfig.Master{
	{Name: "a", Address: netip.MustParseAddr("10.0.0.1")},
	{Name: "b", Address: netip.MustParseAddr("10.0.0.2")},
	{Name: "c", Address: netip.MustParseAddr("10.0.0.3")},
}

func TestOnlyAFounderThatNeverRanStartsEmpty(t *testing.T) {
	all := initialCluster(threeMasters)
	for name, test := range map[string]struct {
		founders int
		data     stored
		want     bool
	}{
		"a new founder":                        {3, stored{}, true},
		"a founder that rebooted before etcd":  {3, stored{FoundEtcd: all}, true},
		"a restored master, for its events":    {0, stored{FoundEtcd: all, PodRange: podRange{CIDR: "10.64.0.0/24"}}, true},
		"a later master":                       {1, stored{}, false},
		"a founder's successor":                {0, stored{}, false},
		"a founder that lost its data":         {3, stored{FoundEtcd: all, EtcdStarted: true}, false},
		"the same, under an earlier agent":     {3, stored{PodRange: podRange{CIDR: "10.64.0.0/24"}}, false},
		"a founder that is on its way back in": {3, stored{JoinEtcd: all}, false},
	} {
		test.data.Config = nodeconfig.NodeConfig{Founders: test.founders, Cloud: nodeconfig.Cloud{Masters: threeMasters}}
		if got := test.data.mayStartEmpty("b"); got != test.want {
			t.Errorf("%s: may start empty is %v", name, got)
		}
		if test.data.FoundEtcd == nil && test.data.mayStartEmpty("removed") {
			t.Errorf("%s: a master that the config does not list may start empty", name)
		}
	}
}

func TestADatabaseWithoutItsLogIsNoData(t *testing.T) {
	instance := render.EtcdInstance{DataDir: t.TempDir()}
	var plain, logsElsewhere config.Spec
	logsElsewhere.Etcd.Args = []string{"--wal-dir=/var/etcd/wal"}
	for _, step := range []struct{ file, want string }{{"other", "false false"}, {"member/snap/db", "false true"}, {"member/wal/0-0.wal", "true true"}} {
		path := filepath.Join(instance.DataDir, step.file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(holdsData(instance, plain), holdsData(instance, logsElsewhere)); got != step.want {
			t.Errorf("with %s: got %s, want %s", step.file, got, step.want)
		}
	}
}

// memberList keeps a membership, in which each added member gets the id 9.
type memberList struct {
	clientv3.Cluster
	members []*etcdserverpb.Member
	// leaving is the id of a member that goes just before one is added.
	leaving uint64
}

func (l *memberList) MemberList(context.Context, ...clientv3.OpOption) (*clientv3.MemberListResponse, error) {
	return &clientv3.MemberListResponse{Members: slices.Clone(l.members)}, nil
}

func (l *memberList) MemberRemove(_ context.Context, id uint64) (*clientv3.MemberRemoveResponse, error) {
	l.members = slices.DeleteFunc(l.members, func(member *etcdserverpb.Member) bool { return member.ID == id })
	return &clientv3.MemberRemoveResponse{}, nil
}

func (l *memberList) MemberAddAsLearner(_ context.Context, peers []string) (*clientv3.MemberAddResponse, error) {
	l.members = slices.DeleteFunc(l.members, func(member *etcdserverpb.Member) bool { return member.ID == l.leaving })
	l.members = append(l.members, &etcdserverpb.Member{ID: 9, PeerURLs: peers, IsLearner: true})
	return &clientv3.MemberAddResponse{Members: slices.Clone(l.members)}, nil
}

func TestALearnerStartsWithTheMembersThatItJoined(t *testing.T) {
	cluster := &memberList{leaving: 2, members: []*etcdserverpb.Member{
		{ID: 1, Name: "a", PeerURLs: []string{"https://10.0.0.1:2380"}}, {ID: 2, Name: "b", PeerURLs: []string{"https://10.0.0.2:2380"}},
	}}
	masters, err := becomeLearner(t.Context(), cluster, threeMasters, render.Machine{Name: "c", Address: threeMasters[2].Address}, 2380, false)
	if err != nil || len(masters) != 2 || masters[0].Name != "a" || masters[1].Name != "c" {
		t.Errorf("it starts with %v (%v), want a and c", masters, err)
	}
}

func TestAnEmptyMasterNeverKeepsAMemberThatHasRun(t *testing.T) {
	own, elsewhere := []string{"https://10.0.0.3:2380"}, []string{"https://10.0.0.7:2380"}
	for name, test := range map[string]struct {
		found       *etcdserverpb.Member
		addedBefore bool
		want        string
	}{
		"its old voter":                  {&etcdserverpb.Member{Name: "c", PeerURLs: own}, true, "[1 9] [a c]"},
		"its old voter, elsewhere":       {&etcdserverpb.Member{Name: "c", PeerURLs: elsewhere}, false, "[1 9] [a c]"},
		"a founder that never ran":       {&etcdserverpb.Member{PeerURLs: own}, true, "[1 9] [a c]"},
		"a learner that has run":         {&etcdserverpb.Member{Name: "c", PeerURLs: own, IsLearner: true}, true, "[1 9] [a c]"},
		"the learner of its predecessor": {&etcdserverpb.Member{PeerURLs: own, IsLearner: true}, false, "[1 9] [a c]"},
		"its own learner":                {&etcdserverpb.Member{PeerURLs: own, IsLearner: true}, true, "[1 2] [a c]"},
		"another master":                 {&etcdserverpb.Member{Name: "b", PeerURLs: []string{"https://10.0.0.2:2380"}}, false, "[1 2 9] [a b c]"},
		"a stranger, so it waits":        {&etcdserverpb.Member{Name: "x", PeerURLs: elsewhere}, false, "[1 2] []"},
	} {
		test.found.ID = 2
		cluster := &memberList{members: []*etcdserverpb.Member{{ID: 1, Name: "a", PeerURLs: []string{"https://10.0.0.1:2380"}}, test.found}}
		masters, err := becomeLearner(t.Context(), cluster, threeMasters, render.Machine{Name: "c", Address: threeMasters[2].Address}, 2380, test.addedBefore)
		var ids []uint64
		var names []string
		for _, member := range cluster.members {
			ids = append(ids, member.ID)
		}
		for _, master := range masters {
			names = append(names, master.Name)
		}
		if got := fmt.Sprint(ids, names); got != test.want || (err != nil) != (names == nil) {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, test.want)
		}
	}
}
