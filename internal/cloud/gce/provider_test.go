package gce

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/cloudtest"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

func TestContract(t *testing.T) {
	p := newProject(t)
	cloudtest.Run(t, cloudtest.Subject{
		Spec: newPlan(t, "contract").Spec, Hollow: true, Patience: 10 * time.Second,
		New: func(spec config.Spec) cloud.Provider { return p.provider(spec) },
	})
	wantSame(t, "project", p.contents(), nil)
}

func TestLegacyNames(t *testing.T) {
	p := newProject(t)
	must(t, p.up(newPlan(t, "e2e", func(s *config.Spec) {
		s.GCE.Network, s.GCE.Private, s.GCE.E2EFirewalls, s.Network.IPAliases = "net", true, true, true
	})))
	for _, name := range []string{
		"networks/net", "subnetworks/e2e-subnet-default", "routers/net-nat-router", "instances/e2e-master", "disks/e2e-master-pd",
		"addresses/e2e-master-ip", "addresses/e2e-master-internal-ip", "instanceTemplates/e2e-minion-template",
		"instanceGroupManagers/e2e-minion-group", "instances/e2e-minion-group-*", "firewalls/e2e-default-internal-master",
		"firewalls/e2e-default-internal-node", "firewalls/net-default-ssh", "firewalls/e2e-master-https", "firewalls/e2e-master-etcd",
		"firewalls/e2e-minion-all", "firewalls/e2e-minion-http-alt", "firewalls/e2e-minion-nodeports",
		"kubernetes-staging-7e197cc5a7-us-central1",
	} {
		if !slices.ContainsFunc(p.contents(), func(path string) bool { return strings.HasSuffix(path, "/"+name) }) {
			t.Errorf("no %s in %q", name, p.contents())
		}
	}
	for _, vm := range p.instances("") {
		nic := vm.NetworkInterfaces[0]
		if public := len(nic.AccessConfigs) > 0; public != (vm.Name == "e2e-master") || !strings.HasSuffix(nic.AliasIpRanges[0].IpCidrRange, ".0/24") {
			t.Errorf("%s has the interface %s", vm.Name, encode(nic))
		}
	}
	must(t, p.down("e2e"))
	wantSame(t, "project", p.contents(), nil)
}

func TestDryRunListsWhatUpMakes(t *testing.T) {
	plan := newPlan(t, "dry", func(s *config.Spec) {
		s.Masters.Count, s.GCE.Private, s.GCE.MaxInstancesPerGroup = 3, true, 1
		s.Pools = []config.Pool{{Name: "gpu", Count: 1, Zone: "us-central1-c"}}
	})
	resources, err := Resources(plan)
	must(t, err)
	var listed []string
	for _, r := range resources {
		listed = append(listed, r.Kind+"/"+r.Name)
	}
	p := newProject(t)
	must(t, p.up(plan))
	var made []string
	for _, at := range p.contents() {
		kind, name := path.Base(path.Dir(at)), path.Base(at)
		implied := strings.HasSuffix(name, "*") || kind == "disks" && !strings.HasSuffix(name, "-pd") || kind == "instanceGroups" && name != "dry-master-group"
		if kind == "gs:" {
			made = append(made, "buckets/"+name)
		} else if !implied && !strings.HasPrefix(at, "gs:") {
			made = append(made, kind+"/"+name)
		}
	}
	slices.Sort(listed)
	slices.Sort(made)
	wantSame(t, "dry run", listed, made)
}

func TestMachineSettings(t *testing.T) {
	const file = "/somewhere/user-data"
	p := newProject(t)
	p.SetRoles("serviceAccount:nodes@example.com")
	plan := newPlan(t, "big", func(s *config.Spec) {
		s.Nodes.MachineType, s.Masters.MachineType = "n1-standard-8", "n1-standard-4"
		s.GCE.Node = config.GCEMachine{
			OS: "ubuntu", DiskType: "pd-balanced", DiskGB: 50, LocalSSDs: 2, Preemptible: true, Tags: []string{"mine"},
			Accelerators: map[string]int64{"nvidia-tesla-t4": 2}, Scopes: []string{"logging-write"}, ServiceAccount: "nodes@example.com",
			Metadata: map[string]string{"startup-script": "echo $mine"}, MetadataFiles: map[string]string{"user-data": file},
		}
		s.GCE.Master.Accelerators = s.GCE.Node.Accelerators
	})
	p.SetRoles("serviceAccount:nodes@example.com")
	plan.Files = map[string][]byte{file: []byte("#cloud-config\n")}
	must(t, p.up(plan))
	template := gcesim.List[compute.InstanceTemplate](p.Simulator)[0].Properties
	got := encode(template)
	for _, want := range []string{
		`"machineType":"n1-standard-8"`, `ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64`, `"diskSizeGb":"50","diskType":"pd-balanced"`,
		`"acceleratorCount":2,"acceleratorType":"nvidia-tesla-t4"`, `"preemptible":true`, `"items":["big-minion","kube-up","mine"]`,
		`"email":"nodes@example.com","scopes":["` + scopePrefix + `devstorage.read_only","` + scopePrefix + `logging.write"]`,
		`"key":"user-data","value":"#cloud-config\n"`, `"key":"kube-up-user-startup-script","value":"echo $mine"`,
	} {
		if !strings.Contains(got, want) || len(template.Disks) != 3 {
			t.Errorf("the template lacks %s: %s", want, got)
		}
	}
}

func TestExistingNetworkIsUsedAndKept(t *testing.T) {
	p := newUsualProject(t)
	before := p.contents()
	must(t, p.up(newPlan(t, "guest")))
	if nic := p.instances("guest-master")[0].NetworkInterfaces[0]; !strings.HasPrefix(nic.NetworkIP, "10.128.") {
		t.Errorf("the master is not in the automatic subnet: %s", encode(nic))
	}
	must(t, p.down("guest"))
	wantSame(t, "project", p.contents(), before)
}

func TestChangesReachTheNextBoot(t *testing.T) {
	p := newProject(t)
	must(t, p.up(newPlan(t, "c", func(s *config.Spec) { s.GCE.E2EFirewalls = true })))
	worker := p.instances("c-minion")[0]
	worker.Metadata.Items = append(worker.Metadata.Items, &compute.MetadataItems{Key: "ssh-keys", Value: new("theirs")})
	p.do(p.sdk().Instances.SetMetadata(gcesim.Project, path.Base(worker.Zone), worker.Name, worker.Metadata).Do)

	for _, count := range []int{3, 4} {
		must(t, p.up(newPlan(t, "c", func(s *config.Spec) { s.Nodes.Count, s.GCE.AuthorizedRanges = count, []string{"203.0.113.0/24"} })))
		for _, vm := range p.instances("") {
			values := gcesim.Attributes(vm)
			if !strings.HasSuffix(values[nodeconfig.MetadataKey], fmt.Sprint(count)) || vm.Name == worker.Name && values["ssh-keys"] != "theirs" {
				t.Errorf("%s has the config %q and the keys %q", vm.Name, values[nodeconfig.MetadataKey], values["ssh-keys"])
			}
		}
		if templates := gcesim.List[compute.InstanceTemplate](p.Simulator); len(templates) != 1 {
			t.Errorf("%d templates are left", len(templates))
		}
	}
	rule, err := p.sdk().Firewalls.Get(gcesim.Project, "c-master-https").Do()
	must(t, err)
	wantSame(t, "sources", rule.SourceRanges, []string{"203.0.113.0/24"})
	if slices.Contains(p.contents(), "global/firewalls/c-minion-nodeports") {
		t.Error("a rule that is no longer wanted is left")
	}
}

func TestSecondUpChangesNothing(t *testing.T) {
	p, plan := newProject(t), newPlan(t, "same", func(s *config.Spec) { s.Masters.Count = 3 })
	must(t, p.up(plan))
	p.Inject(func(call gcesim.Call) gcesim.Fault {
		if !changesNothing(call) && call.Method != "storage.objects.insert" {
			t.Errorf("called %v", call)
		}
		return gcesim.NoFault
	})
	must(t, p.up(plan))
}

func TestFiveThousandNodes(t *testing.T) {
	p := newProjectWith(t, gcesim.Options{Latency: time.Millisecond})
	plan := newPlan(t, "scale", func(s *config.Spec) {
		s.Nodes.Count, s.GCE.Private, s.Network.IPAliases = 5000, true, true
		s.Network.NodeRange, s.Network.PodRange = "10.40.0.0/19", "10.64.0.0/11"
	})
	must(t, p.up(plan))
	machines, err := p.elsewhere("scale").Machines(p.ctx)
	must(t, err)
	if groups := gcesim.List[compute.InstanceGroupManager](p.Simulator); len(machines) != 5001 || len(groups) != 5 {
		t.Errorf("got %d machines in %d groups", len(machines), len(groups))
	}
	must(t, p.down("scale"))
	wantSame(t, "project", p.contents(), nil)
}

func TestWorkersReadProgramsButNotState(t *testing.T) {
	p, plan := newProject(t), newPlan(t, "safe")
	must(t, p.up(plan))
	token, l := gcesim.AccessToken(p.instances("safe-minion")[0]), newLayout(plan, gcesim.Project)
	fetch := func(url string) []byte {
		request, _ := http.NewRequest(http.MethodGet, url, nil)
		request.Header.Set("Authorization", "Bearer "+token)
		reply, err := p.RoundTrip(request)
		must(t, err)
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return body
	}
	if got := fetch(l.programsURL() + "/" + plan.Programs[1].SHA256); string(got) != "kubelet" {
		t.Errorf("the kubelet is %q", got)
	}
	if got := fetch("http://storage.invalid/" + l.bucket() + "/" + stateObject("safe")); bytes.Contains(got, []byte("secret")) {
		t.Errorf("the state is not sealed: %q", got)
	}
	worker, err := New(p.ctx, plan.Spec, p.options(token)...)
	must(t, err)
	_, err = worker.LoadState(p.ctx)
	wantError(t, err, "insufficient authentication scopes")
}

func TestCheckRefusesBeforeAnythingChanges(t *testing.T) {
	large := strings.Repeat("x", 200<<10)
	for want, change := range map[string]func(*config.Spec){
		"machine type z9-huge-1":     func(s *config.Spec) { s.Nodes.MachineType = "z9-huge-1" },
		"Unknown zone":               func(s *config.Spec) { s.GCE.Zone = "mars-north1-a" },
		"KUBE_GCE_NODE_IMAGE":        func(s *config.Spec) { s.GCE.Node.Image = "absent" },
		"one architecture":           func(s *config.Spec) { s.Nodes.MachineType = "t2a-standard-2" },
		"it is for ARM64":            func(s *config.Spec) { s.GCE.Node.ImageFamily = "cos-arm64-129-lts" },
		"shorten the extra metadata": func(s *config.Spec) { s.GCE.Node.Metadata = map[string]string{"a": large, "b": large, "c": large} },
		"extra metadata user-data":   func(s *config.Spec) { s.GCE.Node.MetadataFiles = map[string]string{"user-data": "/absent"} },
		"would displace the agent":   func(s *config.Spec) { s.GCE.Node.Metadata = map[string]string{"startup-script-url": "gs://x"} },
		"roles/compute.admin":        func(s *config.Spec) { s.GCE.Project = "not-mine" },
	} {
		t.Run(want, func(t *testing.T) {
			p := newProject(t)
			wantError(t, p.up(newPlan(t, "bad", change)), want)
			wantSame(t, "project", p.contents(), nil)
		})
	}
}

func TestCheckRefusesProgramsForAnotherArchitecture(t *testing.T) {
	// The smallest ELF file: a header for arm64, with no segments.
	header := make([]byte, 64)
	copy(header, "\x7fELF\x02\x01\x01")
	header[18] = 183
	plan := newPlan(t, "arm")
	must(t, os.WriteFile(plan.Programs[1].Path, header, 0o755))
	wantError(t, newProject(t).up(plan), "kubelet is built for arm64, and the machines are amd64")
}

func TestCheckRefusesWhatIsNotOurs(t *testing.T) {
	p, plan := newProject(t), newPlan(t, "taken")
	must(t, p.up(plan))
	plan.ID = "another"
	wantError(t, p.up(plan), "earlier cluster", "kube-up down")

	p.do(p.sdk().Addresses.Insert(gcesim.Project, "us-central1", &compute.Address{Name: "new-master-ip"}).Do)
	before := p.contents()
	wantError(t, p.up(newPlan(t, "new")), "new-master-ip exists and is not this cluster's")
	must(t, p.down("new"))
	wantSame(t, "project", p.contents(), before)
}
