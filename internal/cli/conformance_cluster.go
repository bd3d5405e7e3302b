package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/driver/specdiff"
	"github.com/kube-up/kube-up/internal/harness/conformance"
	"github.com/kube-up/kube-up/internal/harness/testrun"
	"github.com/kube-up/kube-up/pkg/config"
)

// conformanceCluster settles which cluster the specs run on, and returns its settings. Those of a clone lack the snapshot's.
func (a *app) conformanceCluster(ctx context.Context, run *conformanceRun) (spec config.Spec, err error) {
	earlier, name := run.record.Plan, testrun.UniqueName()
	if run.resume {
		name = earlier.Cluster
	}
	identity, err := a.nameUnlessNamed(name)
	if err != nil {
		return spec, err
	}
	if run.resume && identity.Provider != earlier.Provider {
		return spec, usagef("--resume: the run is on the provider %s, not %s: give the settings that it began with", earlier.Provider, identity.Provider)
	}
	kind, err := clusters().Describe(identity.Provider)
	if err != nil {
		return spec, err
	}
	run.plan.Cluster, run.plan.Provider, run.plan.SharedKernel = identity.Name, identity.Provider, kind.Remote == nil
	if run.leftover, err = a.leftoverOf(ctx, earlier); err != nil {
		return spec, err
	}
	if run.leftover == nil || identity.Name != earlier.Cluster {
		c, err := a.existing()
		if err != nil {
			return spec, err
		}
		if stored, err := c.Settings(ctx); err == nil {
			run.plan.Borrowed = true
			return stored, a.checkBorrowed(ctx, stored, run.from)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return spec, err
		}
	}
	// up shows the warnings.
	loaded, err := config.Load(a.settings.sources())
	if err != nil || len(loaded.Refusals) > 0 {
		return a.loadForUp(nil)
	}
	if run.from != "" {
		loaded.Spec.Kubernetes, err = versionOfSnapshot(ctx, run.from)
		return loaded.Spec, err
	}
	if run.resume {
		loaded.Spec.Kubernetes = driver.KeptKubernetes(loaded.Spec.Kubernetes, config.Spec{Kubernetes: cmp.Or(earlier.Build, earlier.Kubernetes)})
	}
	return loaded.Spec, conformance.CheckShape(loaded.Spec)
}

// leftoverOf finds the cluster that a run made, and takes no later one of the same name for it.
func (a *app) leftoverOf(ctx context.Context, earlier conformance.Plan) (*driver.Cluster, error) {
	if earlier.Cluster == "" || earlier.Borrowed {
		return nil, nil
	}
	all, err := clusters().List(ctx)
	if !slices.ContainsFunc(all, func(found driver.Summary) bool {
		return found.Name == earlier.Cluster && found.Provider == earlier.Provider &&
			(found.Created.Equal(earlier.Created) || earlier.Created.IsZero() && found.State == "incomplete")
	}) {
		return nil, err
	}
	return clusters().Cluster(config.Spec{Name: earlier.Cluster, Provider: earlier.Provider}, driver.Options{Kubeconfig: a.kubeconfig}), nil
}

// checkBorrowed refuses settings that an existing cluster does not have, since the run leaves that as it is.
func (a *app) checkBorrowed(ctx context.Context, stored config.Spec, from string) error {
	if from != "" {
		return usagef("cluster %s exists: choose another --name for the clone", stored.Name)
	}
	asked, err := a.loadStored(ctx)
	if err != nil {
		return err
	}
	var problems config.Problems
	for _, change := range specdiff.Changes(stored, asked) {
		problems = append(problems, config.Problem{Setting: change.Setting, Message: fmt.Sprintf(
			"cluster %s exists with another value, and is tested as it is: change it with %s, or choose another --name", stored.Name, a.commandFor("up"))})
	}
	if problems != nil {
		return problems
	}
	return conformance.CheckShape(stored)
}

func versionOfSnapshot(ctx context.Context, name string) (string, error) {
	all, err := clusters().Snapshots(ctx)
	at := slices.IndexFunc(all, func(snapshot driver.Snapshot) bool { return snapshot.Name == name && snapshot.Cluster != "" })
	if at < 0 {
		return "", cmp.Or(err, usagef("--from: there is no whole snapshot named %s", name))
	}
	return all[at].Kubernetes, nil
}
