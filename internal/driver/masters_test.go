package driver

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

func masters(count int) func(*config.Spec) { return func(s *config.Spec) { s.Masters.Count = count } }

// upWithData makes a cluster that holds a write and a loaded image.
func (r *rig) upWithData(count int) {
	r.Helper()
	r.up(masters(count), workers(1))
	r.look(func(c *fake.Cluster) {
		c.Objects.Data = map[string]string{"written": "before"}
		for _, m := range c.Machines {
			m.Images = []string{"loaded"}
		}
	})
}

// hasMasters ends the test unless the cluster is whole, with its data and so many masters, which all vote.
func (r *rig) hasMasters(count int) {
	r.Helper()
	r.usable()
	r.look(func(c *fake.Cluster) {
		r.equal("the data", c.Objects.Data["written"], "before")
		r.equal("machines, members and Nodes", []int{len(c.Pool(config.MasterPool)), len(c.Members), len(c.Objects.Nodes)}, []int{count, count, count + 1})
		r.equal("there is a learner", slices.ContainsFunc(c.Members, func(member *fake.Member) bool { return member.Learner }), false)
		for _, m := range c.Machines {
			r.equal("the masters that "+m.Name+" knows", len(m.Stored.Config.Cloud.Masters), count)
			r.equal(m.Name+" is cordoned", c.Objects.Nodes[m.Name].Spec.Unschedulable, false)
		}
	})
}

func (r *rig) change(name string, change func(*fake.Cluster, *fake.Machine)) {
	r.look(func(c *fake.Cluster) { change(c, c.Machine(name)) })
}

func deleted(c *fake.Cluster, m *fake.Machine)   { c.Delete(m.Name, false) }
func erased(_ *fake.Cluster, m *fake.Machine)    { m.EraseDisk() }
func switchOff(_ *fake.Cluster, m *fake.Machine) { m.State = cloud.Stopped }

var deaths = map[string]func(*fake.Cluster, *fake.Machine){
	"deleted": deleted, "erased": erased, "off": switchOff,
	"paused":  func(_ *fake.Cluster, m *fake.Machine) { m.State = cloud.Paused },
	"cut off": func(_ *fake.Cluster, m *fake.Machine) { m.Partitioned = true },
	"hung":    func(_ *fake.Cluster, m *fake.Machine) { m.Hung = true },
}

func TestMastersShrinkAndGrow(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.upWithData(5)
		for _, count := range []int{3, 1, 3, 7, 1} {
			r.up(masters(count))
			r.hasMasters(count)
		}
		r.equal("the master that stays", r.machines(config.MasterPool), []string{"a-master-1"})
	})
}

func TestTheDeadMasterIsTheOneRemoved(t *testing.T) {
	for name, death := range deaths {
		for _, dead := range []string{"a-master-1", "a-master-2", "a-master-3"} {
			t.Run(dead+" "+name, func(t *testing.T) {
				onBoth(t, func(r *rig) {
					r.upWithData(3)
					r.change(dead, death)
					r.up(masters(1))
					r.hasMasters(1)
					r.equal("the dead one stays", r.machines(config.MasterPool)[0] == dead, false)
					r.up(masters(3))
					r.hasMasters(3)
				})
			})
		}
	}
}

func TestAMasterWhoseEtcdKeepsExitingIsRemoved(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.upWithData(3)
		r.world.Crashes = func(m *fake.Machine) string { return either(m.Name == "a-master-1", "etcd", "") }
		r.up(masters(1))
		r.hasMasters(1)
	})
}

func TestMastersOfTheFirstRelease(t *testing.T) {
	for _, count := range []int{1, 3} {
		onFake(t, onHost, func(r *rig) {
			r.upWithData(3)
			r.madeBy(0, 0)
			r.must(r.cluster().Fault(r.ctx(), "a-master-1", Delete))
			r.refuses(func() error { return r.cluster().Fault(r.ctx(), "a-master-2", Delete) }, "no quorum")
			r.up(masters(count))
			r.hasMasters(count)
		})
	}
}

func TestMastersWithClaimsStay(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		shrink := func() error { return r.tryUp(r.ctx(), masters(1)) }
		r.upWithData(3)
		r.look(func(c *fake.Cluster) {
			c.Objects.Claims, c.Objects.Pods = map[string]string{"two": "a-master-2", "three": "a-master-3"}, map[string]string{"pod": "a-master-1"}
		})
		r.refuses(shrink, "masters.count", "a-master-3", "default/three")
		r.look(func(c *fake.Cluster) { delete(c.Objects.Claims, "two") })
		r.change("a-master-3", switchOff)
		r.refuses(shrink, "a-master-3", "default/three")
		r.up()
		r.must(shrink())
		r.equal("the master that stays", r.machines(config.MasterPool), []string{"a-master-3"})
		r.look(func(c *fake.Cluster) { r.equal("the pod's machine", c.Objects.Pods["pod"], "a-minion-1") })
	})
}

func TestAClaimMadeDuringTheRemovalKeepsItsMaster(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		r.upWithData(3)
		r.fails(r.tryUp(killedBefore(r.ctx(), "/v1/leave"), masters(1)), "killed")
		r.look(func(c *fake.Cluster) { c.Objects.Claims = map[string]string{"one": "a-master-1", "two": "a-master-2"} })
		r.fails(r.tryUp(r.ctx()), "keeps 3 masters", "default/two")
		r.hasMasters(3)
	})
}

func TestUnsafeRemovalsAreRefused(t *testing.T) {
	onFake(t, onHost, func(r *rig) {
		shrink := func() error { return r.tryUp(r.ctx(), masters(1)) }
		remove := func() error { return r.cluster().Fault(r.ctx(), "a-master-1", Delete) }
		r.upWithData(3)
		r.change("a-master-2", deaths["cut off"])
		r.refuses(remove, "no quorum", "a-master-2")
		r.change("a-master-3", switchOff)
		r.refuses(shrink, "masters.count", "quorum", "a-master-3 is stopped", "kube-up start")
		r.must(r.cluster().Stop(r.ctx()))
		r.refuses(shrink, "kube-up start")
		r.refuses(remove, "no quorum")
		r.up()
		r.must(remove())
		r.up()
		r.hasMasters(3)
	})
}

func TestDeadMastersAreReplaced(t *testing.T) {
	for name, death := range map[string]func(*fake.Cluster, *fake.Machine){
		"deleted": deleted, "erased": erased,
		"only etcd erased": func(_ *fake.Cluster, m *fake.Machine) { m.Etcd.Member, m.State = 0, cloud.Stopped },
	} {
		for _, stopped := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " stopped=", stopped), func(t *testing.T) {
				onBoth(t, func(r *rig) {
					r.upWithData(5)
					if stopped {
						r.must(r.cluster().Stop(r.ctx()))
					}
					r.change("a-master-1", death)
					r.change("a-master-4", death)
					r.up()
					r.hasMasters(5)
					r.look(func(c *fake.Cluster) {
						r.equal("the new master's images", c.Machine("a-master-1").Images, []string{"loaded"})
					})
				})
			})
		}
	}
}

func TestAMasterComesBackOnItsDisk(t *testing.T) {
	onFake(t, inProject, func(r *rig) {
		r.upWithData(1)
		r.look(func(c *fake.Cluster) { c.Delete("a-master-1", true) })
		r.up()
		r.hasMasters(1)
	})
}

func TestALostQuorumNeedsARestore(t *testing.T) {
	for name, death := range map[string]func(*fake.Cluster, *fake.Machine){"deleted": deleted, "erased": erased} {
		for count, dead := range map[int][]string{1: {"a-master-1"}, 3: {"a-master-1", "a-master-3"}} {
			t.Run(fmt.Sprint(name, " of ", count), func(t *testing.T) {
				onBoth(t, func(r *rig) {
					// The later masters of a cluster that has grown count too.
					r.upWithData(1)
					r.up(masters(count))
					backup := filepath.Join(r.dir, "backup")
					r.must(r.cluster().Backup(r.ctx(), backup))
					for _, machine := range dead {
						r.change(machine, death)
					}
					// An empty disk shows only once its machine has booted.
					r.fails(r.cluster().Start(r.ctx()), "kube-up restore", dead[0])
					r.refuses(func() error { return r.tryUp(r.ctx(), workers(2)) }, "kube-up restore", dead[0])
					r.must(r.cluster().Restore(r.ctx(), backup))
					r.hasMasters(count)
				})
			})
		}
	}
}

// isWrite picks the calls that change something. A kill at any other leaves the machines as one at a neighbour does.
func isWrite(call string) bool {
	return !strings.HasPrefix(call, "GET ") && !slices.Contains([]string{"Machines", "AgentKey", "Check", "LoadState", "KeepsDisk"}, call)
}

func TestKilledChangesOfMasters(t *testing.T) {
	upTo := func(count int) func(*rig, context.Context) error {
		return func(r *rig, ctx context.Context) error { return r.tryUp(ctx, masters(count)) }
	}
	withDead := func(death func(*fake.Cluster, *fake.Machine)) func(*rig) {
		return func(r *rig) { r.upWithData(3); r.change("a-master-1", death) }
	}
	finish := func(count int) func(*rig) { return func(r *rig) { r.up(masters(count)); r.hasMasters(count) } }
	// Every machine boots with no driver, and the next command finds them all off.
	powerCut := func(r *rig) {
		for _, machine := range r.machines(config.MasterPool) {
			r.must(r.cluster().Fault(r.ctx(), machine, cloud.Reboot))
		}
		r.must(r.cluster().Stop(r.ctx()))
		r.must(r.cluster().Start(r.ctx()))
		r.hasMasters(r.settings().Masters.Count)
	}
	// Whichever master the command has left, its loss is either mended or reported.
	anotherDies := func(r *rig) {
		r.change(r.machines(config.MasterPool)[0], deleted)
		if err := r.tryUp(r.ctx()); err == nil {
			r.hasMasters(r.settings().Masters.Count)
		} else if !strings.Contains(err.Error(), "kube-up restore") {
			r.Fatal(err)
		}
	}
	three, one := func(r *rig) { r.upWithData(3) }, func(r *rig) { r.upWithData(1) }
	for name, test := range map[string]struct {
		provider string
		prepare  func(*rig)
		count    int
		after    func(*rig)
	}{
		"a shrink is finished":                {inProject, three, 1, finish(1)},
		"a shrink is undone":                  {onHost, three, 1, finish(3)},
		"a shrink loses power":                {onHost, three, 1, powerCut},
		"a shrink loses a master":             {onHost, three, 1, anotherDies},
		"a dead master's removal is finished": {onHost, withDead(switchOff), 1, finish(1)},
		"a dead master's removal is undone":   {inProject, withDead(deleted), 1, finish(3)},
		"growth is undone":                    {onHost, one, 3, finish(1)},
		"a replacement is finished":           {inProject, withDead(deleted), 3, finish(3)},
		"a replacement loses power":           {onHost, withDead(deleted), 3, powerCut},
		"an erased master is replaced":        {onHost, withDead(erased), 3, finish(3)},
		"a replacement becomes a shrink":      {onHost, withDead(deleted), 3, finish(1)},
		"a founding loses a master": {onHost, func(*rig) {}, 3, func(r *rig) {
			if r.clusters() > 0 && r.machines(config.MasterPool) != nil {
				r.change("a-master-1", deleted)
			}
			if err := r.tryUp(r.ctx(), masters(3)); err != nil {
				r.fails(err, "kube-up down")
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			killAround(t, test.provider, either(name == "a shrink is finished" || name == "a replacement is finished", everyCall, isWrite), test.prepare, upTo(test.count), test.after)
		})
	}
}

func TestKilledRestoreOfALostQuorum(t *testing.T) {
	restore := func(r *rig, ctx context.Context) error {
		return r.cluster().Restore(ctx, filepath.Join(r.dir, "backup"))
	}
	killAround(t, onHost, isWrite, func(r *rig) {
		r.upWithData(3)
		r.must(r.cluster().Backup(r.ctx(), filepath.Join(r.dir, "backup")))
		r.change("a-master-1", deleted)
		r.change("a-master-2", erased)
	}, restore, func(r *rig) {
		if err := r.tryUp(r.ctx()); err != nil {
			r.fails(err, "kube-up restore")
			r.must(restore(r, r.ctx()))
		}
		r.hasMasters(3)
	})
}
