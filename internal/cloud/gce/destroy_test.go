package gce

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

func TestDownFromElsewhereFindsEverything(t *testing.T) {
	p := newProject(t)
	plan := newPlan(t, "far", func(s *config.Spec) { s.GCE.Zone, s.GCE.Network, s.Prefix = "europe-west1-c", "own", "other-prefix" })
	must(t, p.up(plan))
	p.actAsControllers(plan.Spec)
	p.do(p.sdk().Firewalls.Insert(gcesim.Project, &compute.Firewall{
		Name: "other-prefix-untagged", Network: "global/networks/own", Allowed: []*compute.FirewallAllowed{{IPProtocol: "icmp"}},
	}).Do)
	must(t, p.down("far"))
	wantSame(t, "project", p.contents(), nil)

	if found, err := p.elsewhere("far").Destroy(p.ctx); found || err != nil {
		t.Errorf("a second Destroy: %v, %v", found, err)
	}
	p.wantNote("nothing in any zone or region of project simulated")
}

func TestDownSparesNeighbours(t *testing.T) {
	long := strings.Repeat("x", 26)
	for _, names := range [][2]string{{"e2e", "e2e-2"}, {"e2e-2", "e2e"}, {"e2e", "e2e-minion"}, {long + "a", long + "b"}} {
		t.Run(names[0]+" beside "+names[1], func(t *testing.T) {
			p, doomed, spared := newProject(t), newPlan(t, names[0]), newPlan(t, names[1])
			p.do(p.sdk().HttpHealthChecks.Insert(gcesim.Project, &compute.HttpHealthCheck{Name: names[0] + "-unrelated"}).Do)
			unrelated := p.contents()
			must(t, p.up(spared))
			p.actAsControllers(spared.Spec)
			want := p.contents()
			must(t, p.up(doomed))
			p.actAsControllers(doomed.Spec)
			p.wantNote("uses the pod range")

			must(t, p.down(names[0]))
			wantSame(t, "project", p.contents(), want)
			must(t, p.down(names[1]))
			wantSame(t, "project after the last cluster", p.contents(), unrelated)
		})
	}
}

func TestDefaultNameNeverStandsForAnotherPrefix(t *testing.T) {
	p := newProject(t)
	must(t, p.up(newPlan(t, defaultName, func(s *config.Spec) { s.Prefix = "theirs" })))
	want := p.contents()
	must(t, p.down(defaultName))
	wantSame(t, "project", p.contents(), want)
	p.wantNote("KUBE_GCE_INSTANCE_PREFIX=theirs")
}

func TestDownListsWhatItCannotRemove(t *testing.T) {
	p, plan := newProject(t), newPlan(t, "stuck")
	must(t, p.up(plan))
	p.actAsControllers(plan.Spec)
	p.Inject(func(call gcesim.Call) gcesim.Fault {
		if call.Method == "compute.targetPools.delete" {
			return gcesim.Forbidden
		}
		return gcesim.NoFault
	})
	err := p.down("stuck")
	wantError(t, err, "Required 'compute.targetPools.delete' permission")
	for _, left := range p.contents() {
		if kept := strings.Contains(left, "default") || strings.HasSuffix(left, "-state"); !kept {
			wantError(t, err, left)
		}
	}
	wantSame(t, "instances", slices.DeleteFunc(p.contents(), func(at string) bool { return !strings.Contains(at, "/instances/") }), nil)

	p.Inject(nil)
	must(t, p.down("stuck"))
	wantSame(t, "project", p.contents(), nil)
}

func TestDownWorksWithoutTheRecord(t *testing.T) {
	p := newProject(t)
	must(t, p.up(newPlan(t, "lost")))
	p.do(p.sdk().HealthChecks.Delete(gcesim.Project, "lost-state").Do)
	must(t, p.down("lost"))
	wantSame(t, "project", p.contents(), nil)
}

func TestKeepNetwork(t *testing.T) {
	p := newProject(t)
	must(t, errors.Join(p.up(newPlan(t, "keep", func(s *config.Spec) { s.GCE.KeepNetwork = true })), p.down("keep")))
	wantSame(t, "project", p.contents(), []string{
		"global/firewalls/default-default-ssh", "global/networks/default", "regions/us-central1/subnetworks/default-custom-subnet",
	})
}

func TestOwnedIsWhatDownRemoves(t *testing.T) {
	p, doomed, spared := newProject(t), newPlan(t, "doomed"), newPlan(t, "spared")
	must(t, errors.Join(p.up(spared), p.up(doomed)))
	p.actAsControllers(doomed.Spec)
	before := p.Inventory()
	owned, err := p.elsewhere("doomed").Owned(p.ctx)
	must(t, err)
	wantSame(t, "project after the survey", p.Inventory(), before)

	must(t, p.down("doomed"))
	after := p.Inventory()
	gone := slices.DeleteFunc(before, func(item string) bool { return slices.Contains(after, item) })
	for _, resource := range owned {
		path, count := strings.TrimPrefix(resource.Kind+"/"+resource.Name, "buckets/"), len(gone)
		if gone = slices.DeleteFunc(gone, func(item string) bool { return strings.Contains(item+"/", "/"+path+"/") }); len(gone) == count {
			t.Errorf("%s was listed and has not gone", path)
		}
	}
	// A manager's instance group is a part of it.
	wantSame(t, "gone and not listed", gone, []string{"zones/us-central1-b/instanceGroups/doomed-minion-group"})
}
