package health

import (
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestLeaseFromBeforeTheBootIsNotFresh(t *testing.T) {
	c := &Cluster{Machines: machines}
	c.statuses.Store("m", agentapi.Status{Booted: time.Unix(1000, 0)})
	for _, lease := range []struct {
		holder  string
		renewed int64
		want    bool
	}{{"m_1", 1001, true}, {"m_1", 999, false}, {"gone_1", 999, false}, {"", 1001, false}} {
		spec := coordinationv1.LeaseSpec{HolderIdentity: &lease.holder, RenewTime: &metav1.MicroTime{Time: time.Unix(lease.renewed, 0)}}
		if got := c.isFresh(spec); got != lease.want {
			t.Errorf("%+v: got %t", lease, got)
		}
	}
}

func TestElectedControllers(t *testing.T) {
	spec := config.Default()
	if got := electedControllers(spec); len(got) != 4 {
		t.Errorf("by default they are %q", got)
	}
	spec.ControllerManager.Args = []string{"--leader-elect=false"}
	spec.CloudControllerManager.Args = []string{"--leader-elect-lease-duration=60s"}
	spec.Scheduler.Config = "leaderElection: {leaderElect: false}"
	if got := electedControllers(spec); !slices.Equal(got, []string{cloudManager, addonManager}) {
		t.Errorf("with two elections off they are %q", got)
	}
}
