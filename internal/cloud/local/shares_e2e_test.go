//go:build e2e && linux

package local

import "testing"

// Scripts that print a machine's share as a multiple of the default, and whether it gives way, with either version of cgroups.
const (
	readShare = `cd /sys/fs/cgroup; if [ -e cpu.weight ]; then echo $(($(cat cpu.weight) / 100)); else echo $(($(cat cpu/cpu.shares) / 1024)); fi`
	readYield = `cd /sys/fs/cgroup; cat cpu.idle 2>/dev/null || cat cpu/cpu.idle`
)

// This needs Linux 5.15 or later.
func TestSharesOfTheProcessors(t *testing.T) {
	c := newTestCluster(t)
	reboot := func() {
		must(t, c.Stop(t.Context()))
		c.up()
	}
	c.up()
	c.expect(worker1, readYield, "1")
	c.expect(master, readYield, "0")
	c.expect(master, readShare, "8")
	c.eventually("0", func() (string, error) { return c.try(worker1, readYield) })
	c.expect(worker1, readShare, "1")

	reboot()
	c.expect(worker1, readYield, "1")
	c.killSupervisor()
	must(t, c.Resume(t.Context()))
	c.awaitAgent(worker1)
	c.expect(worker1, readYield, "0")

	c.plan.Spec.Local.EqualShares = true
	c.up()
	c.expect(master, readShare, "1")
	reboot()
	c.expect(worker1, readYield, "0")
	c.expect(master, readShare, "1")
}
