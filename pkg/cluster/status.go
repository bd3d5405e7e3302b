package cluster

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/elevate"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/pkg/config"
)

// Summary is one cluster of a list.
type Summary struct {
	Name       string `json:"name"`
	Provider   string `json:"provider"`
	Kubernetes string `json:"kubernetes"`
	Masters    int    `json:"masters"`
	Workers    int    `json:"workers"`
	// State is running, degraded (some machines are off), stopped, incomplete, damaged or newer (than this kube-up
	// can read). List does not ask GCE, and calls a whole cluster there created.
	State   string    `json:"state"`
	Created time.Time `json:"created,omitzero"`
}

// Status is a cluster as observed.
type Status struct {
	Summary
	Server  string `json:"server"`
	Context string `json:"context"`
	// Usable is true when there are no Problems.
	Usable   bool                 `json:"usable"`
	Problems []string             `json:"problems"`
	Machines []Machine            `json:"machines"`
	Addons   []addons.AddonStatus `json:"addons"`
	Ports    []Port               `json:"ports"`
}

// Machine is one machine, named as its Node is.
type Machine struct {
	Name string `json:"name"`
	Pool string `json:"pool"`
	Zone string `json:"zone"`
	Type string `json:"type"`
	// State is running, starting, stopped or paused.
	State           string `json:"state"`
	Address         string `json:"address"`
	ExternalAddress string `json:"externalAddress,omitempty"`
	Healthy         bool   `json:"healthy"`
}

// Port is a load balancer's port or a NodePort that a local cluster offers on the host's loopback.
type Port struct {
	// Service reads namespace/name, and is empty for a NodePort from the settings.
	Service  string `json:"service,omitempty"`
	Protocol string `json:"protocol"`
	// Address is the ingress address inside the cluster.
	Address  string `json:"address,omitempty"`
	Port     int    `json:"port"`
	HostPort int    `json:"hostPort"`
}

func summarize(st *state.State, machines []cloud.Machine) Summary {
	summary := Summary{
		Name: st.Spec.Name, Provider: st.Spec.Provider, Kubernetes: st.Release.Kubernetes,
		Masters: st.Spec.Masters.Count, Workers: st.Spec.Workers(), Created: st.Created,
	}
	switch running := len(filter(machines, isRunning)); {
	case !st.Usable:
		summary.State = "incomplete"
	case running == 0:
		summary.State = "stopped"
	case running < summary.Masters+summary.Workers:
		summary.State = "degraded"
	default:
		summary.State = "running"
	}
	return summary
}

var statusOperation = define("status", reads, (*session).status)

// Status observes the cluster once.
func (c *Cluster) Status(ctx context.Context) (Status, error) {
	return statusOperation.on(ctx, c, none{}, stream.IO{})
}

func (s *session) status(ctx context.Context, _ none, _ stream.IO) (Status, error) {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	if err := s.survey(ctx); err != nil {
		return Status{}, err
	}
	problems := slices.Concat(s.health.Counts(ctx), s.health.Problems(ctx))
	status := Status{
		Summary: summarize(s.state, s.machines), Server: s.state.Network.Server, Context: s.adminEntry().Name, Usable: len(problems) == 0,
		Problems: []string{}, Machines: []Machine{}, Addons: []addons.AddonStatus{}, Ports: []Port{},
	}
	for _, problem := range problems {
		status.Problems = append(status.Problems, problem.String())
	}
	apiDown := slices.ContainsFunc(problems, health.Problem.IsAPIDown)
	for _, machine := range s.machines {
		status.Machines = append(status.Machines, Machine{
			Name: machine.Name, Pool: machine.Pool, Zone: machine.Zone, Type: machine.Type, State: string(machine.State),
			Address: addressText(machine.Address), ExternalAddress: addressText(machine.ExternalAddress),
			Healthy: !apiDown && !slices.ContainsFunc(problems, func(p health.Problem) bool { return p.Machine == machine.Name }),
		})
	}
	if !apiDown {
		_ = s.warnOfIdlePolicies(ctx)
		if published, err := addons.ReadStatus(ctx, s.health.API); err == nil {
			status.Addons = append(status.Addons, published.Addons...)
		}
	}
	if s.local == nil {
		return status, nil
	}
	published, err := s.local.Published(ctx)
	for _, port := range published {
		status.Ports = append(status.Ports, Port{
			Service: port.Service, Protocol: port.Protocol, Address: addressText(port.Address), Port: port.Port, HostPort: port.HostPort,
		})
	}
	return status, err
}

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}

var validateOperation = define("validate", reads, (*session).validate)

// Validate waits until the cluster is usable, and else says what is unhealthy and why. It returns the workers that
// are not, if validation.allowedNotReadyNodes allows that many, in the stored settings or in the handle's.
func (c *Cluster) Validate(ctx context.Context) (notReady []string, err error) {
	return validateOperation.on(ctx, c, c.spec.Validation, stream.IO{})
}

func (s *session) validate(ctx context.Context, asked config.Validation, _ stream.IO) ([]string, error) {
	// This session stores nothing.
	allowed := &s.state.Spec.Validation.AllowedNotReadyNodes
	*allowed = max(*allowed, asked.AllowedNotReadyNodes)
	counts := func(ctx context.Context) error { return s.await(ctx, s.health.Counts) }
	steps := slices.Concat([]step{{"", s.survey}, {"", counts}}, s.usableSteps())
	for i := range steps {
		steps[i].name = ""
	}
	err := progress.Step(ctx, "Validate the cluster", func(ctx context.Context) error { return s.run(ctx, steps...) })
	if err != nil {
		return nil, err
	}
	return s.health.Excused(), nil
}

// List returns the clusters that this computer knows.
func List(ctx context.Context) ([]Summary, error) {
	summaries := []Summary{}
	var seen state.Home
	for _, provider := range []string{config.ProviderLocal, config.ProviderGCE} {
		home, err := state.HomeFor(provider)
		if err != nil || home == seen {
			continue
		}
		seen = home
		dirs, err := home.Clusters()
		if err != nil {
			return nil, err
		}
		found, err := listOperation.Call(ctx, anyClosed(dirs), dirs, stream.IO{})
		if err != nil {
			return nil, err
		}
		summaries = append(summaries, found...)
	}
	return summaries, nil
}

// anyClosed reports whether it takes root to read one of the folders.
func anyClosed(dirs []state.Dir) bool {
	return slices.ContainsFunc(dirs, func(dir state.Dir) bool {
		_, err := dir.Load()
		return errors.Is(err, fs.ErrPermission)
	})
}

var listOperation = elevate.Define("list", func(ctx context.Context, dirs []state.Dir, _ stream.IO) (summaries []Summary, _ error) {
	for _, dir := range dirs {
		summaries = append(summaries, summarizeDir(ctx, dir))
	}
	return summaries, nil
})

func summarizeDir(ctx context.Context, dir state.Dir) Summary {
	st, err := dir.Load()
	switch {
	case isAbsent(err) || dir.Discarded():
		return Summary{Name: dir.Name(), State: "incomplete"}
	case errors.As(err, new(*state.NewerError)):
		return Summary{Name: dir.Name(), State: "newer"}
	case err != nil:
		return Summary{Name: dir.Name(), State: "damaged"}
	case st.Spec.Provider == config.ProviderLocal:
		machines, err := newLocal(dir).Machines(ctx)
		summary := summarize(st, machines)
		if err != nil {
			summary.State = "damaged"
		}
		return summary
	}
	summary := summarize(st, nil)
	if st.Usable {
		summary.State = "created"
	}
	return summary
}
