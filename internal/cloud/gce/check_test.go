package gce

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

// diagnose returns the failures and the warnings for a cluster that does not exist yet, a line each.
func (p *project) diagnose(plan cloud.Plan) (failures, warnings []string) {
	p.Inject(func(call gcesim.Call) gcesim.Fault {
		if !changesNothing(call) {
			p.t.Errorf("a check called %v", call)
		}
		return gcesim.NoFault
	})
	defer p.Inject(nil)
	plan.ID = ""
	for _, finding := range p.provider(plan.Spec).Diagnose(p.ctx, plan) {
		if line := finding.Name + ": " + finding.Detail + "; " + finding.Remedy; !finding.OK {
			failures = append(failures, line)
		} else if finding.Remedy != "" {
			warnings = append(warnings, line)
		}
	}
	return failures, warnings
}

// wantLines takes, for each line, parts that are separated by an ellipsis.
func wantLines(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	same := slices.EqualFunc(got, want, func(line, parts string) bool {
		return !slices.ContainsFunc(strings.Split(parts, "…"), func(part string) bool { return !strings.Contains(line, part) })
	})
	if !same {
		t.Errorf("%s:\n got %s\nwant %s", what, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
}

func TestAFitProjectHasNoFinding(t *testing.T) {
	failures, warnings := newUsualProject(t).diagnose(newPlan(t, "fit"))
	wantLines(t, "findings", append(failures, warnings...))
}

func TestOneRunTellsAllThatWouldStopUp(t *testing.T) {
	p := newUsualProject(t)
	p.token = gcesim.UserToken
	p.SetRoles(gcesim.User, "roles/compute.viewer", "roles/browser")
	p.SetRoles(gcesim.Machines)
	p.Limit(gcesim.Limits{DisabledAPIs: []string{"storage"}, Quotas: map[string]float64{"IN_USE_ADDRESSES": 4, "DISKS_TOTAL_GB": 10}})
	failures, warnings := p.diagnose(newPlan(t, "new", func(s *config.Spec) {
		s.GCE.Zone, s.Nodes.Count, s.Nodes.MachineType, s.GCE.Node.ImageFamily = gcesim.SparseZone, 4, "n4-standard-2", "cos-117-lts"
		s.GCE.MasterDataDiskType, s.Network.PodRange = "hyperdisk-balanced", "10.132.0.0/14"
	}))
	wantLines(t, "failures", failures,
		"Cloud Storage: …gcloud services enable storage.googleapis.com --project=simulated",
		"settings: CLUSTER_IP_RANGE 10.132.0.0/14 overlaps subnet default",
		"settings: …e2-standard-2 cannot use the disk type hyperdisk-balanced: set gce.masterDataDiskType to pd-ssd",
		"your permissions: …compute.instances.create…gcloud projects add-iam-policy-binding simulated…--role=roles/compute.admin",
		"your permissions: …storage.buckets.create…--role=roles/storage.admin",
		"your permissions: …"+gcesim.DefaultAccount+"…--role=roles/iam.serviceAccountUser",
		`masters' permissions: …--member="`+gcesim.Machines+`" --role=roles/compute.admin`,
		"zone europe-west1-b: it has no disk type hyperdisk-balanced…gcloud compute disk-types list",
		"zone europe-west1-b: it has no machine type n4-standard-2…gcloud compute machine-types list",
		"image: …cos-117-lts…gcloud compute images list",
		"network default: 10.132.0.0/14 overlaps 10.132.0.0/20…gcloud compute networks subnets list",
		"quotas: DISKS_TOTAL_GB (europe-west1): the cluster needs 20, and 10 of 10 are free",
		"quotas: IN_USE_ADDRESSES…--quota-id=IN-USE-ADDRESSES-per-project-region --dimensions=region=europe-west1 --preferred-value=5",
	)
	wantLines(t, "warnings", warnings, "organization: not checked…--role=roles/orgpolicy.policyViewer", "masters' permissions: …--role=roles/iam.serviceAccountUser")
}

func TestFindings(t *testing.T) {
	aliases := func(s *config.Spec) { s.Network.IPAliases = true }
	for name, test := range map[string]struct {
		prepare  func(*project)
		change   func(*config.Spec)
		failures []string
	}{
		"a token that has expired": {prepare: func(p *project) { p.token = "stale" }, failures: []string{"credentials: …gcloud auth application-default login"}},
		"Compute is disabled, and the rest is checked": {
			prepare: func(p *project) {
				p.Limit(gcesim.Limits{DisabledAPIs: []string{"compute", "storage"}, Constraints: []string{"compute.vmExternalIpAccess"}})
			},
			failures: []string{"gcloud services enable compute.", "gcloud services enable storage.", "gcloud org-policies reset compute.vmExternalIpAccess"},
		},
		"no forwarding": {
			prepare: func(p *project) { p.Limit(gcesim.Limits{Constraints: []string{"compute.vmCanIpForward"}}) }, failures: []string{"network.ipAliases"},
		},
		"no forwarding, with aliases": {prepare: func(p *project) { p.Limit(gcesim.Limits{Constraints: []string{"compute.vmCanIpForward"}}) }, change: aliases},
		"a subnet in the automatic range": {
			change:   func(s *config.Spec) { aliases(s); s.Network.NodeRange = "10.200.0.0/20" },
			failures: []string{"10.200.0.0/20 overlaps 10.128.0.0/9…NODE_IP_RANGE"},
		},
		"another cluster's subnet": {
			prepare: func(p *project) { must(p.t, p.up(newPlan(p.t, "first", aliases))) }, change: aliases,
			failures: []string{"10.40.0.0/20 of regions/us-central1/subnetworks/first-subnet-default", "CLUSTER_IP_RANGE", "SERVICE_CLUSTER_IP_RANGE"},
		},
		"an account that does not exist": {
			change: func(s *config.Spec) { s.GCE.Node.ServiceAccount = "typo@example.com" }, failures: []string{"typo@example.com…gcloud iam service-accounts list"},
		},
		"a named account may have its role from a folder": {
			prepare: func(p *project) { p.SetRoles(gcesim.Machines) }, change: func(s *config.Spec) { s.GCE.Master.ServiceAccount = gcesim.DefaultAccount },
		},
		"a boot disk that the series does not take": {
			change:   func(s *config.Spec) { s.Nodes.MachineType, s.GCE.Node.DiskType = "c3-standard-4", "pd-standard" },
			failures: []string{"set gce.node.diskType to pd-balanced"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, changes := newUsualProject(t), []func(*config.Spec){}
			if test.prepare != nil {
				test.prepare(p)
			}
			if test.change != nil {
				changes = append(changes, test.change)
			}
			failures, _ := p.diagnose(newPlan(t, "new", changes...))
			wantLines(t, "failures", failures, test.failures...)
		})
	}
}

func TestTheDocumentedRolesAreEnough(t *testing.T) {
	for _, disabled := range [][]string{nil, {"cloudresourcemanager", "iam"}} {
		p := newUsualProject(t)
		p.token = gcesim.UserToken
		p.SetRoles(gcesim.User, computeAdmin, storageAdmin, accountUser)
		p.Limit(gcesim.Limits{DisabledAPIs: disabled})
		must(t, p.up(newPlan(t, "plain")))
		p.wantNote("masters' permissions: not checked")
		must(t, p.down("plain"))
		wantSame(t, "project", p.contents(), nil)
	}
}

func varied(s *config.Spec) {
	s.Masters.Count, s.Nodes.Count, s.Nodes.MachineType = 3, 2, "n1-standard-4"
	s.Pools = []config.Pool{{Name: "new", Count: 1, MachineType: "c3-standard-4"}}
	s.GCE.Node.LocalSSDs, s.GCE.Node.Accelerators = 1, map[string]int64{"nvidia-tesla-t4": 2}
}

// The simulator adds up its usage from the resources that exist, and the check from the plan.
func TestQuotasAreCountedAsGCEDoes(t *testing.T) {
	made, plan := newUsualProject(t), newPlan(t, "tight", varied)
	must(t, made.up(plan))
	region, err := made.sdk().Regions.Get(gcesim.Project, "us-central1").Do()
	must(t, err)
	project, err := made.sdk().Projects.Get(gcesim.Project).Do()
	must(t, err)
	exact := map[string]float64{}
	for _, quota := range slices.Concat(region.Quotas, project.Quotas) {
		// Routes come from the cloud-controller-manager, a health check in a region has another quota, and the network was there.
		if quota.Usage > 0 && !slices.Contains([]string{"HEALTH_CHECKS", "NETWORKS", "SUBNETWORKS"}, quota.Metric) {
			exact[quota.Metric] = quota.Usage
		}
	}
	if len(exact) < 12 {
		t.Fatalf("the cluster uses only %v", exact)
	}
	for metric, usage := range exact {
		p := newUsualProject(t)
		p.Limit(gcesim.Limits{Quotas: map[string]float64{metric: usage - 1}})
		failures, _ := p.diagnose(plan)
		wantLines(t, metric, failures, fmt.Sprintf("quotas: %s (…needs %.0f,", metric, usage))
	}

	made.Limit(gcesim.Limits{Quotas: exact})
	must(t, made.up(plan))
	wantError(t, made.up(newPlan(t, "tight", varied, func(s *config.Spec) { s.Nodes.Count++ })), "CPUS (us-central1): the cluster needs 4, and 0 of 14 are free")
}

func TestBillListsWhatIsMade(t *testing.T) {
	p, plan := newUsualProject(t), newPlan(t, "dear", varied)
	var got []string
	counts := map[string]int{}
	for _, charge := range bill(plan.Spec) {
		got = append(got, fmt.Sprint(charge.Count, " ", charge.Kind, ": ", charge.Type))
		if !strings.HasPrefix(charge.Type, "local-ssd") {
			counts[charge.Kind] += charge.Count
		}
	}
	wantSame(t, "bill", got, []string{
		"3 VM: e2-standard-2", "2 VM: n1-standard-4", "1 VM: c3-standard-4", "6 accelerator: nvidia-tesla-t4",
		"3 disk: pd-standard, 20 GB", "2 disk: pd-standard, 100 GB", "3 disk: local-ssd, 375 GB", "1 disk: pd-balanced, 100 GB", "3 disk: pd-ssd, 20 GB",
		"1 address: external, static", "6 address: external, ephemeral",
		"1 load balancer: internal, one forwarding rule", "1 load balancer: external, one forwarding rule", "1 bucket: standard storage, for the programs",
	})
	must(t, p.up(plan))
	for kind, made := range map[string]int{
		"VM": len(p.instances("")), "disk": len(gcesim.List[compute.Disk](p.Simulator)), "load balancer": len(gcesim.List[compute.ForwardingRule](p.Simulator)),
	} {
		if counts[kind] != made {
			t.Errorf("the bill has %d of the kind %s, and the project %d", counts[kind], kind, made)
		}
	}
}
