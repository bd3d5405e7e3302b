package legacy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud/gce"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/pkg/config"
)

// validationTime is how long the bash waited for the nodes.
const validationTime = 25 * time.Minute

func (r *run) up(ctx context.Context, _ []string) error {
	read, options := r.reader(), r.options()
	options.Server, options.KeepCurrentContext = r.variables["KUBE_SERVER"], read.isOn("SECONDARY_KUBECONFIG", false)
	options.StragglerWait = read.seconds("CLUSTER_READY_ADDITIONAL_TIME_SECONDS")
	api := &apiWatch{limit: read.seconds("KUBE_CLUSTER_INITIALIZATION_TIMEOUT")}
	afresh := read.isOn("KUBE_UP_AUTOMATIC_CLEANUP", false)
	if err := read.err(); err != nil {
		return err
	}
	var stored *config.Spec
	// Loading reports a bad identity along with the other problems.
	if identity, err := config.Identify(r.sources); err == nil && !afresh {
		if found, err := clusters().Cluster(identity, r.options()).Settings(ctx); err == nil {
			stored = &found
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	spec, err := r.settings(ctx, stored)
	if err != nil {
		return err
	}
	options.ReleaseURL = r.releaseURL
	if options.Context, err = r.contextName(ctx, spec); err != nil {
		return err
	}
	if afresh {
		if _, err := clusters().Cluster(spec, options).Down(ctx); err != nil {
			return err
		}
	}
	progress.Notef(ctx, "Starting cluster %s using provider %s", spec.Name, spec.Provider)
	if api.limit > 0 {
		options.Timeout = api.limit + validationTime
	}
	edit := driver.Edit{Apply: func(current *config.Spec) (config.Spec, error) {
		if reflect.DeepEqual(current, stored) {
			return spec, nil
		}
		return r.settings(ctx, current)
	}}
	if err := api.up(ctx, clusters().Cluster(spec, options), edit); err != nil {
		return err
	}
	c := clusters().Cluster(spec, r.options())
	r.showNodes(ctx, c)
	r.printf("Cluster validation succeeded\n")
	_ = r.Kubectl(ctx, c, []string{"cluster-info"})
	return nil
}

// settings reads the variables, on top of an existing cluster's settings if there are any.
func (r *run) settings(ctx context.Context, stored *config.Spec) (config.Spec, error) {
	sources := r.sources
	sources.Base = stored
	first, _ := config.Load(sources)
	kubernetes, err := r.chooseKubernetes(ctx, first.Spec)
	if err != nil {
		return config.Spec{}, err
	}
	sources.Override = func(spec *config.Spec) {
		spec.Kubernetes = kubernetes
		spec.GCE.E2EFirewalls = spec.GCE.E2EFirewalls || r.forTests && first.Spec.Provider == config.ProviderGCE
	}
	loaded, err := config.Load(sources)
	if len(loaded.Variables) > 0 {
		progress.Notef(ctx, "Using the variables %s", strings.Join(loaded.Variables, ", "))
	}
	for _, warning := range loaded.Warnings {
		progress.Warnf(ctx, "%s", warning)
	}
	if err == nil && len(loaded.Refusals) > 0 {
		err = slices.Clone(loaded.Refusals)
	}
	return loaded.Spec, err
}

// contextName is PROJECT_PREFIX. A local cluster needs no project, and is then in one called local.
func (r *run) contextName(ctx context.Context, spec config.Spec) (_ string, err error) {
	if name := r.variables["OVERRIDE_CONTEXT"]; name != "" {
		return name, nil
	}
	project := cmp.Or(spec.GCE.Project, getenv("PROJECT"))
	if project == "" && spec.Provider == config.ProviderGCE {
		project, err = gce.DefaultProject(ctx, true)
	}
	return cmp.Or(project, config.ProviderLocal) + "_" + spec.Prefix, err
}

// apiWatch follows the step that waits for the API server, which has its own time limit and exit status.
type apiWatch struct {
	limit   time.Duration
	waiting atomic.Bool
}

func (w *apiWatch) up(ctx context.Context, c *driver.Cluster, edit driver.Edit) error {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	show := func(event progress.Event) { progress.Emit(ctx, event) }
	err := c.UpWith(progress.WithListener(limited, w.watch(show, cancel)), edit)
	if err != nil && ctx.Err() == nil && w.waiting.Load() {
		return exitError{err, exitNoAPI}
	}
	return err
}

func (w *apiWatch) watch(show func(progress.Event), cancel context.CancelCauseFunc) func(progress.Event) {
	expire := func() {
		if w.waiting.Load() {
			cancel(fmt.Errorf("the API server did not answer within %s (KUBE_CLUSTER_INITIALIZATION_TIMEOUT allows more)", w.limit))
		}
	}
	return func(event progress.Event) {
		show(event)
		if event.Step != health.ControlPlaneCheck || event.Machine != "" {
			return
		}
		switch event.Kind {
		case progress.Started:
			if w.waiting.Store(true); w.limit > 0 {
				time.AfterFunc(w.limit, expire)
			}
		case progress.Finished:
			w.waiting.Store(false)
		}
	}
}
