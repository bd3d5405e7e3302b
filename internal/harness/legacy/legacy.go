// Package legacy does the work of the shell entry points, with the bash's defaults, arguments and exit codes.
package legacy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/cloud/providers"
	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/parse/strictyaml"
	"github.com/kube-up/kube-up/pkg/config"
)

// The bash's exit statuses, besides 0 and 1.
const (
	exitNoAPI       = 2
	exitShortfall   = 2
	exitNotARelease = 5
)

// Host is what the scripts need of the command that runs them.
type Host struct {
	// Binary is the path of kube-up.
	Binary string
	Stdout io.Writer
	// Kubectl runs kubectl as a cluster's administrator.
	Kubectl func(context.Context, *driver.Cluster, []string) error
	// ReadFile reads the files that variables name, as in config.Sources.
	ReadFile func(path string) ([]byte, error)
}

// exitError gives a failure a status other than 1.
type exitError struct {
	error
	status int
}

type script struct {
	do      func(*run, context.Context, []string) error
	maxArgs int
	// forTests makes config-test.sh the default profile.
	forTests bool
}

func scripts() map[string]script {
	const anyNumber = 1 << 30
	return map[string]script{
		"kube-up.sh":          {do: (*run).up},
		"kube-down.sh":        {do: (*run).down},
		"validate-cluster.sh": {do: (*run).validate},
		"kubectl.sh":          {do: (*run).kubectl, maxArgs: anyNumber},
		"get-kube.sh":         {do: (*run).getKube},
		"log-dump.sh":         {do: (*run).dumpLogs, maxArgs: 3, forTests: true},
		"e2e-up.sh":           {do: (*run).up, forTests: true},
		"e2e-down.sh":         {do: (*run).down, forTests: true},
		"e2e-status.sh":       {do: (*run).status, forTests: true},
	}
}

// Names lists the scripts.
func Names() []string { return slices.Sorted(maps.Keys(scripts())) }

// Run does a script's work, as the process's environment says, and returns the status that the bash would have.
func Run(ctx context.Context, host Host, name string, args []string) (status int, err error) {
	s, known := scripts()[strings.TrimSuffix(name, ".sh")+".sh"]
	if !known {
		return 1, fmt.Errorf("there is no script %q: choose one of %s", name, strings.Join(Names(), ", "))
	}
	if len(args) > s.maxArgs {
		// The bash ignored them, and so `kube-down.sh --help` removed a cluster.
		return 1, fmt.Errorf("%s does not take the argument %q: its settings are environment variables", name, args[s.maxArgs])
	}
	r := newRun(host, s.forTests)
	if err = s.do(r, ctx, args); err == nil {
		return 0, nil
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status, exit.error
	}
	return 1, err
}

// run is one run of a script.
type run struct {
	Host
	forTests bool
	sources  config.Sources
	// variables are those that steer the scripts.
	variables map[string]string
	// trees are the folder that holds the scripts and KUBE_ROOT, where set.
	trees []string
	// releaseURL is where the archives of the chosen release are.
	releaseURL string
}

func newRun(host Host, forTests bool) *run {
	r := &run{Host: host, forTests: forTests, sources: config.Sources{Legacy: true, Environ: os.Environ(), ReadFile: host.ReadFile}}
	r.sources.DefaultKubernetes = kubeversion.Default
	if forTests && getenv("KUBE_CONFIG_FILE") == "" {
		r.sources.Environ = append(r.sources.Environ, "KUBE_CONFIG_FILE=config-test.sh")
	}
	// Only up cares about mistakes in the cluster's settings.
	loaded, _ := config.Load(r.sources)
	r.variables = loaded.Script
	for _, tree := range []string{os.Getenv("KUBE_UP_TREE"), r.variables["KUBE_ROOT"]} {
		if tree != "" {
			r.trees = append(r.trees, tree)
		}
	}
	return r
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func clusters() *driver.Driver { return driver.New(providers.All()) }

func (r *run) options() driver.Options {
	return driver.Options{UseGcloud: true}
}

func (r *run) printf(format string, args ...any) { _, _ = fmt.Fprintf(r.Stdout, format, args...) }

// reader parses the scripts' variables, and gathers their mistakes.
type reader struct {
	variables map[string]string
	problems  config.Problems
}

func (r *run) reader() *reader { return &reader{variables: r.variables} }

func (r *reader) isOn(name string, fallback bool) bool {
	if r.variables[name] == "" {
		return fallback
	}
	on, err := strictyaml.ParseBool(r.variables[name])
	if err != nil {
		r.problems = append(r.problems, config.Problem{Setting: name, Message: err.Error()})
	}
	return on
}

// isSet reads a switch that the bash turned on with any text.
func (r *reader) isSet(name string) bool {
	text := strings.ToLower(r.variables[name])
	return !slices.Contains([]string{"", "n", "no", "false", "0"}, text)
}

func (r *reader) number(name string) int {
	text := r.variables[name]
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil && text != "" {
		r.problems = append(r.problems, config.Problem{Setting: name, Message: fmt.Sprintf("%q is not a whole number of 0 or more", text)})
	}
	return int(number)
}

func (r *reader) seconds(name string) time.Duration {
	return time.Duration(r.number(name)) * time.Second
}

func (r *reader) err() error {
	if r.problems == nil {
		return nil
	}
	return r.problems
}
