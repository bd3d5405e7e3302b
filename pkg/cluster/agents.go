package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kube-up/kube-up/internal/base/pace"
	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

const (
	parallelMachines = 25
	// driverCertificateLifetime covers one operation.
	driverCertificateLifetime = 24 * time.Hour
	// answerTimeout is how long a machine gets to answer a quick call before it counts as cut off.
	answerTimeout = 10 * time.Second
)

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
	driver := pki.Identity{Authority: pki.Agent, CommonName: "kube-up", Groups: []string{agentapi.DriverGroup}, Client: true}
	pair, err := s.state.Roots.Issue(driver, time.Now(), driverCertificateLifetime)
	if err != nil {
		return nil, err
	}
	identity, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	client = agentapi.NewPinned(func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, machine) }, identity, key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agents[machine.ID], s.keys[machine.ID] = client, key
	return client, nil
}

func (s *session) dial(ctx context.Context, machine cloud.Machine) (net.Conn, error) {
	ctx, cancel := pace.Limit(ctx, answerTimeout)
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

func inParallel(machines []cloud.Machine, do func(cloud.Machine) error) error {
	failures := make([]error, len(machines))
	var group errgroup.Group
	group.SetLimit(parallelMachines)
	for i, machine := range machines {
		group.Go(func() error {
			if err := do(machine); err != nil {
				failures[i] = fmt.Errorf("%s: %w", machine.Name, err)
			}
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(failures...)
}

// nodeConfig returns what a pool's machines are told, for one release.
func (s *session) nodeConfig(pool string, release state.Release) (nodeconfig.NodeConfig, nodeconfig.Private) {
	st := s.state
	spec, private := nodeconfig.Split(st.Spec)
	private.Addons = st.Addons
	config := nodeconfig.NodeConfig{
		Version: nodeconfig.Version, Generation: st.Generation, ClusterID: st.ID, Pool: pool, Spec: spec,
		KubernetesVersion: release.Kubernetes, Cloud: st.Network.Cloud,
		ClusterCA: st.Roots.Authorities[pki.Cluster].Cert, AgentCA: st.Roots.Authorities[pki.Agent].Cert,
		Founders: st.Founders, CertificateEpoch: st.CertificateEpoch, RestoreRevision: st.RestoreRevision,
	}
	for _, program := range release.Programs {
		config.Programs = append(config.Programs, program.Program)
	}
	return config, private
}

func (s *session) fingerprint() string {
	config, private := s.nodeConfig("", s.state.Release)
	config.Generation = 0
	var upgraded []any
	if upgrade := s.state.Upgrade; upgrade != nil && len(upgrade.Machines) > 0 {
		upgraded = []any{upgrade.Machines, upgrade.Release}
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{config, private, upgraded})
	return hex.EncodeToString(hash.Sum(nil))
}

// metadata returns each pool's instance metadata.
func (s *session) metadata() (map[string][]byte, error) {
	metadata := map[string][]byte{}
	for _, pool := range s.state.Spec.AllPools() {
		config, _ := s.nodeConfig(pool.Name, s.state.Release)
		if s.state.Upgrade != nil {
			config.Generation = s.state.Upgrade.Generation
		}
		data, err := json.Marshal(config)
		if err != nil {
			return nil, err
		}
		metadata[pool.Name] = data
	}
	return metadata, nil
}

func (s *session) applyFor(machine cloud.Machine) agentapi.Apply {
	release := s.state.Release
	if upgrade := s.state.Upgrade; upgrade != nil && slices.Contains(upgrade.Machines, machine.Name) {
		release = upgrade.Release
	}
	config, private := s.nodeConfig(machine.Pool, release)
	if isMaster(machine) {
		return agentapi.Apply{Config: config, Private: private, Roots: s.state.Roots}
	}
	return agentapi.Apply{Config: config, Private: private.ForWorkers()}
}

// reportMachineSteps passes on the steps that the agents took during this operation.
func (s *session) reportMachineSteps(ctx context.Context) error {
	ctx, cancel := pace.Limit(ctx, answerTimeout)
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
