package driver

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

// versions returns each machine's Kubernetes, masters first.
func (r *rig) versions() (versions []string) {
	r.look(func(c *fake.Cluster) {
		for _, m := range slices.Concat(c.Pool(config.MasterPool), c.Pool(config.DefaultPool)) {
			versions = append(versions, m.Stored.Config.KubernetesVersion)
			r.equal(m.Name+" is cordoned", c.Objects.Nodes[m.Name].Spec.Unschedulable, false)
		}
	})
	return versions
}

func atOldVersion(s *config.Spec) { s.Kubernetes = "1.33.4" }

func TestUpgradeGoesOneMachineAtATime(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up(atOldVersion)
		r.refuses(func() error { return r.cluster().Upgrade(r.ctx(), "1.35.0") }, "upgrade to 1.34 first")
		r.refuses(func() error { return r.tryUp(r.ctx(), func(s *config.Spec) { s.Kubernetes = "1.34.3" }) }, "kube-up upgrade")
		r.look(func(c *fake.Cluster) { c.Objects.Pods = map[string]string{"web": "a-minion-1"} })
		r.said()
		r.must(r.cluster().Upgrade(r.ctx(), "1.34.3"))
		steps := filter(strings.Split(r.said(), "\n"), func(line string) bool {
			return strings.HasPrefix(line, "Back up") || strings.Contains(line, " a-") || strings.Contains(line, "kube-proxy")
		})
		r.equal("the steps", steps, []string{
			"Back up etcd and the keys", "Upgrade a-master-1", "Let kube-proxy catch up with the API server",
			"Drain a-minion-1", "Upgrade a-minion-1", "Drain a-minion-2", "Upgrade a-minion-2",
		})
		r.equal("the versions", r.versions(), []string{"1.34.3", "1.34.3", "1.34.3"})
		r.equal("the setting", r.settings().Kubernetes, "1.34.3")
	})
}

func TestUpgradeSurvivesAKillAnywhere(t *testing.T) {
	t.Parallel()
	upgrade := func(r *rig, ctx context.Context) error { return r.cluster().Upgrade(ctx, "1.34.3") }
	killEverywhere(t, onHost, func(r *rig) { r.up(atOldVersion) }, upgrade, func(r *rig) {
		r.must(r.cluster().Stop(r.ctx()))
		r.must(r.cluster().Start(r.ctx()))
		if versions := r.versions(); versions[0] < slices.Max(versions) {
			r.Fatalf("after a reboot a worker is ahead of its master: %v", versions)
		}
		r.must(upgrade(r, r.ctx()))
		r.equal("the versions", r.versions(), []string{"1.34.3", "1.34.3", "1.34.3"})
	})
}

func TestAMachineThatFailsItsUpgradeIsPutBack(t *testing.T) {
	for machine, want := range map[string][]string{"a-master-1": {"1.33.4", "1.33.4", "1.33.4"}, "a-minion-2": {"1.34.1", "1.34.1", "1.33.4"}} {
		onFake(t, onHost, func(r *rig) {
			r.up(atOldVersion)
			r.world.Crashes = func(m *fake.Machine) string {
				return either(m.Name == machine && m.Stored.Config.KubernetesVersion == "1.34.1", "kubelet", "")
			}
			r.fails(r.cluster().Upgrade(r.ctx(), "1.34.1"), machine+": kubelet: keeps exiting")
			r.equal("the versions", r.versions(), want)
			r.usable()
			r.must(r.cluster().Upgrade(r.ctx(), "1.34.2"))
			r.equal("the versions with a mended build", r.versions(), []string{"1.34.2", "1.34.2", "1.34.2"})
		})
	}
}
