package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

// driverCertificateLifetime covers one operation.
const driverCertificateLifetime = 24 * time.Hour

// keptConnections is the most workers to which connections stay open. A tunnel takes memory here and on the master.
const keptConnections = 100

// agent returns the client of a machine's agent, which is pinned to the key that the machine published.
func (s *session) agent(ctx context.Context, machine cloud.Machine) (*agentapi.Client, error) {
	s.mu.Lock()
	client, key := s.agents[machine.ID], s.state.AgentKeys[machine.ID]
	s.mu.Unlock()
	if client != nil {
		return client, nil
	}
	if key == "" {
		var err error
		if key, err = s.provider.AgentKey(ctx, machine); err != nil {
			return nil, err
		} else if key == "" {
			return nil, errors.New("it has not published its key")
		}
	}
	client, err := s.pinnedClient(machine, key)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agents[machine.ID], s.keys[machine.ID] = client, key
	return client, nil
}

func (s *session) pinnedClient(machine cloud.Machine, key string) (*agentapi.Client, error) {
	if carrier, ok := s.provider.(cloud.Carrier); ok {
		return agentapi.NewOver(carrier.ToAgent(machine, key)), nil
	}
	driver := pki.Identity{Authority: pki.Agent, CommonName: "kube-up", Groups: []string{agentapi.DriverGroup}, Client: true}
	pair, err := s.state.Roots.Issue(driver, time.Now(), driverCertificateLifetime)
	if err != nil {
		return nil, err
	}
	identity, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	client := agentapi.NewPinned(func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, machine) }, identity, key)
	if !isMaster(machine) && s.state.Spec.Workers() > keptConnections {
		client.HangUpAfterCalls()
	}
	return client, nil
}

func (s *session) dial(ctx context.Context, machine cloud.Machine) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	s.mu.Lock()
	masters := filter(s.masters(), isRunning)
	// A machine's addresses may have been unknown when its client was made.
	if at := slices.IndexFunc(s.machines, func(m cloud.Machine) bool { return m.ID == machine.ID }); at >= 0 {
		machine = s.machines[at]
	}
	s.mu.Unlock()
	if machine.Direct {
		return s.provider.DialAgent(ctx, machine)
	}
	failure := errors.New("it is reached through a master, and none is running")
	for _, master := range masters {
		through, err := s.agent(ctx, master)
		var conn net.Conn
		if err == nil {
			if conn, err = through.Tunnel(machine.Address)(ctx); err == nil {
				return conn, nil
			}
		}
		failure = fmt.Errorf("through %s: %w", master.Name, err)
	}
	return nil, failure
}

func (s *session) forgetAgents() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, client := range s.agents {
		client.Close()
	}
	clear(s.agents)
}

// onAgents calls the agents of several machines at once, and returns all their errors.
func (s *session) onAgents(ctx context.Context, machines []cloud.Machine, call func(cloud.Machine, *agentapi.Client) error) error {
	return inParallel(machines, func(machine cloud.Machine) error {
		agent, err := s.agent(ctx, machine)
		if err != nil {
			return err
		}
		return call(machine, agent)
	})
}

// reportMachineSteps passes on the steps that the agents took during this operation.
func (s *session) reportMachineSteps(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	_ = s.onAgents(ctx, s.machines, func(_ cloud.Machine, agent *agentapi.Client) error {
		status, err := agent.Status(ctx, true)
		for _, event := range status.Events {
			if event.Time.After(s.began) {
				progress.Emit(ctx, event)
			}
		}
		return err
	})
	return nil
}
