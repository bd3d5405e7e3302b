package driver

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

func (r *rig) listed() (states []string) {
	r.Helper()
	summaries, err := r.List(r.ctx())
	r.must(err)
	for _, summary := range summaries {
		states = append(states, summary.Name+" "+summary.State)
	}
	return states
}

// down removes the cluster, and ends the test unless nothing is left of it.
func (r *rig) down() (found bool) {
	r.Helper()
	found, err := r.cluster().Down(r.ctx())
	r.must(err)
	kubeconfig, _ := os.ReadFile(r.options.Kubeconfig)
	if r.clusters() > 0 || r.listed() != nil || strings.Contains(string(kubeconfig), "kube-up-"+clusterName) {
		r.Fatalf("down left\n%s", r.everything())
	}
	return found
}

func TestLife(t *testing.T) {
	onBoth(t, func(r *rig) {
		if _, err := r.cluster().Status(r.ctx()); !errors.Is(err, fs.ErrNotExist) {
			r.Fatalf("the status of no cluster: %v", err)
		}
		r.up()
		r.usable()
		r.equal("the workers", r.machines(config.DefaultPool), []string{"a-minion-1", "a-minion-2"})
		r.equal("the list", r.listed(), []string{map[string]string{onHost: "a running", inProject: "a created"}[r.provider]})
		if data, _ := os.ReadFile(r.options.Kubeconfig); !strings.Contains(string(data), "current-context: kube-up-a") {
			r.Fatalf("the kubeconfig is %s", data)
		}

		before := r.everything()
		r.up()
		r.equal("a second up", r.everything(), before)

		r.must(r.cluster().Stop(r.ctx()))
		status, err := r.cluster().Status(r.ctx())
		if r.must(err); status.Usable || status.State != "stopped" {
			r.Fatalf("after stop: %+v", status)
		}
		r.must(r.cluster().Start(r.ctx()))
		r.equal("after stop and start", r.everything(), before)

		r.equal("down found it", r.down(), true)
		r.equal("down found it again", r.down(), false)
	})
}

func TestUpSurvivesAKillAnywhere(t *testing.T) {
	t.Parallel()
	up := func(r *rig, ctx context.Context) error { return r.tryUp(ctx, workers(1)) }
	for _, provider := range []string{onHost, inProject} {
		killEverywhere(t, provider, func(*rig) {}, up, func(r *rig) {
			r.up(workers(1))
			r.equal("the machines", append(r.machines(config.MasterPool), r.machines(config.DefaultPool)...), []string{"a-master-1", "a-minion-1"})
		})
		killEverywhere(t, provider, func(*rig) {}, up, func(r *rig) { r.down() })
	}
}

func TestDownSurvivesAKillAnywhere(t *testing.T) {
	t.Parallel()
	prepare := func(r *rig) { r.up() }
	down := func(r *rig, ctx context.Context) error {
		_, err := r.cluster().Down(ctx)
		return err
	}
	for _, provider := range []string{onHost, inProject} {
		killEverywhere(t, provider, prepare, down, func(r *rig) {
			remains, err := r.cluster().Remains(r.ctx())
			r.must(err)
			var machines []string
			if r.clusters() > 0 {
				machines = append(r.machines(config.MasterPool), r.machines(config.DefaultPool)...)
			}
			r.equal("the machines of the dry run", remains.Machines, machines)
			r.equal("the dry run found something", remains.Folder != "", r.down())
		})
		killEverywhere(t, provider, prepare, down, func(r *rig) {
			r.up(workers(1))
			r.usable()
		})
	}
}

func TestAnotherComputerFindsARemoteCluster(t *testing.T) {
	onFake(t, inProject, func(r *rig) {
		r.up()
		other := r.elsewhere()
		other.up(workers(3))
		r.equal("the workers that the first computer sees", r.settings().Nodes.Count, 3)

		_, err := other.cluster().Down(killedBefore(other.ctx(), "Destroy the network"))
		other.fails(err, "killed")
		third := r.elsewhere()
		remains, err := third.cluster().Remains(third.ctx())
		third.must(err)
		third.equal("what half a down left", remains, Remains{Resources: []cloud.Resource{{Kind: "networks", Name: fake.DefaultProject + "/a"}}})
		third.equal("down found it", third.down(), true)
	})
}

func TestACrashEndsTheWaitWithItsLog(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.world.Crashes = func(m *fake.Machine) string {
			if m.Pool == config.MasterPool && m.Stored.Config.Spec.Scheduler.Args != nil {
				return "kube-scheduler"
			}
			return ""
		}
		err := r.tryUp(r.ctx(), func(s *config.Spec) { s.Scheduler.Args = []string{"--v=3"} })
		r.fails(err, "cannot become usable", "kube-scheduler: keeps exiting", "the last line of kube-scheduler")
		r.equal("the list", r.listed(), []string{"a incomplete"})
		r.up(func(s *config.Spec) { s.Scheduler.Args = nil })
	})
}

// The stand-ins change names here, so an engine that went by a provider's name would do the opposite.
func TestAbilitiesFollowTheDescriptor(t *testing.T) {
	onFake(t, inProject, func(r *rig) {
		r.Providers[0].Name, r.Providers[1].Name = inProject, onHost
		r.up()
		r.must(r.cluster().Snapshot(r.ctx(), "base"))
		r.must(r.cluster().Fault(r.ctx(), "a-minion-1", cloud.PowerOff))
		r.equal("the list", r.listed(), []string{"a degraded"})
	})
	onFake(t, inProject, func(r *rig) {
		r.up()
		r.refuses(func() error { return r.cluster().Snapshot(r.ctx(), "base") }, "snapshot works only on local clusters, and a is on gce")
		r.refuses(func() error { return r.cluster().Fault(r.ctx(), "a-minion-1", cloud.Pause) }, "fault works only on local clusters")
		r.refuses(func() error { return r.named("b", inProject).Clone(r.ctx(), "base") }, "--from works only on local clusters")
	})
}
