package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/harness/kubetest2"
	"github.com/kube-up/kube-up/internal/harness/legacy"
	"github.com/kube-up/kube-up/internal/harness/testrun"
	"github.com/kube-up/kube-up/internal/parse/envfile"
	"github.com/kube-up/kube-up/internal/parse/userfile"
	"github.com/kube-up/kube-up/pkg/config"
)

// deployerName is the name under which kube-up is a kubetest2 deployer.
const deployerName = "kubetest2-kubeup"

func (a *app) deployerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:           deployerName + " [--build] [--up] [--down] [--test NAME] [flags] -- [TESTER ARGS...]",
		Short:         "The kubetest2 deployer for kube-up's clusters",
		Example:       "  kubetest2 kubeup --up --down --test exec -- kubectl get nodes",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Long:          "The kubetest2 deployer for kube-up's clusters. It takes every flag of the gce deployer, and warns of those that do nothing here.",
		Args: func(command *cobra.Command, words []string) error {
			_, err := kubetest2.TesterArgs(words, command.ArgsLenAtDash())
			return err
		},
	}
	command.CompletionOptions.DisableDefaultCmd = true
	d, flags := &deployer{app: a}, command.Flags()
	d.flags.Bind(flags)
	a.settings.addIdentityFlags(command)
	a.settings.addShapeFlags(command)
	command.MarkFlagsMutuallyExclusive("kubernetes", "build")
	command.MarkFlagsMutuallyExclusive("kubernetes", "kubernetes-version")
	flags.StringVar(&d.from, "from", "", "`snapshot` to clone")
	flags.BoolVar(&d.isDryRun, "dry-run", false, "print the settings and steps, and change nothing")
	level := flags.IntP("v", "v", 0, "log `level`; from 3, every detail of the progress is shown")
	d.testTimeout = a.addTestTimeouts(command)
	command.PersistentPreRunE = func(command *cobra.Command, args []string) error {
		a.verbose = *level >= 3
		return a.begin(command, args)
	}
	command.RunE = func(command *cobra.Command, words []string) error {
		args, _ := kubetest2.TesterArgs(words, command.ArgsLenAtDash()) // Args has checked them.
		if flags.NFlag() == 0 && len(args) == 0 {
			return command.Help()
		}
		return d.deploy(command.Context(), args)
	}
	return command
}

// deployer is one run of the kubetest2 deployer.
type deployer struct {
	*app
	flags       kubetest2.Flags
	from        string
	testTimeout *time.Duration
	isDryRun    bool

	job kubetest2.Run
	// kubernetes is what --kubernetes would say in place of --build or --kubernetes-version.
	kubernetes string
}

func (d *deployer) deploy(ctx context.Context, args []string) error {
	plan, err := d.prepare(ctx, args)
	if err != nil || d.isDryRun {
		return d.flags.RewordProblems(err)
	}
	if err := os.MkdirAll(d.job.Dir, 0o755); err != nil {
		return err
	}
	return d.runPlan(ctx, plan)
}

// prepare does all that comes before the first change, which is the whole of a dry run.
func (d *deployer) prepare(ctx context.Context, args []string) (plan testrun.Plan, err error) {
	if d.job, err = d.flags.Run(); err != nil {
		return plan, usagef("%w", err)
	}
	d.flags.FromFile, d.flags.FromSet = d.envFilePairs(), d.settings.set
	if release, _ := d.flags.Release(); release != "" {
		if err := components.CheckRelease(release); err != nil {
			return plan, usagef("--kubernetes-version: %w", err)
		}
	}
	identity, err := d.adoptSettings()
	if err != nil {
		return plan, err
	}
	// Only making the cluster cares about mistakes in its settings.
	loaded, mistakes := config.Load(d.settings.sources())
	loaded.Spec.Provider = identity.Provider
	if plan, err = d.plan(identity, loaded, args); err != nil {
		return plan, err
	}
	for _, line := range d.flags.Warnings(loaded, args) {
		d.warnf("%s", line)
	}
	obstacles := d.flags.Obstacles(loaded.Spec)
	if d.isDryRun {
		return plan, d.dryRun(ctx, plan, obstacles)
	}
	if problems, _ := errors.AsType[config.Problems](mistakes); d.flags.Up && (d.flags.Build || obstacles != nil) {
		// They should not wait for a build, or for a second run.
		obstacles = slices.Concat(obstacles, problems, loaded.Refusals)
	}
	if len(obstacles) > 0 {
		return plan, obstacles
	}
	return plan, d.chooseKubernetes(ctx, identity.Provider)
}

// envFilePairs leaves it to the settings to report a file's mistakes.
func (d *deployer) envFilePairs() (pairs []string) {
	if d.settings.envFile == "" {
		return nil
	}
	data, _ := d.settings.files.ReadFile(d.settings.envFile)
	text, _ := userfile.Text(data)
	variables, _ := envfile.Parse(text)
	for _, variable := range variables {
		pairs = append(pairs, variable.Name+"="+variable.Value)
	}
	return pairs
}

// adoptSettings lays what the deployer's flags say over the other settings, and returns the cluster's identity.
func (d *deployer) adoptSettings() (config.Spec, error) {
	d.settings.set, d.settings.warnings = append(d.flags.Variables(), d.settings.set...), d.flags.RewordWarnings
	d.kubeconfig = d.job.Kubeconfig()
	_, d.releaseURL = d.flags.Release()
	identity, err := d.nameUnlessNamed(d.job.Cluster)
	name := d.settings.edit
	d.settings.edit = func(spec *config.Spec) {
		if spec.Kubernetes = cmp.Or(d.kubernetes, spec.Kubernetes); name != nil {
			name(spec)
		}
		if d.flags.Up {
			// Otherwise a job's --gcp-project would make the later steps doubt that the local cluster is meant.
			spec.Provider = identity.Provider
		}
		// The gce deployer always opens the NodePorts, and specs rely on that.
		spec.GCE.E2EFirewalls = spec.GCE.E2EFirewalls || spec.Provider == config.ProviderGCE
	}
	return identity, err
}

func (d *deployer) plan(identity config.Spec, loaded config.Loaded, args []string) (testrun.Plan, error) {
	if *d.testTimeout < 0 {
		return testrun.Plan{}, usagef("--timeout must not be negative")
	}
	tuning, err := legacy.ReadTuning(loaded.Script)
	if err != nil {
		return testrun.Plan{}, err
	}
	d.timeout, d.stragglerWait = cmp.Or(d.timeout, tuning.UpTimeout), tuning.StragglerWait
	plan := d.testPlan(d.job.Dir, d.from)
	plan.Suite, plan.Artifacts, plan.TestTimeout = "kubetest2", d.job.Artifacts, *d.testTimeout
	plan.Metadata["kubetest-version"] = os.Getenv("KUBETEST2_VERSION")
	plan.Logs = func(ctx context.Context, dir string) error { return d.collectLogs(ctx, dir, tuning) }
	if d.flags.Build {
		plan.Build = func(ctx context.Context) error {
			return kubetest2.Build(ctx, d.flags.Root(), legacy.MachineArch(loaded.Spec), d.job.Dir)
		}
	}
	if up := plan.Up; d.flags.Up {
		// The report has the error's text too.
		plan.Up = func(ctx context.Context) error { return d.flags.RewordProblems(up(ctx)) }
	} else {
		plan.Up, plan.Connect = nil, d.reconnect(plan.Connect)
	}
	if !d.flags.Down {
		plan.Down = nil
	}
	env := append(testrun.Environment(identity.Name, identity.Provider, d.kubeconfig, d.job.Dir, d.job.Artifacts),
		"KUBETEST2_RUN_DIR="+d.job.Dir, "KUBETEST2_RUN_ID="+d.job.ID)
	if err := d.flags.AddCommands(&plan, args, env); err != nil {
		return plan, usagef("%w", err)
	}
	return plan, nil
}

func (d *deployer) collectLogs(ctx context.Context, dir string, tuning legacy.Tuning) error {
	if d.flags.OverwriteLogsDir {
		if err := files.RemoveTree(dir); err != nil {
			return err
		}
	}
	identity, _ := d.identity() // nameUnlessNamed has reported its problems.
	return clusters().Cluster(identity, driver.Options{Timeout: tuning.LogTimeout}).Logs(ctx, dir, tuning.Logs)
}

// chooseKubernetes reads the marker, if there is one and a cluster is to be made.
func (d *deployer) chooseKubernetes(ctx context.Context, provider string) error {
	name, _ := d.flags.Release()
	if d.flags.Build {
		d.kubernetes = d.flags.Root()
	}
	if name == "" || !d.flags.Up {
		return nil
	}
	options, err := components.OptionsFromEnv(provider == config.ProviderLocal)
	if err != nil {
		return usagef("%w", err)
	}
	options.ReleaseURL = cmp.Or(d.releaseURL, options.ReleaseURL)
	release, err := components.FindRelease(ctx, options, name)
	if err != nil {
		return usagef("--kubernetes-version: %w", err)
	}
	d.kubernetes, d.releaseURL = release.Version, release.URL()
	return nil
}

type connectFunc = func(context.Context) (map[string]string, error)

// reconnect also writes the kubeconfig, since the run that made the cluster may have had another folder.
func (a *app) reconnect(connect connectFunc) connectFunc {
	return func(ctx context.Context) (map[string]string, error) {
		if !isFile(a.kubeconfig) {
			c, _ := a.existing() // nameUnlessNamed has reported its problems.
			data, err := c.Kubeconfig(ctx)
			if err == nil {
				err = files.Write(a.kubeconfig, data, 0o600)
			}
			if err != nil {
				return nil, err
			}
		}
		return connect(ctx)
	}
}
