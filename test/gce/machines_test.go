//go:build extended && linux

package gce

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// refuseDynamicAgent lets one of the host's programs, which needs the C library, be the agent.
func (c *cluster) refuseDynamicAgent(t *testing.T) {
	other := c.computer
	other.programs = ",kube-up=/usr/bin/true"
	for _, args := range [][]string{{"up", "--dry-run"}, {"up"}} {
		_, err := other.try(args...)
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || !strings.Contains(err.Error(), "CGO_ENABLED=0") {
			t.Errorf("%q gave %v", args, err)
		}
	}
	if made := c.project.Inventory(); len(made) > 0 {
		t.Errorf("the project holds %q", made)
	}
}

func (c *cluster) wantOutput(t *testing.T, machine, script, want string) {
	t.Helper()
	if got, err := c.try("exec", machine, "--", "sh", "-c", script); got != want || err != nil {
		t.Errorf("%s printed %q, want %q (%v)", script, got, want, err)
	}
}

func (c *cluster) checkCloudManagerImage(t *testing.T) {
	c.wantOutput(t, master, `cd /proc/$(pgrep -f '^/cloud-controller-manager ')/root && ls -d cloud-controller-manager lib* usr 2>/dev/null; true`, "cloud-controller-manager")
}

// reloadSysctls reads only the machine's own files. What is not per network namespace goes to stand-ins.
func (c *cluster) reloadSysctls(t *testing.T) {
	for _, vm := range c.workers() {
		c.wantOutput(t, vm.Name, "cd /proc/sys/fs/inotify && cat max_user_instances max_user_watches", "8192\n65536")
		c.wantOutput(t, vm.Name, "sysctl -qp /etc/sysctl.d/*.conf && cat /proc/sys/net/ipv4/ip_forward", "1")
	}
	if !t.Failed() {
		c.checkPods(t)
	}
}

// runUpstreamsCommands does on a worker what Kubernetes' end-to-end tests and log-dump.sh do.
func (c *cluster) runUpstreamsCommands(t *testing.T) {
	const state = "systemctl show kubelet --property ActiveState --value"
	worker := c.workers()[0].Name
	c.wantOutput(t, worker, "/home/kubernetes/bin/crictl version | grep -o RuntimeVersion", "RuntimeVersion")
	for _, daemon := range []string{"kubelet", "containerd"} {
		c.wantOutput(t, worker, "journalctl --output=short-precise -u "+daemon+".service | grep -qi 'starting "+daemon+"' && echo logged", "logged")
	}
	c.wantOutput(t, worker, state+" && systemctl stop kubelet && "+state+" && ! pgrep -x kubelet", "active\ninactive")
	heartbeat := []string{"get", "node", worker, "-o", `jsonpath={range .status.conditions[?(@.type=="Ready")]}{.lastHeartbeatTime} {.status}{end}`}
	before := c.await(t, anything, heartbeat...)
	c.wantOutput(t, worker, "! pgrep -x kubelet && systemctl start kubelet && "+state, "active")
	if !t.Failed() {
		c.await(t, func(got string) bool { return got != before && strings.HasSuffix(got, " True") }, heartbeat...)
	}
}

// checkPublishedKeys follows the loss of the key that the recreated worker wrote first.
func (c *cluster) checkPublishedKeys(t *testing.T) {
	worker := c.workers()[0]
	eventually(t, func() error {
		if c.project.Attributes(worker.Id)[nodeconfig.AgentKeyAttribute] == "" {
			return fmt.Errorf("%s has not written its key again", worker.Name)
		}
		return nil
	})
	if overruns := c.project.GuestOverruns(); len(overruns) > 0 {
		t.Errorf("these machines went beyond the limits on guest attributes: %q", overruns)
	}
}

// useOwnCloudManager gives the cluster the stand-in as a program of its own, in the place of an image.
func (c *cluster) useOwnCloudManager() {
	c.programs = ",cloud-controller-manager=" + os.Getenv(controllersVariable)
}
