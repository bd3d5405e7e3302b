package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-up/kube-up/internal/harness/legacy"
)

func (a *app) legacyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "legacy SCRIPT [ARGS...]",
		Short: "Do the work of one of the cluster/ scripts",
		Long: "Do the work of a script, with the bash's defaults, arguments and exit codes. Its settings are environment variables,\n" +
			"and the provider defaults to gce. The scripts are " + strings.Join(legacy.Names(), ", ") + ".",
		Args:               cobra.MinimumNArgs(1),
		ValidArgs:          legacy.Names(),
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "-h" || args[0] == "--help" {
				return command.Help()
			}
			return a.runScript(command.Context(), args[0], args[1:])
		},
	}
}

func (a *app) runScript(ctx context.Context, name string, args []string) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	status, err := legacy.Run(ctx, legacy.Host{Binary: binary, Stdout: a.stdout, Kubectl: a.kubectl, ReadFile: a.settings.files.ReadFile}, name, args)
	if err == nil {
		return nil
	}
	return exitError{status: status, err: err}
}

func (a *app) installScriptsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install-scripts TREE",
		Short: "Put kube-up and its cluster/ scripts into a Kubernetes tree",
		Long: "Put kube-up and its cluster/ scripts into a Kubernetes source tree or unpacked release, where CI harnesses run them.\n" +
			"The tree's other files stay, and each script that is replaced is kept as NAME.orig.",
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if info, err := os.Stat(args[0]); err != nil || !info.IsDir() {
				return usagef("%s is not a folder: name the top of a Kubernetes tree", args[0])
			}
			binary, err := os.Executable()
			if err != nil {
				return err
			}
			if err := legacy.Install(args[0], binary); err != nil {
				return err
			}
			a.printf("The scripts in %s now run kube-up.\n", args[0])
			return nil
		},
	}
}
