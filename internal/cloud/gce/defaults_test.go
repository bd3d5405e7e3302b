package gce

import (
	"path"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

func machineTypes(name string) func(*config.Spec) {
	return func(s *config.Spec) { s.Masters.MachineType, s.Nodes.MachineType = name, name }
}

func TestOwnSubnetFitsIntoTheDefaultNetwork(t *testing.T) {
	for name, change := range map[string]func(*config.Spec){
		"aliases": func(s *config.Spec) { s.Network.IPAliases = true },
		"custom":  func(s *config.Spec) { s.GCE.CustomNetwork = true },
	} {
		p := newUsualProject(t)
		must(t, p.up(newPlan(t, name, change)))
		if address := p.instances(name + "-master")[0].NetworkInterfaces[0].NetworkIP; !strings.HasPrefix(address, "10.40.") {
			t.Errorf("%s: the master has the address %s", name, address)
		}
		must(t, p.down(name))
		wantSame(t, "project", p.contents(), nil)
	}
}

func TestEverySeriesGetsDisksAndAnImageThatItTakes(t *testing.T) {
	for _, series := range []string{"e2", "n1", "n2d", "t2a", "c3", "g2", "n4", "c4", "c4a"} {
		for _, system := range []string{"cos", "ubuntu"} {
			t.Run(series+" with "+system, func(t *testing.T) {
				must(t, newUsualProject(t).up(newPlan(t, "any", machineTypes(series+"-standard-4"), func(s *config.Spec) { s.GCE.Node.OS = system })))
			})
		}
	}
}

func TestPoolsOfTwoSeriesGetTheirOwnDisks(t *testing.T) {
	p := newUsualProject(t)
	must(t, p.up(newPlan(t, "mix", func(s *config.Spec) {
		s.Nodes.Count, s.Pools = 1, []config.Pool{{Name: "new", Count: 1, MachineType: "n4-standard-2"}}
	})))
	var types []string
	for _, disk := range gcesim.List[compute.Disk](p.Simulator) {
		types = append(types, path.Base(disk.Type))
	}
	wantSame(t, "disks of the master, etcd and both pools", types, []string{"pd-standard", "pd-ssd", "pd-standard", "hyperdisk-balanced"})
}

func TestDefaultImageOutlivesTheFormerOne(t *testing.T) {
	p := newUsualProject(t)
	former := func(s *config.Spec) { s.GCE.Master.ImageFamily, s.GCE.Node.ImageFamily = "cos-121-lts", "cos-121-lts" }
	must(t, p.up(newPlan(t, "old", former)))
	p.SetMonth("2027-04")
	must(t, p.up(newPlan(t, "new")))
	wantError(t, p.up(newPlan(t, "old", former, func(s *config.Spec) { s.Nodes.Count++ })), "cos-121-lts", "gcloud compute images list")
}
