//go:build extended && linux

package gce

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

// TestLongOperations uses a private cluster, whose workers have no external address.
func TestLongOperations(t *testing.T) {
	c := newCluster(t, "private: true")
	c.useOwnCloudManager()
	runSteps(t,
		step{"up", func(t *testing.T) { c.run(t, "up", "--nodes", "1", "--kubernetes", oldKubernetes) }},
		step{"workers are added", func(t *testing.T) { c.run(t, "up", "--nodes", "2"); c.deploy(t) }},
		step{"upgrade", c.upgrade},
		step{"stop and start", c.stopAndStart},
		step{"a worker is removed", c.shrink},
		step{"backup and restore", c.backUpAndRestore},
		step{"certificates are renewed", c.renewCertificates},
		step{"masters are added", c.addMasters},
		step{"the first master fails", c.loseMaster},
		step{"masters are removed, the failed one first", c.removeMasters},
		step{"down", c.downFromElsewhere},
	)
}

func (c *cluster) upgrade(t *testing.T) {
	wanted := config.Default().Kubernetes
	c.run(t, "upgrade", "--kubernetes", wanted)
	c.await(t, is(strings.TrimSpace(strings.Repeat("v"+wanted+" ", 3))), "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}")
	c.await(t, func(version string) bool { return strings.Contains(version, `"v`+wanted) }, "get", "--raw", "/version")
	c.checkData(t)
	c.checkPods(t)
}

func (c *cluster) renewCertificates(t *testing.T) {
	serving := func() string {
		return c.run(t, "exec", master, "--", "cat", "/etc/srv/kubernetes/kube-apiserver/kube-apiserver.crt")
	}
	certificate, kubeconfig := serving(), c.run(t, "kubeconfig")
	c.run(t, "certs", "renew")
	if serving() == certificate || c.run(t, "kubeconfig") == kubeconfig {
		t.Error("the API server or the administrator has the old certificate")
	}
	if listed := c.run(t, "certs"); !strings.Contains(listed, c.workers()[0].Name) {
		t.Errorf("certs leaves the worker out:\n%s", listed)
	}
	c.checkData(t)
}

func (c *cluster) stopAndStart(t *testing.T) {
	c.run(t, "stop")
	for _, vm := range c.instances("") {
		if vm.Status != "TERMINATED" {
			t.Errorf("%s is %s", vm.Name, vm.Status)
		}
	}
	c.run(t, "start")
	c.checkData(t)
	c.checkPods(t)
}

func (c *cluster) shrink(t *testing.T) {
	c.run(t, "up", "--nodes", "1")
	workers := c.workers()
	if nodes, err := c.kubectl("get", "nodes", "-o", "name"); len(workers) != 1 || nodes != "node/"+master+"\nnode/"+workers[0].Name {
		t.Errorf("there are %d workers, and the nodes %q (%v)", len(workers), nodes, err)
	}
}

func (c *cluster) backUpAndRestore(t *testing.T) {
	c.run(t, "backup", c.path("backup"))
	c.run(t, "kubectl", "--", "delete", "configmap", "kept")
	c.run(t, "restore", c.path("backup"))
	c.checkData(t)
}

func (c *cluster) addMasters(t *testing.T) {
	before := c.reserved(t, "sim-master-ip")
	c.run(t, "up", "--masters", "3")
	if kubeconfig := c.run(t, "kubeconfig"); !strings.Contains(kubeconfig, "https://"+before) {
		t.Errorf("the server is no longer %s", before)
	}
	c.awaitHealthy(t, before, 3)
	c.awaitHealthy(t, c.reserved(t, "sim-master-internal-ip"), 3)
	c.checkData(t)
}

func (c *cluster) loseMaster(t *testing.T) {
	c.run(t, "kubectl", "--", "create", "configmap", "acknowledged")
	_, err := console(t).Instances.Stop(gcesim.Project, zone, master).Do()
	must(t, err)
	c.awaitHealthy(t, c.reserved(t, "sim-master-ip"), 2)
	c.await(t, anything, "get", "configmap", "acknowledged")
	for _, lease := range []string{"kube-controller-manager", "cloud-controller-manager"} {
		c.await(t, func(holder string) bool { return strings.HasPrefix(holder, master+"-00") },
			"get", "lease", "-n", "kube-system", lease, "-o", "jsonpath={.spec.holderIdentity}")
	}
	// A new pod needs the controllers, the scheduler and a kubelet that has found another master.
	before, _ := c.awaitWeb(t)
	eventually(t, func() error {
		// A call whose answer was lost may have deleted it.
		_, err := c.kubectl("delete", "pod", before[0], "--wait=false", "--ignore-not-found")
		return err
	})
	eventually(t, func() error {
		if now, _ := c.awaitWeb(t); now[0] == before[0] {
			return fmt.Errorf("%s has not been replaced", before[0])
		}
		return nil
	})
}

func (c *cluster) removeMasters(t *testing.T) {
	c.run(t, "up", "--masters", "1")
	kept := master + "-001"
	for _, resource := range c.project.Inventory() {
		name := path.Base(resource)
		if slices.ContainsFunc([]string{"", "-pd", "-primary-ip"}, func(part string) bool { return name == master+"-002"+part }) ||
			name == master+"-pd" || name == master+"-primary-ip" || strings.HasPrefix(resource, "zones/") && name == master {
			t.Errorf("%s is left", resource)
		}
	}
	if members := c.project.Members("projects/" + gcesim.Project + "/zones/" + zone + "/instanceGroups/" + master + "-group"); len(members) != 1 || path.Base(members[0]) != kept {
		t.Errorf("the balancers' group holds %q, want only %s", members, kept)
	}
	c.await(t, is("node/"+kept+"\nnode/"+c.workers()[0].Name), "get", "nodes", "-o", "name")
	c.await(t, anything, "get", "configmap", "acknowledged")
	c.checkData(t)
}
