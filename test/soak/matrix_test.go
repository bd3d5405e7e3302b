//go:build soak && linux

package soak

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

const (
	randomKills = 5
	// oldKubernetes is one minor version behind the default.
	oldKubernetes = "1.33.4"
)

// TestKills kills each operation at the start of every step, at the end of the last, and at random moments.
func TestKills(t *testing.T) {
	nothing := func(t *testing.T, s *subject) { s.down(t) }
	cluster := func(args ...string) func(*testing.T, *subject) {
		return func(t *testing.T, s *subject) { s.up(t, args...) }
	}
	for _, row := range []struct {
		name  string
		start func(*testing.T, *subject)
		run   operation
	}{
		{"up then down", nothing, abandon},
		{"up", nothing, create},
		{"down", cluster("--nodes=1"), remove},
		{"down then up", cluster("--nodes=1"), recreate},
		{"grow", cluster("--nodes=1"), grow},
		{"shrink", cluster("--nodes=2"), shrink},
		{"snapshot", cluster("--nodes=1"), snapshotAndClone},
		{"restore", cluster("--nodes=1"), restore},
		{"upgrade", nothing, upgrade},
	} {
		t.Run(row.name, func(t *testing.T) {
			s, random := newSubject(harness.NewEnv(t), "matrix"), newRandom(t)
			try := func(t *testing.T, at moment) (out interruption) {
				row.start(t, s)
				row.run(t, s, func(args ...string) { out = s.kill(t, at, args...) })
				return out
			}
			// An undisturbed run shows how many steps there are, and how long they take.
			whole := try(t, moment{step: math.MaxInt})
			var moments []moment
			for step := range whole.steps {
				moments = append(moments, moment{step: step + 1})
			}
			moments = append(moments, moment{step: whole.steps, ended: true})
			for range randomKills {
				moments = append(moments, moment{delay: time.Duration(random.Float64() * float64(whole.took)).Round(time.Millisecond)})
			}
			for _, at := range moments {
				if !t.Run(at.String(), func(t *testing.T) { try(t, at) }) {
					return
				}
			}
			s.down(t)
		})
	}
}

func abandon(t *testing.T, s *subject, kill func(...string)) {
	kill("up", "--nodes=1")
	s.Must(t, "list")
	s.down(t)
}

func recreate(t *testing.T, s *subject, kill func(...string)) {
	kill("down")
	s.up(t, "--nodes=1")
	s.expectNodes(t, 1)
}

func snapshotAndClone(t *testing.T, s *subject, kill func(...string)) {
	clone := newSubject(s.Env, "clone")
	clone.acknowledged = append([]string{s.mustWrite(t)}, s.acknowledged...)
	snapshot(t, s, kill)
	clone.up(t, "--from=copy")
	clone.expectWrites(t)
	clone.down(t)
}

// upgrade starts from no cluster. Of two workers, each is drained.
func upgrade(t *testing.T, s *subject, kill func(...string)) {
	s.up(t, "--nodes=2", "--kubernetes="+oldKubernetes)
	wanted := config.Default().Kubernetes
	s.whileWriting(t, func() {
		kill("upgrade", "--kubernetes="+wanted)
		s.Must(t, "upgrade", "--kubernetes="+wanted)
	})
	for _, node := range s.expectNodes(t, 2) {
		if got := node.Status.NodeInfo.KubeletVersion; got != "v"+wanted {
			t.Errorf("%s runs %s", node.Name, got)
		}
	}
}

// TestCtrlC interrupts each operation that waits, in a step before its wait.
func TestCtrlC(t *testing.T) {
	s := newSubject(harness.NewEnv(t), "ctrl-c")
	at := func(step int) func(...string) {
		return func(args ...string) { s.pressCtrlC(t, moment{step: step}, args...) }
	}
	create(t, s, at(5))
	grow(t, s, at(4))
	shrink(t, s, at(2))
	restore(t, s, at(4))
	s.down(t)
	upgrade(t, s, at(5))
	s.down(t)
}

func TestCrashes(t *testing.T) {
	s := newSubject(harness.NewEnv(t), "crashes")
	s.up(t, "--nodes=1")
	for _, v := range []victim{supervisor, masterContainerd, workerContainerd, etcd, workerAgent, masterAgent} {
		if !t.Run(v.name, func(t *testing.T) { crash(t, s, v) }) {
			return
		}
	}
	s.LoadWorkload(t)
	s.Probe(t, "default")
	// down must not need the supervisor either.
	s.killProcess(t, supervisor)
	s.down(t)
}

func TestCycles(t *testing.T) {
	s := newSubject(harness.NewEnv(t), "cycles")
	for cycle := range 30 {
		passed := t.Run(fmt.Sprint(cycle+1), func(t *testing.T) {
			s.up(t)
			s.expectNodes(t, 2)
			s.down(t)
		})
		if !passed {
			return
		}
	}
}
