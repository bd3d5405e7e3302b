package driver

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

func threeMastersAndAWorker(s *config.Spec) { s.Masters.Count, s.Nodes.Count = 3, 1 }

// madeBy rewrites the cluster as if a kube-up of a level had made it, and one of stateLevel had stored it last.
func (r *rig) madeBy(level, stateLevel int) {
	r.Helper()
	st, err := state.Dir(filepath.Dir(r.statePath())).Load()
	r.must(err)
	at, self := slices.IndexFunc(st.Release.Programs, isSelf), fake.KubeUp(level)
	st.Release.Programs[at], st.AgentLevel = self, stateLevel
	st.Fingerprint = (&session{state: st}).fingerprint()
	data, err := st.Encode()
	r.must(err)
	r.must(os.WriteFile(r.statePath(), data, 0o600))
	r.look(func(c *fake.Cluster) {
		if c.State != nil {
			c.State = data
		}
		for _, m := range c.Machines {
			m.Level, m.Stored.Config.Programs[at] = level, self.Program
			c.Metadata[m.Pool], err = json.Marshal(m.Stored.Config)
			r.must(err)
		}
	})
}

func (r *rig) upAsReleased(changes ...func(*config.Spec)) {
	r.Helper()
	r.up(changes...)
	r.madeBy(0, 0)
	r.said()
}

// replaced ends the test unless every machine has today's agent and program, and returns those that got it in place.
func (r *rig) replaced() (names []string) {
	r.Helper()
	r.look(func(c *fake.Cluster) {
		for _, m := range c.Machines {
			kubeUps := filter(m.Stored.Config.Programs, func(p nodeconfig.Program) bool { return strings.HasPrefix(p.Name, nodeconfig.Self) })
			if m.Level != nodeconfig.Level || len(kubeUps) != 1 || kubeUps[0].Version != "today" {
				r.Fatalf("%s has an agent of level %d, and the programs %v", m.Name, m.Level, kubeUps)
			}
		}
		names = c.Replaced
	})
	return names
}

func (r *rig) boots() (count int) {
	r.look(func(c *fake.Cluster) {
		for _, m := range c.Machines {
			count += m.Boots
		}
	})
	return count
}

// obtaining makes the driver find another kube-up for the machines.
func (r *rig) obtaining(self cloud.Program) {
	r.Obtain = func(ctx context.Context, need Need) (state.Release, error) {
		release, err := obtainStandIns(ctx, need)
		release.Programs[slices.IndexFunc(release.Programs, isSelf)] = self
		return release, err
	}
}

// convergingCommands each take the path of a backup.
var convergingCommands = map[string]func(*rig, string) error{
	"up":      func(r *rig, _ string) error { return r.tryUp(r.ctx(), func(s *config.Spec) { s.Logs.Keep = 9 }) },
	"start":   func(r *rig, _ string) error { return r.cluster().Start(r.ctx()) },
	"renew":   func(r *rig, _ string) error { return r.cluster().RenewCertificates(r.ctx()) },
	"upgrade": func(r *rig, _ string) error { return r.cluster().Upgrade(r.ctx(), "1.35.0") },
	"restore": func(r *rig, backup string) error { return r.cluster().Restore(r.ctx(), backup) },
	"addons": func(r *rig, _ string) error {
		return r.cluster().Update(r.ctx(), func(s *config.Spec) error { s.Addons.Enabled[config.AddonCoreDNS] = false; return nil })
	},
}

func (r *rig) backedUp() string {
	r.Helper()
	path := filepath.Join(r.dir, "backup")
	r.must(r.cluster().Backup(r.ctx(), path))
	return path
}

// The fake takes offence at a config that is sent to an older agent, and at two replacements at once.
func TestOlderAgentsAreReplacedInOrder(t *testing.T) {
	for name, command := range convergingCommands {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(r *rig) {
				r.upAsReleased(threeMastersAndAWorker)
				r.usable()
				r.must(command(r, r.backedUp()))
				r.equal("the replaced agents", r.replaced(), []string{"a-master-1", "a-master-2", "a-master-3", "a-minion-1"})
				if name != "restore" {
					r.equal("the boots", r.boots(), 4)
				}
				r.usable()
			})
		})
	}
}

func TestReplacingAgentsSurvivesAKillAnywhere(t *testing.T) {
	t.Parallel()
	start := func(r *rig, ctx context.Context) error { return r.cluster().Start(ctx) }
	prepare := func(r *rig) {
		// Fewer polls make fewer places to be killed at.
		for i := range r.Providers {
			r.Providers[i].Poll = 2 * time.Second
		}
		r.upAsReleased(workers(1))
	}
	killEverywhere(t, inProject, prepare, start, func(r *rig) {
		r.must(start(r, r.ctx()))
		r.equal("the replaced agents", r.replaced(), []string{"a-master-1", "a-minion-1"})
		r.equal("the boots", r.boots(), 2)
	})
}

func TestRebootHalfWayGetsTodaysAgent(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.upAsReleased(threeMastersAndAWorker)
		r.fails(r.cluster().Start(killedBefore(r.ctx(), "Exec a-master-2")), "killed")
		r.must(r.cluster().Stop(r.ctx()))
		r.must(r.cluster().Start(r.ctx()))
		r.equal("the agents replaced in place", r.replaced(), []string{"a-master-1"})
	})
}

func TestMachineThatDidNotAnswerIsReplacedBeforeItsConfig(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upAsReleased()
		r.look(func(c *fake.Cluster) { c.Machine("a-minion-1").State = cloud.Paused })
		r.up()
		r.equal("the replaced agents", r.replaced(), []string{"a-master-1", "a-minion-2", "a-minion-1"})
	})
}

func TestBrokenClusterGetsItsAgentsAndItsRemedy(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upAsReleased(func(s *config.Spec) { s.Logs.Keep = 9 })
		r.world.Crashes = func(m *fake.Machine) string {
			return map[bool]string{true: "kubelet"}[m.Stored.Config.Spec.Logs.Keep == 9]
		}
		r.up(func(s *config.Spec) { s.Logs.Keep = 3 })
		r.equal("the replaced agents", r.replaced(), []string{"a-master-1", "a-minion-1", "a-minion-2"})
	})
}

func TestAgentThatBreaksItsMachineGoesNoFurther(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upAsReleased(threeMastersAndAWorker)
		r.world.Crashes = func(m *fake.Machine) string { return map[bool]string{true: "etcd"}[m.Level > 0] }
		r.fails(r.cluster().Start(r.ctx()), "does not bring its machine back", "a-master-1: etcd: keeps exiting", "the last line of etcd")
		r.look(func(c *fake.Cluster) {
			r.equal("the replaced agents", c.Replaced, []string{"a-master-1"})
			r.equal("the API is up", c.APIUp(), true)
		})
	})
}

func TestStaleAgentProgramIsNamedAndNotKept(t *testing.T) {
	onFake(t, inProject, func(r *rig) {
		r.upAsReleased()
		r.obtaining(fake.KubeUp(0))
		r.fails(r.cluster().Start(r.ctx()), "cannot be replaced", "KUBE_UP_AGENT")
		r.Obtain = obtainStandIns
		r.must(r.cluster().Start(r.ctx()))
		r.equal("the replaced agents", len(r.replaced()), 3)
	})
}

func TestRebuiltKubeUpDisturbsNothing(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.up()
		before := r.everything()
		r.obtaining(fake.KubeUp(nodeconfig.Level))
		r.up()
		r.must(r.cluster().Start(r.ctx()))
		r.equal("the cluster", r.everything(), before)
	})
}

func TestNewerLevelIsRefused(t *testing.T) {
	const newer = nodeconfig.Level + 1
	for _, stateLevel := range []int{newer, 0} {
		onBoth(t, func(r *rig) {
			r.up()
			backup := r.backedUp()
			r.madeBy(newer, stateLevel)
			for _, command := range convergingCommands {
				r.refuses(func() error { return command(r, backup) }, "of level 2", "use a newer kube-up")
			}
			r.usable()
			r.down()
		})
	}
	onFake(t, onHost, func(r *rig) {
		r.up()
		r.madeBy(newer, newer)
		backup := r.backedUp()
		r.must(r.cluster().Snapshot(r.ctx(), "base"))
		r.refuses(func() error { return r.named("b", onHost).Clone(r.ctx(), "base") }, "snapshot base is of level 2")
		r.refuses(func() error { return r.named("b", onHost).Restore(r.ctx(), backup) }, "backup is of level 2")
	})
}
