// Package cli is the kube-up command: it parses arguments, shows progress and chooses exit codes.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/base/heap"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cli/report"
	"github.com/kube-up/kube-up/internal/cloud/providers"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/parse/userfile"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// app holds one run's streams and the flags that every command has.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	settings       settingFlags
	kubeconfig     string
	timeout        time.Duration
	verbose        bool
	tracePath      string
	// stragglerWait and releaseURL have no flags: the deployer takes them from a job's variables and marker.
	stragglerWait time.Duration
	releaseURL    string
	// context has none either: it is kind's name for a cluster's context.
	context string

	printer *report.Printer
	trace   report.Trace
	// ran is set once the arguments have been accepted.
	ran bool
	// onlyLooks is set for a command that changes nothing.
	onlyLooks bool
}

// exitError ends the program with a status, and with no message unless it wraps one.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// exitWith passes a child's status on.
func exitWith(status int, err error) error {
	if err != nil || status == 0 {
		return err
	}
	return exitError{status: status}
}

func usagef(format string, args ...any) error {
	return exitError{status: exitUsage, err: fmt.Errorf(format, args...)}
}

var errInterrupted = errors.New("interrupted")

// Main runs the command line and returns the exit status.
func Main(argv []string) int {
	if len(argv) > 2 && argv[1] == "internal" {
		return runInternal(argv[2], argv[3:])
	}
	heap.Usual()
	ctx, stop := withSignals()
	defer stop()
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return a.run(ctx, argv)
}

// withSignals returns a context that the first signal ends. A second one kills the process as usual.
func withSignals() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		select {
		case <-signals:
		case <-ctx.Done():
		}
		signal.Stop(signals)
		cancel(errInterrupted)
	}()
	return ctx, func() { cancel(nil) }
}

func (a *app) run(ctx context.Context, argv []string) int {
	args := argv[1:]
	if filepath.Base(argv[0]) == "kube-down" {
		args = append([]string{"down"}, args...)
	}
	// cobra adopts the global flags, where Kubernetes' libraries have put their own --version.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	newRoot := a.rootCommand
	switch filepath.Base(argv[0]) {
	case deployerName:
		newRoot = a.deployerCommand
	case kindName:
		newRoot = a.kindCommand
	}
	root := newRoot()
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if a.printer != nil {
		a.printer.Close()
	}
	if a.tracePath != "" && a.ran {
		err = errors.Join(err, a.trace.WriteFile(a.tracePath))
	}
	if root.Name() == kindName {
		return a.kindStatus(err)
	}
	return a.exitStatus(ctx, command, err)
}

func (a *app) exitStatus(ctx context.Context, command *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	status, message := exitFailure, err.Error()
	if exit, ok := errors.AsType[exitError](err); ok {
		status = exit.status
	} else if _, ok := errors.AsType[config.Problems](err); ok {
		status = exitUsage
	} else if !a.ran {
		status, message = exitUsage, fmt.Sprintf("%s\nSee %s --help.", strings.TrimSpace(message), command.CommandPath())
	} else if ctx.Err() != nil {
		if message = "interrupted."; a.settings.resolvedName != "" && !a.onlyLooks {
			message += " Run the same command again to continue, or " + a.commandFor("down") + " to remove the cluster."
		}
	}
	if message != "" {
		_, _ = fmt.Fprintln(a.stderr, "kube-up:", message)
	}
	return status
}

// commandFor spells out a command for the cluster at hand.
func (a *app) commandFor(name string) string {
	return shellquote.Join(append([]string{"kube-up", name}, a.settings.identityWords()...)...)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kube-up",
		Short: "Create and remove real Kubernetes clusters",
		Long: "kube-up creates and removes real Kubernetes clusters, on this computer or on Google Compute Engine.\n" +
			"With no command it means kube-up up.",
		SilenceErrors:     true,
		SilenceUsage:      true,
		Version:           version(),
		PersistentPreRunE: a.begin,
	}
	flags := root.PersistentFlags()
	a.settings.addIdentityFlags(root)
	flags.StringVar(&a.kubeconfig, "kubeconfig", "", "kubeconfig `file` to add the cluster to (default: kubectl's rules)")
	flags.DurationVar(&a.timeout, "timeout", 0, "how long to wait (default 5m for local clusters, 30m on GCE)")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "show every detail of the progress")
	flags.Bool("rootless", false, "use a local cluster that needs no root; "+driver.RootlessVariable+" sets the default, else it is whether sudo refuses you")
	a.makeUp(root)

	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, command := range commands {
			command.GroupID = id
			root.AddCommand(command)
		}
	}
	group("life", "Create and remove:", a.upCommand(), a.downCommand(), a.stopCommand(), a.startCommand(),
		a.pauseCommand(), a.resumeCommand())
	group("use", "Use:", a.listCommand(), a.statusCommand(), a.validateCommand(), a.kubeconfigCommand(), a.kubectlCommand(),
		a.execCommand(), a.portsCommand(), a.loadCommand(), a.imagesCommand(), a.logsCommand(), a.addonsCommand())
	group("operate", "Operate:", a.upgradeCommand(), a.backupCommand(), a.restoreCommand(), a.certsCommand(),
		a.snapshotCommand(), a.faultCommand())
	group("prepare", "Prepare:", a.configCommand(), a.renderCommand(), a.doctorCommand(), a.fetchCommand(), a.cacheCommand())
	group("ci", "Test:", a.testCommand(), a.installScriptsCommand(), a.legacyCommand())
	root.AddCommand(a.versionCommand())
	return root
}

// begin runs once the arguments have been accepted.
func (a *app) begin(command *cobra.Command, _ []string) error {
	if a.timeout < 0 {
		return errors.New("--timeout must not be negative")
	}
	// cobra checks these only later, when a failure no longer counts as bad usage.
	if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
		return err
	}
	// As a variable it also reaches the commands that a test runs.
	if flag := command.Flags().Lookup("rootless"); flag != nil && flag.Changed {
		if err := os.Setenv(driver.RootlessVariable, flag.Value.String()); err != nil {
			return err
		}
	}
	a.settings.changed = command.Flags().Changed
	a.settings.files = userfile.NewReader(command.Context(), a.stdin, cmp.Or(a.timeout, pipePatience))
	a.printer = report.NewPrinter(a.stderr, a.verbose)
	command.SetContext(progress.WithListener(command.Context(), a.progress))
	a.ran, a.onlyLooks = true, onlyLooks(command)
	return nil
}

func onlyLooks(command *cobra.Command) bool {
	name := strings.TrimPrefix(command.CommandPath(), command.Root().Name()+" ")
	return slices.Contains([]string{"status", "validate", "kubeconfig", "ports", "images", "images list", "logs", "addons", "addons list", "certs", "config", "doctor"}, name)
}

func (a *app) progress(event progress.Event) {
	a.printer.Show(event)
	a.trace.Add(event)
}

func clusters() *driver.Driver { return driver.New(providers.All()) }

func (a *app) options() driver.Options {
	return driver.Options{Kubeconfig: a.kubeconfig, Context: a.context, Timeout: a.timeout, StragglerWait: a.stragglerWait, ReleaseURL: a.releaseURL, OnlyLooks: a.onlyLooks}
}

func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format, args...) }

func (a *app) notef(format string, args ...any) {
	a.printer.Show(progress.Event{Kind: "note", Message: fmt.Sprintf(format, args...)})
}

func (a *app) warnf(format string, args ...any) {
	a.printer.Show(progress.Event{Kind: "warning", Message: fmt.Sprintf(format, args...)})
}
