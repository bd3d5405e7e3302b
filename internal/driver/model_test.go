package driver

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud/fake"
	"github.com/kube-up/kube-up/pkg/config"
)

var (
	firstSeed = flag.Int("seed", 1, "the first seed of TestModel")
	sequences = flag.Int("sequences", 1000, "how many seeds TestModel tries")
)

const roundsInASequence = 4

// TestModel runs random sequences of commands, some at once, some killed and some refused. After each round the
// stored settings must be what the accepted commands give in some order, and the machines what the settings say.
func TestModel(t *testing.T) {
	t.Parallel()
	const shards = 4
	count := either(testing.Short(), *sequences/25, *sequences)
	for shard := range shards {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + shard; seed < *firstSeed+count && !t.Failed(); seed += shards {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				onFake(t, pick(random, onHost, onHost, inProject), func(r *rig) {
					s := &sequence{rig: r, random: random, possible: []model{{}}}
					defer func() {
						if r.Failed() {
							r.Logf("-run TestModel -seed %d -sequences 1 repeats this, on %s:\n%s", seed, r.provider, strings.Join(s.story, "\n"))
						}
					}()
					s.run()
				})
			}
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// sequence is one seed's run.
type sequence struct {
	*rig
	random *rand.Rand
	// possible holds what the cluster may be, where a kill has left that open, and model what they have in common.
	possible []model
	model    model
	// folder is the edition of the addons in the user's folder, and is empty while that is gone.
	folder string
	// backedUp is the cluster that the backup holds, if there is one.
	backedUp *model
	story    []string
}

func (s *sequence) addonsDir() string { return filepath.Join(s.dir, "addons") }

func (s *sequence) tell(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf(format, args...))
}

func (s *sequence) run() {
	s.editFolder("first")
	s.round(s.upCommand())
	for range roundsInASequence {
		s.meddle()
		if s.random.IntN(either(s.model.masters > 1, 3, 6)) == 0 {
			s.round(s.loneCommand())
			continue
		}
		commands := make([]command, pick(s.random, 1, 1, 2, 2, 3))
		for i := range commands {
			commands[i] = s.anyCommand()
		}
		s.round(commands...)
	}
	// Whatever has been stored can be converged to.
	if s.model.exists && s.model.phase != converged {
		start := onExisting("start, to end with", s.cluster().Start, model.converge)
		start.spared = true
		s.round(start)
	}
	s.down()
}

func (s *sequence) editFolder(edition string) {
	s.tell("the folder becomes %q", edition)
	if s.folder = edition; edition == "" {
		s.must(os.RemoveAll(s.addonsDir()))
	} else {
		s.write("addons/mine.yaml", manifest(edition))
	}
}

// meddle does what a user might between two commands.
func (s *sequence) meddle() {
	switch chance := s.random.IntN(10); {
	case chance < 2:
		s.editFolder(pick(s.random, "first", "second", "third", ""))
	case chance < 5 && s.model.phase == converged && s.model.claims < s.model.workers:
		s.look(func(c *fake.Cluster) {
			free := filter(c.Pool(config.DefaultPool), func(m *fake.Machine) bool { return c.Objects.Claims["on-"+m.Name] == "" })
			name := pick(s.random, free...).Name
			s.tell("a claim is made on %s", name)
			s.model.claims++
			if s.possible[0] = s.model; c.Objects.Claims == nil {
				c.Objects.Claims = map[string]string{}
			}
			c.Objects.Claims["on-"+name] = name
		})
	case chance < 7 && s.model.phase == converged && s.model.claims == 0 && !s.model.upgrading:
		s.tell("backup")
		s.must(s.cluster().Backup(s.Context(), filepath.Join(s.dir, "backup")))
		s.backedUp = new(s.model)
	}
}

// attempt is a command as it went.
type attempt struct {
	command
	killed bool
	err    error
}

// round runs commands at once, and checks what came of them.
func (s *sequence) round(commands ...command) {
	before := ""
	if len(commands) == 1 && s.model.phase != unsettled {
		before = s.everything()
	}
	attempts := make([]attempt, len(commands))
	var runs []func() error
	for i, c := range commands {
		ctx := s.Context()
		if !c.spared {
			ctx = s.hazards(len(commands) > 1)
		}
		runs = append(runs, func() error {
			err := c.run(ctx)
			attempts[i] = attempt{c, err != nil && ctx.Err() != nil, err}
			return nil
		})
	}
	together(runs...)
	for i, a := range attempts {
		s.tell("%s %s: %v", either(i == 0, "run", "and"), a.name, a.err)
	}
	if before != "" && isRefusal(attempts[0].err) {
		s.equal("all after a refusal", s.everything(), before)
	}
	stored := s.storedSettings()
	var possible []model
	for _, from := range s.possible {
		possible = append(possible, outcomes(from, attempts)...)
	}
	claims := 0
	if stored.exists && s.clusters() > 0 {
		s.look(func(c *fake.Cluster) { claims = len(c.Objects.Claims) })
	}
	s.possible = nil
	for _, m := range possible {
		if m.settings == stored && (m.claims == claims || m.restoring) && !slices.Contains(s.possible, m) {
			s.possible = append(s.possible, m)
		}
	}
	if s.possible == nil {
		s.Fatalf("from %+v the commands gave\n%+v with %d claims, and no order of them does:\n%+v", s.model, stored, claims, possible)
	}
	if s.model = s.possible[0]; len(s.possible) > 1 {
		s.model.phase = unsettled
	}
	if s.model.phase == converged {
		s.checkMachines()
	}
}

// hazards returns a context whose calls take their time, if others run beside it, and that may be killed.
func (s *sequence) hazards(raced bool) context.Context {
	ctx, kill := context.WithCancelCause(s.Context())
	s.Cleanup(func() { kill(nil) })
	salt, slowness := s.random.Uint32(), time.Duration(1+s.random.IntN(8))*time.Microsecond
	if s.random.IntN(4) == 0 {
		// Most commands end within a hundred calls, and store their change in the first few.
		time.AfterFunc(time.Duration(s.random.IntN(pick(s.random, 10, 40, 150)))*50*slowness+1, func() { kill(errKilled) })
	} else if !raced {
		return ctx
	}
	return fake.WithHook(ctx, func(call string) {
		time.Sleep(slowness * time.Duration(1+crc32.Update(salt, crc32.IEEETable, []byte(call))%100))
	})
}

// outcomes lists what the attempts may have led to, in any order in which each got the answer that it did.
func outcomes(from model, attempts []attempt) (possible []model) {
	if len(attempts) == 0 {
		return []model{from}
	}
	for i, a := range attempts {
		for _, next := range a.after(from) {
			possible = append(possible, outcomes(next, slices.Delete(slices.Clone(attempts), i, i+1))...)
		}
	}
	return possible
}

func (a attempt) after(from model) []model {
	to, objection := a.apply(from)
	disturbed := from.unsettle()
	switch {
	case a.killed && objection == "":
		possible := []model{disturbed, to.unsettle()}
		if a.halfWay != nil {
			possible = append(possible, a.halfWay(from).unsettle())
		}
		return possible
	case a.killed:
		return []model{disturbed}
	case a.err == nil && objection == "":
		return []model{to}
	case a.err != nil && objection != "" && strings.Contains(a.err.Error(), objection):
		return []model{from}
	case a.err != nil && to.masters < from.masters && from.phase != converged && strings.Contains(a.err.Error(), "masters are removed only"):
		// It may be stopped, or have no quorum.
		return []model{from}
	case a.err != nil && from.restoring && strings.Contains(a.err.Error(), "would lose the data"):
		// Until the machines reboot for a restore, the API shows the claims from before it.
		return []model{from}
	}
	return nil
}

// checkMachines compares the world with the model.
func (s *sequence) checkMachines() {
	want := s.model
	s.look(func(c *fake.Cluster) {
		s.equal("the pools' sizes", []int{len(c.Pool(config.MasterPool)), len(c.Pool(config.DefaultPool)), len(c.Pool("extra"))}, []int{want.masters, want.workers, want.extra})
		s.equal("etcd's members", len(c.Members), want.masters)
		s.equal("the Nodes", len(c.Objects.Nodes), len(c.Machines))
		s.equal("the claims", len(c.Objects.Claims), want.claims)
		s.equal("the user's addon", string(c.Objects.Addons["mine.yaml"]), either(want.addons == "", "", manifest(want.addons)))
		for _, m := range c.Machines {
			told := settingsOf(m.Stored.Config.Spec)
			told.addons, told.upgrading = want.addons, want.upgrading
			s.equal("what "+m.Name+" was told", told, want.settings)
			if !want.upgrading {
				s.equal("the Kubernetes of "+m.Name, m.Stored.Config.KubernetesVersion, want.kubernetes)
			}
			s.equal("the marks of "+m.Name, marksOn(c, m.Name), want.marks(m.Pool))
			s.equal(m.Name+" is cordoned", c.Objects.Nodes[m.Name].Spec.Unschedulable, false)
		}
	})
}
