//go:build extended && linux

package gce

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/test/gcesim"
)

// TestLongAliases uses the network that both legacy profiles default to. A new instance gets a new range.
func TestLongAliases(t *testing.T) {
	c := newCluster(t)
	runSteps(t,
		step{"up", func(t *testing.T) { c.run(t, "up", "--set", "KUBE_GCE_ENABLE_IP_ALIASES=true") }},
		step{"the guest agent leaves the ranges to the pods", func(t *testing.T) {
			for _, vm := range c.instances("") {
				c.wantOutput(t, vm.Name, "ip route list table local "+aliasOf(vm), "")
			}
		}},
		step{"pods reach each other", func(t *testing.T) {
			c.run(t, "kubectl", "--", "apply", "-f", "testdata/web.yaml")
			c.checkAliases(t)
			if routes := gcesim.List[compute.Route](c.project.Simulator); len(routes) > 0 {
				t.Errorf("there are %d routes", len(routes))
			}
		}},
		step{"load balancers carry traffic", c.balance},
		step{"other sources are dropped", c.sendFromForeignAddress},
		step{"a recreated worker gets its new range", func(t *testing.T) { c.recreate(t, c.workers()[0], func() {}) }},
		step{"so does a master", func(t *testing.T) {
			c.recreate(t, c.instances(master)[0], func() {
				eventually(t, func() error {
					if len(c.instances(master)) > 0 {
						return fmt.Errorf("%s is still there", master)
					}
					return nil
				})
				c.run(t, "start")
			})
		}},
	)
}

func aliasOf(vm *compute.Instance) string {
	return vm.NetworkInterfaces[0].AliasIpRanges[0].IpCidrRange
}

func (c *cluster) checkAliases(t *testing.T) {
	t.Helper()
	for _, vm := range c.instances("") {
		c.await(t, is(aliasOf(vm)), "get", "node", vm.Name, "-o", "jsonpath={.spec.podCIDR}")
		eventually(t, func() error {
			_, err := c.try("exec", vm.Name, "--", "grep", "-rF", aliasOf(vm), "/etc/cni/net.d")
			return err
		})
	}
	c.checkPods(t)
}

// sendFromForeignAddress has a worker use an address of the pods' range that is not in its own alias.
func (c *cluster) sendFromForeignAddress(t *testing.T) {
	const foreign = "10.64.200.1"
	from, to := c.workers()[0], c.workers()[1]
	c.run(t, "exec", to.Name, "--", "iptables", "-t", "raw", "-A", "PREROUTING", "-s", foreign)
	c.wantOutput(t, from.Name, fmt.Sprintf("ip address add %s dev lo; curl -sm1 --interface %[1]s http://%s:10256; echo $?; ip address del %[1]s/32 dev lo",
		foreign, to.NetworkInterfaces[0].NetworkIP), "28")
	c.wantOutput(t, to.Name, "iptables -t raw -nvL PREROUTING | awk '/"+foreign+"/ {print $1}'", "0")
}

func (c *cluster) recreate(t *testing.T, old *compute.Instance, revive func()) {
	boot := c.awaitBoot(t, old.Name, "")
	_, err := console(t).Instances.Delete(gcesim.Project, zone, old.Name).Do()
	must(t, err)
	revive()
	c.awaitBoot(t, old.Name, boot)
	if slices.ContainsFunc(c.instances(""), func(vm *compute.Instance) bool { return aliasOf(vm) == aliasOf(old) }) {
		t.Fatalf("the range %s is in use again", aliasOf(old))
	}
	c.checkAliases(t)
}
