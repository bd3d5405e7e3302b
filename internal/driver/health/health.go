// Package health decides whether a cluster is usable, and says why not.
package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

const parallelMachines = 32

// Problem is one reason why a cluster is not usable. The component's log on the machine may say more.
type Problem struct {
	Machine   string
	Component string
	Message   string
	// Awaited is what would end the problem, in words that follow "waiting for" and quote no error.
	Awaited string
	// Final problems do not pass by themselves.
	Final bool
}

func (p Problem) String() string {
	parts := slices.DeleteFunc([]string{p.Machine, p.Component, p.Message}, func(part string) bool { return part == "" })
	return strings.Join(parts, ": ")
}

// IsAPIDown reports whether the problem is that the API does not answer the user.
func (p Problem) IsAPIDown() bool { return p.Component == apiServer && p.Machine == "" }

// Summary puts problems on one line.
func Summary(problems []Problem) string {
	if len(problems) == 1 {
		return problems[0].String()
	}
	return fmt.Sprintf("%s (and %d more)", problems[0], len(problems)-1)
}

// Awaited says what the problems are a wait for, with no error's text: most are part of every healthy boot.
func Awaited(problems []Problem) string {
	first := problems[0]
	awaited := cmp.Or(first.Awaited, onMachine(first.Component, first.Machine), "the cluster")
	others := map[string]bool{}
	for _, problem := range problems {
		if problem.Machine != "" && problem.Machine != first.Machine {
			others[problem.Machine] = true
		}
	}
	switch len(others) {
	case 0:
		return awaited
	case 1:
		return awaited + ", and 1 more machine"
	}
	return fmt.Sprintf("%s, and %d more machines", awaited, len(others))
}

func onMachine(component, machine string) string {
	if component == "" || machine == "" {
		return component + machine
	}
	return component + " on " + machine
}

// Cluster is a cluster under observation.
type Cluster struct {
	Spec     config.Spec
	API      kubernetes.Interface
	Machines []cloud.Machine
	Agent    func(context.Context, cloud.Machine) (*agentapi.Client, error)
	// Patience returns how long a call may take, so that a paused or cut-off machine does not stall a whole check.
	Patience func() time.Duration
	// Generation is that of the config which the agents must have applied, at least.
	Generation int64

	// statuses holds what each agent last said, by machine name.
	statuses sync.Map
	// excused are the machines whose problems the settings allow.
	excused []string
	// lacksCNI is set if the last look at the Nodes found one that waits for the user's pod network.
	lacksCNI bool
}

// LacksCNI reports whether the checks leave out what needs a pod network, since the user has yet to install one.
func (c *Cluster) LacksCNI() bool { return c.lacksCNI }

// Part looks for one kind of problem.
type Part = func(context.Context) []Problem

// Check looks at one side of a cluster.
type Check struct {
	Name string
	// Parts are passed in order, each once.
	Parts []Part
}

// ControlPlaneCheck names the check that waits for the API server.
const ControlPlaneCheck = "Start the control plane"

// Usable lists the checks that make a cluster usable, in the order in which a new cluster passes them.
func (c *Cluster) Usable() []Check {
	return []Check{
		{ControlPlaneCheck, []Part{c.Masters}},
		{"Join the nodes", []Part{c.laggardsFirst(c.applied), c.nodes}},
		{"Reach the kubelets", []Part{c.leaders, c.defaults, c.laggardsFirst(c.kubelet)}},
		{"Start the addons", []Part{c.survivors, c.addonPods, c.addonStatus}},
		{"Try Services and DNS", []Part{c.laggardsFirst(c.needfulProbe)}},
	}
}

// Problems runs the checks once, up to the first that others depend on and that fails.
func (c *Cluster) Problems(ctx context.Context) []Problem {
	problems := slices.Concat(c.Agents(ctx), c.APIReady(ctx))
	if slices.ContainsFunc(problems, Problem.IsAPIDown) {
		return problems
	}
	problems = slices.Concat(problems, c.nodes(ctx), c.leaders(ctx), c.defaults(ctx), c.addons(ctx))
	// A machine's first problem explains its others.
	machines := c.Machines
	defer func() { c.Machines = machines }()
	c.Machines = slices.DeleteFunc(slices.Clone(machines), func(machine cloud.Machine) bool {
		return slices.ContainsFunc(problems, func(p Problem) bool { return p.Machine == machine.Name })
	})
	return slices.Concat(problems, c.each(ctx, c.watched(), c.kubelet), c.Probes(ctx))
}

// Excuse leaves the machines that have these problems out of later checks, if the settings allow that many.
func (c *Cluster) Excuse(problems []Problem) bool {
	excused := slices.Clone(c.excused)
	for _, problem := range problems {
		at := slices.IndexFunc(c.Machines, func(m cloud.Machine) bool { return m.Name == problem.Machine })
		if at < 0 || c.Machines[at].Pool == config.MasterPool {
			return false
		}
		if !slices.Contains(excused, problem.Machine) {
			excused = append(excused, problem.Machine)
		}
	}
	if len(excused) > c.Spec.Validation.AllowedNotReadyNodes {
		return false
	}
	c.excused = excused
	return true
}

// Excused names the machines that Excuse left out.
func (c *Cluster) Excused() []string { return c.excused }

func (c *Cluster) watched() []cloud.Machine {
	return slices.DeleteFunc(slices.Clone(c.Machines), func(m cloud.Machine) bool { return slices.Contains(c.excused, m.Name) })
}

// each looks at machines in parallel.
func (c *Cluster) each(ctx context.Context, machines []cloud.Machine, look func(context.Context, cloud.Machine) []Problem) []Problem {
	found := make([][]Problem, len(machines))
	var group errgroup.Group
	group.SetLimit(parallelMachines)
	for i, machine := range machines {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, c.Patience())
			defer cancel()
			found[i] = look(ctx, machine)
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(found...)
}

// laggardsFirst returns a Part that passes when all machines do at once. It looks at the others again only when those
// that failed have passed, since looks cost a large local cluster the processors that its last machines are waiting for.
func (c *Cluster) laggardsFirst(look func(context.Context, cloud.Machine) []Problem) Part {
	var problems []Problem
	return func(ctx context.Context) []Problem {
		laggards := slices.DeleteFunc(c.watched(), func(machine cloud.Machine) bool {
			return !slices.ContainsFunc(problems, func(p Problem) bool { return p.Machine == machine.Name })
		})
		if problems = c.each(ctx, laggards, look); len(problems) == 0 && len(laggards) < len(c.watched()) {
			problems = c.each(ctx, c.watched(), look)
		}
		return problems
	}
}

// inTurn returns the problems of the first check that has any.
func inTurn(ctx context.Context, checks ...func(context.Context) []Problem) []Problem {
	for _, check := range checks {
		if problems := check(ctx); len(problems) > 0 {
			return problems
		}
	}
	return nil
}

// eachListed reads a list page by page.
func eachListed[List, Item runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}
