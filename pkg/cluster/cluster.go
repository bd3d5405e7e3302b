// Package cluster creates, operates and removes Kubernetes clusters. It is what the kube-up command calls.
//
//	spec := config.Default()
//	spec.Name = "ci"
//	c := cluster.New(spec, cluster.Options{})
//	defer c.Down(context.Background())
//	err := c.Up(ctx)
//
// Every operation may be interrupted at any moment and run again. Settings that cannot be used give an error of
// type config.Problems, before anything changes; a cluster or snapshot that does not exist gives one that matches
// fs.ErrNotExist.
//
// Local clusters need the kube-up binary, which runs on every machine: it is found through KUBE_UP_BINARY, beside
// the running program or on PATH. A caller who is not root goes through sudo for the privileged part.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/base/pace"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver/elevate"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	localTimeout = 5 * time.Minute
	gceTimeout   = 30 * time.Minute
)

// Options say how operations run. None is part of the cluster's settings.
type Options struct {
	// Kubeconfig is the file that gets the cluster's entry. Empty means kubectl's rules.
	Kubeconfig string
	// Context names that entry. It defaults to its earlier name, or else to kube-up-NAME.
	Context string
	// Server replaces the API server's URL in that entry, and KeepCurrentContext leaves the entry unselected.
	Server             string
	KeepCurrentContext bool
	// Timeout bounds each operation's waits, but not the obtaining of components. It defaults to 5 minutes for
	// local clusters and 30 on GCE. A multiple of the default also multiplies the limits on single calls and probes.
	Timeout time.Duration
	// StragglerWait is how long the same few workers may lag before validation.allowedNotReadyNodes excuses them.
	// It defaults to 20 seconds.
	StragglerWait time.Duration
	// UseGcloud prefers gcloud's active account and project to the default credentials.
	UseGcloud bool
	// Progress gets every Event, from any goroutine.
	Progress func(Event)
}

// Event is one thing that happened during an operation.
type Event struct {
	Time time.Time
	// Kind is started, waiting, finished or failed for a step, or else warning, note or detail.
	Kind string
	Step string
	// Machine is set on the steps that a machine took. Those come together, near the operation's end.
	Machine string
	Message string
}

// Cluster is a handle on a cluster that may or may not exist.
type Cluster struct {
	spec    config.Spec
	options Options
}

// New returns a handle. Up and Changes use the whole spec; the other operations use only what identifies the
// cluster: its name and provider and, on GCE, its project.
func New(spec config.Spec, options Options) *Cluster { return &Cluster{spec: spec, options: options} }

// target says which cluster an operation is for. It travels to the privileged process.
type target struct {
	Home          state.Home
	Spec          config.Spec
	UseGcloud     bool
	Timeout       time.Duration
	StragglerWait time.Duration
}

func (t target) dir() state.Dir { return t.Home.Cluster(t.Spec.Name) }

func (t target) isLocal() bool { return t.Spec.Provider == config.ProviderLocal }

func (t target) defaultTimeout() time.Duration {
	if t.isLocal() {
		return localTimeout
	}
	return gceTimeout
}

func (t target) pace() int { return pace.Of(t.Timeout, t.defaultTimeout()) }

// useStored puts the cluster's own settings in place of the caller's, who may still ask to keep the network.
func (t *target) useStored(stored config.Spec) {
	stored.GCE.KeepNetwork = stored.GCE.KeepNetwork || t.Spec.GCE.KeepNetwork
	t.Spec = stored
}

// checkName keeps a name from being anything but one folder's.
func checkName(setting, name string) error {
	if ok, _ := regexp.MatchString(`^[a-z0-9][a-z0-9._-]{0,99}$`, name); !ok || strings.HasSuffix(name, ".lock") {
		return config.Problems{{Setting: setting, Message: fmt.Sprintf("%q is not a valid name: use lowercase letters, digits and hyphens", name)}}
	}
	return nil
}

// locate finds the cluster's folder. A GCE cluster that this user made is found by its name alone.
func (c *Cluster) locate() (t target, err error) {
	t = target{Spec: c.spec, UseGcloud: c.options.UseGcloud, Timeout: c.options.Timeout, StragglerWait: c.options.StragglerWait}
	if err := checkName("name", c.spec.Name); err != nil {
		return t, err
	}
	if t.Spec.Provider == "" {
		t.Spec.Provider = config.ProviderLocal
	}
	if t.Home, err = state.HomeFor(t.Spec.Provider); err != nil {
		return t, err
	}
	if own, err := state.HomeFor(config.ProviderGCE); err == nil && !t.dir().Exists() && own.Cluster(c.spec.Name).Exists() {
		t.Home = own
	}
	if stored, err := t.dir().Load(); err == nil {
		if wanted := t.Spec.GCE.Project; wanted != "" && stored.Spec.GCE.Project != "" && wanted != stored.Spec.GCE.Project {
			return t, config.Problems{{Setting: "gce.project", Message: fmt.Sprintf(
				"the cluster named %s is in project %s, not %s: name that project, or another cluster", c.spec.Name, stored.Spec.GCE.Project, wanted)}}
		}
		if !t.isLocal() && stored.Spec.Provider == config.ProviderLocal {
			return t, config.Problems{{Setting: "provider", Message: fmt.Sprintf(
				"the cluster named %s is a local one: choose that provider, or another name", c.spec.Name)}}
		}
		t.useStored(stored.Spec)
	}
	if t.Timeout == 0 {
		t.Timeout = t.defaultTimeout()
	}
	return t, nil
}

// withOptions gives the caller's half of an operation its progress and its pace.
func (c *Cluster) withOptions(ctx context.Context) context.Context {
	// An operation that needs the cluster reports this error itself.
	if t, err := c.locate(); err == nil {
		ctx = pace.With(ctx, t.pace())
	}
	return c.options.listen(ctx)
}

func (o Options) listen(ctx context.Context) context.Context {
	if o.Progress == nil {
		return ctx
	}
	return progress.WithListener(ctx, func(e progress.Event) {
		o.Progress(Event{Time: e.Time, Kind: string(e.Kind), Step: e.Step, Machine: e.Machine, Message: e.Message})
	})
}

// request is the argument of an operation on a cluster.
type request[Args any] struct {
	Target target
	Args   Args
}

// access says what an operation needs of its cluster.
type access int

const (
	// reads needs the cluster to exist, and takes no lock.
	reads access = iota
	// changes needs the cluster to exist, and takes its lock.
	changes
	// creates takes the lock, and copes with a cluster that does not exist.
	creates
	// inspects takes no lock, and copes with a cluster that does not exist.
	inspects
)

func (a access) locks() bool { return a == changes || a == creates }

func (a access) needsCluster() bool { return a == reads || a == changes }

// operation is the part of a method that needs the cluster's state, and so, for a local cluster, root.
type operation[Args, Result any] struct {
	elevate.Operation[request[Args], Result]
	access access
}

func define[Args, Result any](name string, needs access, run func(*session, context.Context, Args, stream.IO) (Result, error)) operation[Args, Result] {
	return operation[Args, Result]{access: needs, Operation: elevate.Define(name,
		func(ctx context.Context, r request[Args], streams stream.IO) (result Result, err error) {
			ctx = pace.With(ctx, r.Target.pace())
			s, err := open(ctx, r.Target, needs)
			if err != nil {
				return result, err
			}
			defer s.close()
			return run(s, ctx, r.Args, streams)
		})}
}

func (o operation[Args, Result]) on(ctx context.Context, c *Cluster, args Args, streams stream.IO) (result Result, err error) {
	t, err := c.locate()
	if err != nil {
		return result, err
	}
	if t.isLocal() && o.access.needsCluster() && !t.dir().Exists() {
		return result, t.notFound()
	}
	return o.Call(pace.With(c.options.listen(ctx), t.pace()), t.isLocal(), request[Args]{Target: t, Args: args}, streams)
}

func (t target) notFound() error {
	where := string(t.Home)
	if !t.isLocal() {
		where = "project " + t.Spec.GCE.Project
	}
	return &state.NotFoundError{Message: fmt.Sprintf("there is no cluster named %s in %s: see kube-up list, or make it with kube-up up", t.Spec.Name, where)}
}

func isNotFound(err error) bool {
	_, ok := errors.AsType[*state.NotFoundError](err)
	return ok
}

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// none stands for no argument or no result.
type none struct{}
