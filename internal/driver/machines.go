package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

const parallelMachines = 25

func (s *session) refreshMachines(ctx context.Context) error {
	machines, err := s.provider.Machines(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machines = machines
	if s.health != nil {
		s.health.Machines = machines
	}
	return nil
}

// machine finds a machine by name, and else lists those that there are.
func (s *session) machine(ctx context.Context, name string) (cloud.Machine, error) {
	if err := s.refreshMachines(ctx); err != nil {
		return cloud.Machine{}, err
	}
	at := slices.IndexFunc(s.machines, func(m cloud.Machine) bool { return m.Name == name })
	if at < 0 {
		return cloud.Machine{}, refusal("machine", "cluster %s has no machine %q: choose one of %s", s.Spec.Name, name, strings.Join(names(s.machines), ", "))
	}
	return s.machines[at], nil
}

func isMaster(machine cloud.Machine) bool { return machine.Pool == config.MasterPool }

func isRunning(machine cloud.Machine) bool { return machine.State == cloud.Running }

func (s *session) masters() []cloud.Machine { return filter(s.machines, isMaster) }

func (s *session) workers() []cloud.Machine {
	return filter(s.machines, func(machine cloud.Machine) bool { return !isMaster(machine) })
}

func names(machines []cloud.Machine) (list []string) {
	for _, machine := range machines {
		list = append(list, machine.Name)
	}
	return list
}

// inParallel does something to several machines at once, and returns all their errors.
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
