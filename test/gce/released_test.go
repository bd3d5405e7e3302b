//go:build extended && linux

package gce

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"testing"

	"github.com/kube-up/kube-up/test/gcesim"
	"github.com/kube-up/kube-up/test/harness"
)

// TestLongReleasedCluster uses a private cluster, whose worker is reached through the master's agent.
func TestLongReleasedCluster(t *testing.T) {
	c := newCluster(t, "private: true")
	c.useOwnCloudManager()
	today := os.Getenv("KUBE_UP_BINARY")
	program, err := os.ReadFile(today)
	must(t, err)
	wantTodays := func(t *testing.T) {
		for _, vm := range c.instances("") {
			agent := c.run(t, "exec", vm.Name, "--", "sh", "-c", "readlink /proc/$PPID/exe")
			if want := fmt.Sprintf("%x", sha256.Sum256(program)); path.Base(agent) != want {
				t.Errorf("%s runs the agent %s, not %s", vm.Name, agent, want)
			}
		}
	}
	containers := func(t *testing.T) string {
		return c.await(t, anything, "get", "pods", "-o", "jsonpath={range .items[*].status.containerStatuses[*]}{.containerID} {.restartCount} {end}")
	}
	runSteps(t,
		step{"the release makes it", func(t *testing.T) {
			// There is no network here, so make released has built it.
			released, err := harness.BuildReleased()
			must(t, err)
			t.Setenv("KUBE_UP_BINARY", released)
			c.run(t, "up", "--nodes", "1")
			c.deploy(t)
			// down cannot trace the address of a balancer that has no other part yet.
			c.ingress(t, "web")
			c.ingress(t, "web-internal")
		}},
		step{"its agents are replaced in place", func(t *testing.T) {
			before := containers(t)
			c.run(t, "start")
			wantTodays(t)
			c.checkPods(t)
			if after := containers(t); after != before {
				t.Errorf("the containers were %s and are %s", before, after)
			}
		}},
		step{"a reset boots the new agent", func(t *testing.T) {
			for _, vm := range c.instances("") {
				boot := c.awaitBoot(t, vm.Name, "")
				_, err := console(t).Instances.Reset(gcesim.Project, zone, vm.Name).Do()
				must(t, err)
				c.awaitBoot(t, vm.Name, boot)
			}
			c.checkPods(t)
			wantTodays(t)
		}},
	)
}
