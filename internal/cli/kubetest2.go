package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/internal/harness/kubetest2"
	"github.com/kube-up/kube-up/internal/harness/legacy"
	"github.com/kube-up/kube-up/internal/harness/testrun"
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
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return errors.New("the tester's arguments go after --, and " + args[0] + " is before it")
			}
			return nil
		},
	}
	command.CompletionOptions.DisableDefaultCmd = true
	var flags kubetest2.Flags
	flags.Bind(command.Flags())
	a.settings.addIdentityFlags(command)
	a.settings.addShapeFlags(command)
	command.MarkFlagsMutuallyExclusive("build", "kubernetes", "kubernetes-version")
	from := command.Flags().String("from", "", "`snapshot` to clone")
	level := command.Flags().IntP("v", "v", 0, "log `level`; from 3, every detail of the progress is shown")
	timeout := a.addTestTimeouts(command)
	command.PersistentPreRunE = func(command *cobra.Command, args []string) error {
		a.verbose = *level >= 3
		return a.begin(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if command.Flags().NFlag() == 0 && len(args) == 0 {
			return command.Help()
		}
		return a.deploy(command.Context(), &flags, args, *from, *timeout)
	}
	return command
}

func (a *app) deploy(ctx context.Context, flags *kubetest2.Flags, args []string, from string, timeout time.Duration) error {
	run, runErr := flags.Run()
	tester, testerErr := flags.Tester(args)
	if err := errors.Join(runErr, testerErr); err != nil {
		return usagef("%w", err)
	}
	a.settings.set, a.kubeconfig = append(flags.Variables(), a.settings.set...), run.Kubeconfig()
	identity, err := a.nameUnlessNamed(run.Cluster)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(run.Dir, 0o755); err != nil {
		return err
	}
	plan := a.testPlan(run.Dir, from)
	plan.Suite, plan.Artifacts, plan.Metadata["kubetest-version"] = "kubetest2", run.Artifacts, os.Getenv("KUBETEST2_VERSION")
	plan.Test, plan.TestTimeout, plan.TestUnreported = tester, timeout, flags.SkipTestJUnitReport
	if tester != nil {
		tester.Env = append(testrun.Environment(identity.Name, identity.Provider, a.kubeconfig, run.Dir, run.Artifacts),
			"KUBETEST2_RUN_DIR="+run.Dir, "KUBETEST2_RUN_ID="+run.ID)
	}
	if err := a.chooseBuild(ctx, flags, identity.Provider, run.Dir, &plan); err != nil {
		return err
	}
	if !flags.Up {
		plan.Up, plan.Connect = nil, a.reconnect(plan.Connect)
	}
	if !flags.Down {
		plan.Down = nil
	}
	return a.runPlan(ctx, plan)
}

// chooseBuild turns --build or --kubernetes-version into what --kubernetes would say.
func (a *app) chooseBuild(ctx context.Context, flags *kubetest2.Flags, provider, runDir string, plan *testrun.Plan) error {
	var kubernetes string
	if flags.Build {
		loaded, _ := config.Load(a.settings.sources())
		root, err := filepath.Abs(flags.RepoRoot)
		if err != nil || !isFile(filepath.Join(root, "Makefile")) {
			return usagef("%s has no Makefile: give --repo-root a Kubernetes source tree", flags.RepoRoot)
		}
		kubernetes = root
		plan.Build = func(ctx context.Context) error {
			return kubetest2.Build(ctx, root, legacy.MachineArch(loaded.Spec), runDir)
		}
	} else if flags.Release != "" && flags.Up {
		options, optionsErr := components.OptionsFromEnv(provider == config.ProviderLocal)
		release, err := components.FindRelease(ctx, options, flags.Release)
		if err := cmp.Or(optionsErr, err); err != nil {
			return usagef("--kubernetes-version: %w", err)
		}
		kubernetes = release.Version
	}
	name := a.settings.edit
	a.settings.edit = func(spec *config.Spec) {
		if spec.Kubernetes = cmp.Or(kubernetes, spec.Kubernetes); name != nil {
			name(spec)
		}
	}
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
