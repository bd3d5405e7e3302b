package gce

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

// directory returns that of the cluster's first master.
func (p *project) directory(plan cloud.Plan) cloud.Directory {
	master := p.instances(masterTag(plan.Spec.Prefix))[0]
	directory, err := NewDirectory(p.ctx, nodeconfig.NodeConfig{ClusterID: plan.ID, Spec: plan.Spec}, p.options(gcesim.AccessToken(master))...)
	must(p.t, err)
	return directory
}

func TestDirectoryConfirmsOnlyItsOwnMachines(t *testing.T) {
	p, plan := newProject(t), newPlan(t, "e2e")
	later := newPlan(t, "e2e", func(s *config.Spec) { s.Pools = []config.Pool{{Name: "later", Count: 1, Zone: "us-central1-c"}} })
	must(t, errors.Join(p.up(later), p.up(newPlan(t, "e2e-2"))))
	directory := p.directory(plan)
	for _, pool := range []string{config.DefaultPool, "later"} {
		worker := p.instances("e2e-" + pool)[0]
		got, err := directory.Machine(p.ctx, worker.Name)
		if err != nil || got.ID != fmt.Sprint(worker.Id) || got.Pool != pool || got.Address.String() != worker.NetworkInterfaces[0].NetworkIP {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	for _, name := range []string{"e2e-2-master", "absent", "e2e-.*", "e2e-minion-group-/..", ""} {
		if _, err := directory.Machine(p.ctx, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestMasterWithoutARoleSaysHowToGetOne(t *testing.T) {
	p, plan := newProject(t), newPlan(t, "poor")
	must(t, p.up(plan))
	directory := p.directory(plan)
	p.SetRoles(gcesim.Machines)
	_, err := directory.Machine(p.ctx, "poor-master")
	wantError(t, err, "gcloud projects add-iam-policy-binding simulated", "--role=roles/compute.admin")
	if !errors.Is(err, cloud.ErrDenied) {
		t.Errorf("%v is no refusal", err)
	}
	p.SetRoles(gcesim.Machines, "roles/compute.admin")
	_, err = directory.Machine(p.ctx, "poor-master")
	must(t, err)
}

func TestAJoinCostsOneGet(t *testing.T) {
	onSimulatedTime(t, gcesim.Options{}, func(p *project) {
		plan := newPlan(p.t, "join")
		must(p.t, p.up(plan))
		directory, worker := p.directory(plan), p.instances("join-minion")[0]
		// A master looks a worker up to admit it, and for each of its two certificates.
		for range 3 {
			_, err := directory.Machine(p.ctx, worker.Name)
			must(p.t, err)
			time.Sleep(time.Second)
		}
		if calls := fmt.Sprint(p.TakeTraffic().InstanceCalls); calls != "map[compute.instances.get:1]" {
			p.t.Errorf("the calls were %s", calls)
		}

		p.do(p.sdk().Instances.Delete(gcesim.Project, path.Base(worker.Zone), worker.Name).Do)
		time.Sleep(30 * time.Second)
		if got, err := directory.Machine(p.ctx, worker.Name); err != nil || got.ID == fmt.Sprint(worker.Id) {
			p.t.Errorf("the successor of %d is %+v, %v", worker.Id, got, err)
		}
	})
}

func TestThreeMastersStayWithinOneQuota(t *testing.T) {
	onSimulatedTime(t, gcesim.Options{}, func(p *project) {
		plan := newPlan(p.t, "rush", func(s *config.Spec) { s.Masters.Count, s.Nodes.Count = 3, 600 })
		must(p.t, p.up(plan))
		workers := p.instances("rush-minion")
		time.Sleep(time.Minute)
		p.TakeTraffic()
		must(p.t, each(p.ctx, []cloud.Directory{p.directory(plan), p.directory(plan), p.directory(plan)}, func(ctx context.Context, master cloud.Directory) error {
			return each(ctx, workers, func(ctx context.Context, worker *compute.Instance) error {
				_, err := master.Machine(ctx, worker.Name)
				return err
			})
		}))
		if traffic := p.TakeTraffic(); traffic.Throttled > 0 || fmt.Sprint(traffic.InstanceCalls) != "map[compute.instances.get:1800]" {
			p.t.Errorf("%d of the calls %v were refused", traffic.Throttled, traffic.InstanceCalls)
		}
	})
}

// slowGuests publish their keys at one moment.
type slowGuests struct{ booted time.Time }

func (*slowGuests) Console(uint64) ([]byte, error) { return nil, nil }

func (g *slowGuests) Attributes(uint64) map[string]string {
	if time.Now().Before(g.booted) {
		return nil
	}
	return map[string]string{nodeconfig.AgentKeyAttribute: "key"}
}

func TestWaitingForAKeyLeavesTheGuestItsShareOfTheLimit(t *testing.T) {
	guests := &slowGuests{}
	onSimulatedTime(t, gcesim.Options{Guests: guests}, func(p *project) {
		must(p.t, p.up(newPlan(p.t, "slow")))
		provider := p.elsewhere("slow")
		machines, err := provider.Machines(p.ctx)
		must(p.t, err)
		guests.booted = time.Now().Add(2 * time.Minute)
		for key := ""; key == ""; time.Sleep(Describe().Poll) {
			key, err = provider.AgentKey(p.ctx, machines[0])
			must(p.t, err)
		}
		traffic, late := p.TakeTraffic(), time.Since(guests.booted)
		if calls := traffic.Calls["compute.instances.getGuestAttributes"]; traffic.Throttled > 0 || calls > 15 || late > 11*time.Second {
			p.t.Errorf("%d calls, of which %d were refused, found the key after %v", calls, traffic.Throttled, late)
		}
	})
}
