package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/driver/specdiff"
	"github.com/kube-up/kube-up/internal/harness/conformance"
	"github.com/kube-up/kube-up/internal/harness/legacy"
	"github.com/kube-up/kube-up/internal/harness/testrun"
	"github.com/kube-up/kube-up/internal/wire/imagetags"
	"github.com/kube-up/kube-up/pkg/config"
)

// conformanceFlags are the arguments of test --conformance.
type conformanceFlags struct {
	enabled, resume, retryFailed bool
	selection                    conformance.Selection
	parallel                     int
	archives, args               []string
	artifacts, from              string
	timeout                      time.Duration
	// own holds the flags that mean nothing without --conformance.
	own *pflag.FlagSet
}

func addConformanceFlags(command *cobra.Command) *conformanceFlags {
	f := &conformanceFlags{own: pflag.NewFlagSet("", pflag.ContinueOnError)}
	command.Flags().BoolVar(&f.enabled, "conformance", false, "run Kubernetes' conformance suite in place of a command")
	f.own.StringArrayVar(&f.selection.Focus, "focus", nil, "run only the specs whose names match a `regexp`; repeatable")
	f.own.StringArrayVar(&f.selection.Skip, "skip", nil, "leave out the specs whose names match a `regexp`; repeatable")
	f.own.StringVar(&f.selection.Labels, "label-filter", conformance.DefaultLabels, "ginkgo's `expression` for the labels of the specs to run")
	f.own.IntVar(&f.parallel, "parallel", 0, "how many specs run at once (default: twice the CPUs, from 4 to 16)")
	f.own.StringArrayVar(&f.archives, "load", nil, "image `archive` to load before the specs; repeatable")
	f.own.BoolVar(&f.resume, "resume", false, "go on with the run in the artifacts folder: run the specs that have no result")
	f.own.BoolVar(&f.retryFailed, "retry-failed", false, "with --resume, also run the failed specs again")
	command.Flags().AddFlagSet(f.own)
	return f
}

func (f *conformanceFlags) checkArgs(command *cobra.Command, args []string) (err error) {
	if !f.enabled {
		f.own.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = errors.Join(err, fmt.Errorf("--%s needs --conformance", flag.Name))
			}
		})
		return cmp.Or(err, cobra.MinimumNArgs(1)(command, args))
	}
	switch {
	case len(args) > 0 && (command.ArgsLenAtDash() != 0 || args[0] == "" || args[0][0] != '-'):
		return fmt.Errorf("--conformance runs no command, and %q is no flag: only flags for e2e.test go after --", args[0])
	case f.retryFailed && !f.resume:
		return errors.New("--retry-failed needs --resume")
	case f.own.Changed("parallel") && f.parallel < 1:
		return errors.New("--parallel must be at least 1")
	}
	// Specs mostly wait, and each process takes some 200 MB.
	f.parallel = cmp.Or(f.parallel, min(max(2*runtime.GOMAXPROCS(0), 4), 16))
	return nil
}

// conformanceRun is a run of the suite that has passed every check.
type conformanceRun struct {
	*conformanceFlags
	record *conformance.Record
	plan   conformance.Plan
	suite  conformance.Suite
	// leftover is the cluster that a killed run made, if that is still there.
	leftover *driver.Cluster
}

func (a *app) conformance(ctx context.Context, f *conformanceFlags) (err error) {
	if f.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	if err := conformance.Check(f.selection, f.args); err != nil {
		return err
	}
	if f.artifacts, err = testrun.ArtifactsDir(f.artifacts); err != nil {
		return err
	}
	run := &conformanceRun{conformanceFlags: f}
	if run.record, err = conformance.Open(f.artifacts); err != nil {
		return err
	}
	defer run.record.Close()
	dir, err := a.scratchDir()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := a.prepareConformance(ctx, run, dir); err != nil {
		if ctx.Err() != nil {
			return exitError{status: exitFailure, err: errInterrupted}
		}
		return err
	}
	return a.runConformance(ctx, run)
}

// prepareConformance gets e2e.test, and refuses all that can be refused before a cluster is made.
func (a *app) prepareConformance(ctx context.Context, run *conformanceRun, dir string) error {
	if err := run.recall(); err != nil {
		return err
	}
	spec, err := a.conformanceCluster(ctx, run)
	if err != nil {
		return err
	}
	tests, err := a.conformancePrograms(ctx, run, spec)
	if err != nil {
		return err
	}
	if run.suite, err = conformance.NewSuite(dir, tests.E2E, tests.Ginkgo, run.plan.Args); err != nil {
		return err
	}
	err = progress.Step(ctx, "List the specs of Kubernetes "+tests.Kubernetes, func(ctx context.Context) (err error) {
		run.plan.Listing, err = run.suite.List(ctx, run.selection)
		return err
	})
	if err != nil {
		return err
	}
	if run.resume && !slices.ContainsFunc([]string{"focus", "skip", "label-filter"}, run.own.Changed) {
		run.plan.Listing = run.record.Listing
	}
	if !slices.ContainsFunc(run.plan.Specs, func(spec conformance.Spec) bool { return !run.plan.LeavesOut(spec) }) {
		return usagef("every spec that matches is marked Disruptive, and none of those runs on local machines, which share this computer's kernel")
	}
	return nil
}

// recall fills the plan from the flags, and from the run that is resumed where they say nothing.
func (run *conformanceRun) recall() error {
	earlier := run.record.Plan
	switch {
	case run.resume && len(earlier.Specs) == 0:
		return usagef("--resume: %s holds no conformance run: name its folder with --artifacts", run.artifacts)
	case run.resume:
		run.plan.Labels, run.plan.Archives, run.plan.Args = earlier.Labels, earlier.Archives, earlier.Args
	case run.record.Unfinished():
		return usagef("%s holds an unfinished run: go on with --resume, choose another --artifacts, or delete the folder", run.artifacts)
	}
	if !run.resume || run.own.Changed("label-filter") {
		run.plan.Labels = run.selection.Labels
	}
	run.selection.Labels = run.plan.Labels
	if len(run.args) > 0 {
		run.plan.Args = run.args
	}
	if len(run.archives) > 0 {
		run.plan.Archives = run.archives
	}
	for i, archive := range run.plan.Archives {
		var err error
		if run.plan.Archives[i], err = checkedArchive(archive); err != nil {
			return usagef("--load %s: %w", archive, err)
		}
	}
	return nil
}

// checkedArchive returns the absolute path of an image archive.
func checkedArchive(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("there is no such regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if _, err := imagetags.Read(file); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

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

// conformancePrograms gets the tests of the cluster's Kubernetes, and holds a new cluster to that version.
func (a *app) conformancePrograms(ctx context.Context, run *conformanceRun, spec config.Spec) (tests components.TestPrograms, err error) {
	options, err := components.OptionsFromEnv(run.plan.SharedKernel)
	if err != nil {
		return tests, usagef("%w", err)
	}
	options.Arch = legacy.MachineArch(spec)
	checkResumed := func(version string) error {
		if run.resume && version != run.record.Kubernetes {
			return usagef("--resume: the run is on Kubernetes %s, not %s: give that version, or begin anew in another --artifacts", run.record.Kubernetes, version)
		}
		return nil
	}
	kubernetes := spec.Kubernetes
	if filepath.IsAbs(kubernetes) {
		run.plan.Build = kubernetes
	} else if kubernetes, err = components.Resolve(ctx, options, kubernetes); err == nil {
		err = checkResumed(kubernetes)
	}
	if err == nil {
		tests, err = components.ObtainTests(ctx, options, kubernetes)
	}
	if _, unknown := errors.AsType[*components.UnknownVersion](err); unknown {
		err = usagef("kubernetes: %w", err)
	}
	if err != nil {
		return tests, err
	}
	run.plan.Kubernetes = tests.Kubernetes
	if named := a.settings.edit; run.from == "" {
		a.settings.edit = func(spec *config.Spec) {
			if spec.Kubernetes = kubernetes; named != nil {
				named(spec)
			}
		}
	}
	return tests, checkResumed(tests.Kubernetes)
}
