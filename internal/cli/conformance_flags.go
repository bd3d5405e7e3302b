package cli

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/harness/conformance"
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
