//go:build extended && linux

package gce

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/test/gcesim"
	"github.com/kube-up/kube-up/test/gcesim/vms"
)

const (
	clusterName = "sim"
	master      = "sim-master"
	// zone is not the default, so that another computer has to discover it.
	zone = "europe-west1-c"
)

// cluster is one real cluster on the simulator.
type cluster struct {
	computer
	project *vms.Host
	// balancer is the address of the Service web.
	balancer string
}

type step struct {
	name string
	run  func(*testing.T)
}

func newCluster(t *testing.T, settings ...string) *cluster {
	c := &cluster{project: emptyProject(t), computer: newComputer(t, clusterName, append(settings, "zone: "+zone)...)}
	c.takeDownAtEnd(t)
	return c
}

func runSteps(t *testing.T, steps ...step) {
	for _, step := range steps {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func TestCluster(t *testing.T) {
	c := newCluster(t, `node: {metadata: {user-data: "#cloud-config", startup-script: "echo 'a b' >/etc/mine"}}`)
	runSteps(t,
		step{"a dry run makes nothing", c.dryRun},
		step{"an agent that needs a C library is refused", c.refuseDynamicAgent},
		step{"doctor and up refuse an unfit project", c.refuseUnfitProject},
		step{"a master without rights ends up with the remedy", c.upWithoutRights},
		step{"up", func(t *testing.T) { c.run(t, "up") }},
		step{"pods reach each other over routes", c.deploy},
		step{"load balancers carry traffic", c.balance},
		step{"the machines are as the startup script leaves them", c.inspectMachines},
		step{"the cloud-controller-manager runs in its image", c.checkCloudManagerImage},
		step{"the sysctls outlast a reload", c.reloadSysctls},
		step{"upstream's tools find their units and crictl", c.runUpstreamsCommands},
		step{"firewalls hold", c.checkFirewalls},
		step{"another computer operates it", c.operateFromElsewhere},
		step{"a recreated worker joins by itself", c.recreateWorker},
		step{"machines survive a reset", c.reset},
		step{"a lost key is written again", c.checkPublishedKeys},
		step{"another computer takes it down", c.downFromElsewhere},
	)
}

func (c *cluster) instances(prefix string) []*compute.Instance {
	return slices.DeleteFunc(gcesim.List[compute.Instance](c.project.Simulator), func(vm *compute.Instance) bool { return !strings.HasPrefix(vm.Name, prefix) })
}

func (c *cluster) workers() []*compute.Instance { return c.instances("sim-minion-group-") }

func (c *cluster) dryRun(t *testing.T) {
	c.project.Inject(func(call gcesim.Call) gcesim.Fault {
		t.Errorf("the dry run called %v", call)
		return gcesim.Forbidden
	})
	defer c.project.Inject(nil)
	if output := c.run(t, "up", "--dry-run"); !strings.Contains(output, "sim-minion-template") || !strings.Contains(output, "sim-master-pd") ||
		!regexp.MustCompile(`(?m)^3 +VM +e2-standard-2$`).MatchString(output) {
		t.Errorf("it printed:\n%s", output)
	}
}

// awaitWeb waits for a ready server on every worker, and returns their names and addresses.
func (c *cluster) awaitWeb(t *testing.T) (pods, addresses []string) {
	t.Helper()
	output := c.await(t, func(got string) bool {
		return strings.Count(got, " true") == len(c.workers()) && !strings.Contains(got, "false")
	},
		"get", "pods", "-l", "app=web", "-o", `jsonpath={range .items[*]}{.metadata.name} {.status.podIP} {.status.containerStatuses[0].ready}{"\n"}{end}`)
	for line := range strings.Lines(output) {
		if fields := strings.Fields(line); len(fields) == 3 {
			pods, addresses = append(pods, fields[0]), append(addresses, fields[1])
		}
	}
	return pods, addresses
}

func (c *cluster) getFromPod(pod, url string) (string, error) {
	return c.kubectl("exec", pod, "--", "/probe", "internal", "get", url)
}

func wantServed(body string, err error) error {
	if err == nil && !strings.HasPrefix(body, "web-") {
		return fmt.Errorf("the answer is %q", body)
	}
	return err
}

// checkPods has one pod reach those on all other workers by address, and the Service by name.
func (c *cluster) checkPods(t *testing.T) {
	t.Helper()
	eventually(t, func() error {
		pods, addresses := c.awaitWeb(t)
		for i, address := range addresses[1:] {
			if got, err := c.getFromPod(pods[0], "http://"+address+":8080"); got != pods[i+1] {
				return errors.Join(err, fmt.Errorf("%s answered %q", address, got))
			}
		}
		return wantServed(c.getFromPod(pods[0], "http://web"))
	})
}

func (c *cluster) deploy(t *testing.T) {
	c.run(t, "kubectl", "--", "apply", "-f", "testdata/web.yaml")
	c.run(t, "kubectl", "--", "create", "configmap", "kept", "--from-literal=written=before")
	c.checkPods(t)
	routes := gcesim.List[compute.Route](c.project.Simulator)
	for _, vm := range c.instances("") {
		got := c.await(t, anything, "get", "node", vm.Name, "-o", "jsonpath={.spec.providerID} {.spec.podCIDR}")
		if !slices.ContainsFunc(routes, func(route *compute.Route) bool {
			return got == fmt.Sprintf("gce://%s/%s/%s %s", gcesim.Project, zone, path.Base(route.NextHopInstance), route.DestRange)
		}) {
			t.Errorf("no route matches the node %s", got)
		}
	}
}

func (c *cluster) checkData(t *testing.T) {
	t.Helper()
	c.await(t, is("before"), "get", "configmap", "kept", "-o", "jsonpath={.data.written}")
}

func (c *cluster) ingress(t *testing.T, service string) string {
	return c.await(t, anything, "get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[0].ip}")
}

func (c *cluster) awaitHealthy(t *testing.T, balancer string, count int) {
	t.Helper()
	eventually(t, func() error {
		if healthy := c.project.Healthy(netip.MustParseAddr(balancer)); len(healthy) != count {
			return fmt.Errorf("the healthy backends of %s are %q, and should be %d", balancer, healthy, count)
		}
		return nil
	})
}

func (c *cluster) reserved(t *testing.T, name string) string {
	address, err := console(t).Addresses.Get(gcesim.Project, "europe-west1", name).Do()
	must(t, err)
	return address.Address
}

func (c *cluster) balance(t *testing.T) {
	c.balancer = c.ingress(t, "web")
	internal := c.ingress(t, "web-internal")
	for _, address := range []string{c.balancer, internal} {
		c.awaitHealthy(t, address, 2)
	}
	c.awaitHealthy(t, c.reserved(t, "sim-master-internal-ip"), 1)
	eventually(t, func() error { return wantServed(get("http://" + c.balancer)) })
	eventually(t, func() error { return wantServed(c.try("exec", master, "--", "curl", "-sS", "-m2", "http://"+internal)) })
}

func (c *cluster) inspectMachines(t *testing.T) {
	for _, test := range []struct{ machine, script, want string }{
		{master, "findmnt -no TARGET /var/etcd && ls -d /mnt/disks/master-pd/var/etcd/*/member /mnt/disks/master-pd/var/etcd/member 2>/dev/null | wc -l", "/var/etcd\n1"},
		{master, "pgrep -f '^/usr/bin/sleep infinity' || echo stopped", "stopped"},
		{master, "touch /usr/x /opt/x 2>&1 | grep -c Read-only; cp /usr/bin/true /var/tmp/ && ! /var/tmp/true 2>/dev/null && echo noexec", "2\nnoexec"},
		{master, "test -e " + os.Getenv("KUBE_UP_CACHE") + " || echo hidden", "hidden"},
		{c.workers()[0].Name, "cat /etc/mine", "a b"},
	} {
		c.wantOutput(t, test.machine, test.script, test.want)
	}
	for _, vm := range c.instances("") {
		if strings.Contains(fmt.Sprint(gcesim.Attributes(vm)), "PRIVATE KEY") {
			t.Errorf("the metadata of %s holds a key", vm.Name)
		}
	}
}

func (c *cluster) checkFirewalls(t *testing.T) {
	worker := c.workers()[0]
	nic := worker.NetworkInterfaces[0]
	c.run(t, "exec", master, "--", "curl", "-fsS", "-m60", "http://"+nic.NetworkIP+":10256/healthz")
	if body, err := get("http://" + nic.AccessConfigs[0].NatIP + ":10256/healthz"); err == nil {
		t.Errorf("kube-proxy answers the outside: %s", body)
	}
	etcd := "https://" + c.instances(master)[0].NetworkInterfaces[0].NetworkIP + ":2380"
	if _, err := c.try("exec", worker.Name, "--", "curl", "-sS", "-m1", etcd); err == nil || !strings.Contains(err.Error(), "(28)") {
		t.Errorf("a worker's connection to etcd should time out: %v", err)
	}
	pods, _ := c.awaitWeb(t)
	if body, err := c.getFromPod(pods[0], "http://"+vms.MetadataHost); err == nil {
		t.Errorf("the metadata server answers a pod: %s", body)
	}
}

func (c *cluster) operateFromElsewhere(t *testing.T) {
	other, worker := newComputer(t, clusterName), c.workers()[1].Name
	var status struct {
		Usable   bool
		Machines []struct{ Zone string }
	}
	output := other.run(t, "status", "-o", "json")
	must(t, json.Unmarshal([]byte(output), &status))
	if !status.Usable || len(status.Machines) != 3 || status.Machines[0].Zone != zone {
		t.Errorf("the status is %s", output)
	}
	if got := other.run(t, "exec", worker, "--", "cat", "/etc/hostname"); got != worker {
		t.Errorf("exec ran on %s", got)
	}
	other.run(t, "logs", other.path("logs"))
	for file, want := range map[string]string{
		worker + "/serial-1.log": "the agent has started", worker + "/kubelet.log": worker, master + "/cloud-controller-manager.log": "Ensured load balancer",
	} {
		if text, err := os.ReadFile(filepath.Join(other.path("logs"), file)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q (%v)", file, want, err)
		}
	}
}

// awaitBoot waits, with nothing but kubectl, until a node is ready in another boot than the given one.
func (c *cluster) awaitBoot(t *testing.T, node, earlier string) string {
	t.Helper()
	return c.await(t, func(got string) bool { return got != earlier && strings.HasSuffix(got, " True") },
		"get", "node", node, "-o", `jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`)
}

func (c *cluster) recreateWorker(t *testing.T) {
	old := c.workers()[0]
	boot := c.awaitBoot(t, old.Name, "")
	c.project.LoseFirstGuestWrite()
	_, err := console(t).Instances.Delete(gcesim.Project, zone, old.Name).Do()
	must(t, err)
	c.awaitBoot(t, old.Name, boot)
	if now := c.workers()[0]; now.Id == old.Id || now.NetworkInterfaces[0].NetworkIP == old.NetworkInterfaces[0].NetworkIP {
		t.Errorf("%s is not a new instance at a new address", now.Name)
	}
	eventually(t, func() error {
		_, err := c.kubectl("get", "--raw", "/api/v1/nodes/"+old.Name+"/proxy/healthz")
		return err
	})
	c.checkPods(t)
}

func (c *cluster) reset(t *testing.T) {
	boots := map[string]string{master: "", c.workers()[1].Name: ""}
	for name := range boots {
		boots[name] = c.awaitBoot(t, name, "")
	}
	for name := range boots {
		_, err := console(t).Instances.Reset(gcesim.Project, zone, name).Do()
		must(t, err)
	}
	for name, boot := range boots {
		c.awaitBoot(t, name, boot)
	}
	c.checkData(t)
	c.checkPods(t)
	eventually(t, func() error { return wantServed(get("http://" + c.balancer)) })
}

func (c *cluster) downFromElsewhere(t *testing.T) {
	c.provision(t)
	// This computer's record is cut short, and its name alone no longer says where the cluster is.
	must(t, os.Truncate(c.path("state/clusters/"+clusterName+"/state.json"), 200))
	whole, err := os.ReadFile(c.path("config.yaml"))
	must(t, errors.Join(err, os.WriteFile(c.path("config.yaml"), []byte("name: "+clusterName+"\n"), 0o644)))
	if _, err := c.try("down"); err == nil || !strings.Contains(err.Error(), "--provider and --project") {
		t.Errorf("down by name gave %v", err)
	}
	must(t, os.WriteFile(c.path("config.yaml"), whole, 0o644))

	elsewhere := newComputer(t, clusterName)
	doomed := elsewhere.run(t, "down", "--dry-run")
	for _, want := range []string{c.instances("")[0].Name + ", with its disk", "addresses/sim-master-ip", "healthChecks/sim-state", "disks/pvc-deleted"} {
		if !strings.Contains(doomed, want) {
			t.Errorf("the dry run lacks %q:\n%s", want, doomed)
		}
	}
	elsewhere.run(t, "down")
	must(t, os.RemoveAll(c.path("state")))
	c.deleteRetainedDisk(t)
}
