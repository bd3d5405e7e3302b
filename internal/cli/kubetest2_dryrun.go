package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/harness/testrun"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// dryRun prints the settings, the steps, and what would stop a real run. It fails only for the settings that up would refuse.
func (d *deployer) dryRun(ctx context.Context, plan testrun.Plan, obstacles config.Problems) error {
	spec, err := d.offlineSettings(ctx)
	if problems, refused := errors.AsType[config.Problems](err); refused {
		return slices.Concat(problems, obstacles)
	} else if err != nil {
		return err
	}
	// A job's log is no place for the secret ones.
	public, _ := nodeconfig.Split(spec)
	settings, err := config.Marshal(public)
	if err != nil {
		return err
	}
	d.printf("Settings:\n")
	for line := range strings.Lines(string(settings)) {
		d.printf("  %s", line)
	}
	d.printf("\nSteps:\n")
	var rows [][]any
	for _, step := range plan.Steps() {
		rows = append(rows, []any{"  " + step, d.describe(step, plan, spec)})
	}
	if err := d.table(append(rows, []any{"  Report", "write junit_runner.xml and metadata.json to " + plan.Artifacts})); err != nil {
		return err
	}
	if len(obstacles) > 0 {
		d.printf("\nA real run would refuse:\n")
	}
	for _, obstacle := range obstacles {
		d.printf("  %s\n", obstacle)
	}
	return nil
}

// offlineSettings checks the settings as up would, but reads no marker and no tree: a likely version stands in for theirs.
func (d *deployer) offlineSettings(ctx context.Context) (spec config.Spec, err error) {
	asked, _ := d.flags.Release()
	if d.flags.Build {
		asked = d.flags.Root()
	}
	d.kubernetes = components.ShortMarker(asked)
	if _, isName := kubeversion.ParseName(d.kubernetes); !isName && strings.Contains(asked, "/") {
		d.kubernetes = "ci/latest"
	}
	identity, err := d.identity()
	if err != nil {
		return spec, err
	}
	engine := clusters()
	engine.Resolve = likelyVersion
	// Notes would speak of the stand-in.
	onlyWarnings := progress.WithListener(ctx, func(event progress.Event) {
		if event.Kind == progress.Warning {
			d.progress(event)
		}
	})
	_, err = engine.Cluster(identity, d.options()).Changes(onlyWarnings, driver.Edit{Apply: func(stored *config.Spec) (_ config.Spec, err error) {
		spec, err = d.loadForUp(stored)
		return spec, err
	}})
	if spec.Kubernetes = cmp.Or(asked, spec.Kubernetes); spec.Kubernetes == kubeversion.Default && err == nil {
		return withFullVersion(ctx, spec)
	}
	return spec, err
}

// likelyVersion guesses what a name for Kubernetes stands for.
func likelyVersion(_ context.Context, need driver.Need) (string, error) {
	name, _ := kubeversion.ParseName(need.Spec.Kubernetes)
	if need.Spec.Kubernetes == kubeversion.Default {
		return defaultKubernetes(), nil
	}
	for _, pin := range kubeversion.Pins() {
		if name.Covers(pin.Version) {
			return pin.Version, nil
		}
	}
	return fmt.Sprintf("1.%d.0", name.Minor), nil
}

func (d *deployer) describe(step string, plan testrun.Plan, spec config.Spec) string {
	cluster := "cluster " + spec.Name + " on the provider " + spec.Provider
	if spec.Provider == config.ProviderGCE {
		cluster += ", in project " + cmp.Or(spec.GCE.Project, "(that of the credentials, unless --gcp-project names one)")
	}
	switch step {
	case "Build":
		return "run make in " + d.flags.Root() + ", and copy kubectl, e2e.test and ginkgo to " + d.job.Dir
	case "Up":
		text := fmt.Sprintf("bring up %s, with %d workers and Kubernetes %s", cluster, spec.Workers(), spec.Kubernetes)
		if d.from != "" {
			text += ", as a clone of the snapshot " + d.from + ", whose settings replace the defaults above"
		}
		if d.timeout > 0 {
			text += ", within " + d.timeout.String()
		}
		return text
	case "IsUp":
		return "connect to " + cluster
	case "DumpClusterLogs":
		return "collect the logs in " + filepath.Join(plan.Artifacts, "cluster-logs")
	case "Down":
		return "remove " + cluster
	}
	command := map[string]*testrun.Command{"PreTestCmd": plan.PreTest, "Test": plan.Test, "PostTestCmd": plan.PostTest}[step]
	return "run " + shellquote.Join(command.Args...)
}
