package gce

import (
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/test/gcesim"
)

// provision makes disks as the CSI driver does for claims.
func (p *project) provision(prefix string, names ...string) {
	for _, name := range names {
		labels := map[string]string{nodeconfig.ClusterLabel: prefix, "team": "theirs"}
		p.do(p.sdk().Disks.Insert(gcesim.Project, "us-central1-b", &compute.Disk{Name: name, Labels: labels}).Do)
	}
}

func TestDownKeepsVolumesWhosePolicyIsUnknown(t *testing.T) {
	p := newUsualProject(t)
	must(t, p.up(newPlan(t, "mute")))
	p.provision("mute", "pvc-1")
	must(t, p.down("mute"))
	wantSame(t, "project", p.contents(), []string{"zones/us-central1-b/disks/pvc-1"})
	p.wantNote("gcloud compute disks delete pvc-1 --project=simulated --zone=us-central1-b")
}

func TestVolumesKeepTheirFateForAnotherComputer(t *testing.T) {
	p := newUsualProject(t)
	must(t, p.up(newPlan(t, "told")))
	p.provision("told", "pvc-delete", "pvc-retain")
	provider := p.elsewhere("told")
	open, err := provider.Volumes(p.ctx)
	must(t, err)
	wantSame(t, "volumes", open, []string{"pvc-delete", "pvc-retain"})
	must(t, provider.SettleVolumes(p.ctx, open[:1], open[1:]))
	must(t, p.down("told"))
	wantSame(t, "project", p.contents(), []string{"zones/us-central1-b/disks/pvc-retain"})
	if labels := encode(gcesim.List[compute.Disk](p.Simulator)[0].Labels); labels != `{"team":"theirs"}` {
		t.Errorf("the retained disk has the labels %s", labels)
	}
}
