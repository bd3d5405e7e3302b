package health

import (
	"context"
	"slices"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

// Masters checks that the masters have applied their config, and that the API answers the user.
func (c *Cluster) Masters(ctx context.Context) []Problem {
	masters := slices.DeleteFunc(c.watched(), func(m cloud.Machine) bool { return m.Pool != config.MasterPool })
	return inTurn(ctx, func(ctx context.Context) []Problem { return c.each(ctx, masters, c.applied) }, c.APIReady)
}

// Agents checks that every machine has applied its config.
func (c *Cluster) Agents(ctx context.Context) []Problem { return c.each(ctx, c.watched(), c.applied) }

func (c *Cluster) applied(ctx context.Context, machine cloud.Machine) []Problem {
	status, problems := c.refreshStatus(ctx, machine)
	switch {
	case problems != nil:
		return problems
	case status.Failure != nil:
		return fromAgent(machine, *status.Failure)
	case status.Applied >= max(c.Generation, 1):
		return nil
	case status.Waiting != nil:
		return []Problem{waitOfAgent(machine, *status.Waiting)}
	}
	return []Problem{{Machine: machine.Name, Message: "has not applied its settings"}}
}

// Failures lists the components that keep exiting, for which it is no use to wait.
func (c *Cluster) Failures(ctx context.Context) []Problem {
	return c.each(ctx, c.watched(), func(ctx context.Context, machine cloud.Machine) []Problem {
		if status, _ := c.refreshStatus(ctx, machine); status.Failure != nil {
			return fromAgent(machine, *status.Failure)
		}
		return nil
	})
}

// Failing reports whether a component kept exiting when the machine was last looked at.
func (c *Cluster) Failing(machine cloud.Machine) bool { return c.status(machine.Name).Failure != nil }

// Probes has every machine try its static pods, kube-proxy and cluster DNS.
func (c *Cluster) Probes(ctx context.Context) []Problem {
	return c.each(ctx, c.watched(), c.needfulProbe)
}

func (c *Cluster) needfulProbe(ctx context.Context, machine cloud.Machine) []Problem {
	return slices.DeleteFunc(c.probe(ctx, machine), func(problem Problem) bool { return c.lacksCNI && problem.isDNS() })
}

func (c *Cluster) probe(ctx context.Context, machine cloud.Machine) []Problem {
	agent, err := c.Agent(ctx, machine)
	if err != nil {
		return unreachable(machine, err)
	}
	problems, err := agent.Probe(ctx)
	if err != nil {
		return unreachable(machine, err)
	}
	return fromAgent(machine, problems...)
}

func (c *Cluster) refreshStatus(ctx context.Context, machine cloud.Machine) (status agentapi.Status, _ []Problem) {
	if machine.State == cloud.Stopped || machine.State == cloud.Paused {
		return status, []Problem{Off(machine)}
	}
	agent, err := c.Agent(ctx, machine)
	if err == nil {
		status, err = agent.Status(ctx, false)
	}
	if err != nil {
		return status, unreachable(machine, err)
	}
	c.statuses.Store(machine.Name, status)
	return status, nil
}

func (c *Cluster) status(machine string) agentapi.Status {
	value, _ := c.statuses.Load(machine)
	status, _ := value.(agentapi.Status)
	return status
}

// Off is the problem of a machine that is stopped or paused.
func Off(machine cloud.Machine) Problem {
	message := "is " + string(machine.State)
	return Problem{Machine: machine.Name, Message: message, Awaited: machine.Name + ", which " + message}
}

// waitOfAgent does not take the agent's own log, which explains its own steps, for a component to wait for.
func waitOfAgent(machine cloud.Machine, waiting agentapi.Problem) Problem {
	problem := fromAgent(machine, waiting)[0]
	if !slices.Contains([]string{"containerd", kubelet, "etcd", apiServer}, waiting.Component) {
		problem.Awaited = machine.Name + " to set itself up"
	}
	return problem
}

func unreachable(machine cloud.Machine, err error) []Problem {
	return []Problem{{Machine: machine.Name, Message: "its agent does not answer: " + err.Error()}}
}

func fromAgent(machine cloud.Machine, reported ...agentapi.Problem) (problems []Problem) {
	for _, problem := range reported {
		problems = append(problems, Problem{Machine: machine.Name, Component: problem.Component, Message: problem.Message})
	}
	return problems
}
