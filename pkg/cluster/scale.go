package cluster

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/base/pace"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/drain"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/pkg/config"
)

// replacementPatience is how long a drain holds a workload's last ready pod back for another to become ready.
const replacementPatience = time.Minute

func findPool(spec config.Spec, name string) config.Pool {
	for _, pool := range spec.AllPools() {
		if pool.Name == name {
			return pool
		}
	}
	return config.Pool{Name: name}
}

func (s *session) surplus(claims map[string][]string) []cloud.Machine {
	return surplus(s.state.Spec, s.workers(), claims)
}

// surplus picks the workers beyond their pools' counts: the newest, but those that hold claims' volumes last.
func surplus(spec config.Spec, workers []cloud.Machine, claims map[string][]string) (extra []cloud.Machine) {
	workers = slices.Clone(workers)
	slices.SortStableFunc(workers, func(a, b cloud.Machine) int { return min(len(claims[b.Name]), 1) - min(len(claims[a.Name]), 1) })
	kept := map[string]int{}
	for _, worker := range workers {
		if kept[worker.Pool]++; kept[worker.Pool] > findPool(spec, worker.Pool).Count {
			extra = append(extra, worker)
		}
	}
	return extra
}

// removable returns the workers to remove for a spec, and refuses if a claim's data would go with one.
func (s *session) removable(ctx context.Context, spec config.Spec) ([]cloud.Machine, error) {
	claims, err := drain.Claims(ctx, s.health.API)
	if err != nil {
		return nil, err
	}
	extra := surplus(spec, s.workers(), claims)
	var problems config.Problems
	for _, machine := range extra {
		if held := claims[machine.Name]; len(held) > 0 {
			setting := "pools[" + machine.Pool + "].count"
			if machine.Pool == config.DefaultPool {
				setting = "nodes.count"
			}
			problems = append(problems, config.Problem{Setting: setting, Message: fmt.Sprintf(
				"removing %s would lose the data of the claims %s: delete them first, or keep more machines", machine.Name, strings.Join(held, ", "))})
		}
	}
	if problems != nil {
		return nil, problems
	}
	return extra, nil
}

func (s *session) removeSurplus(ctx context.Context) error {
	if err := s.await(ctx, s.health.Masters); err != nil {
		return err
	}
	extra, err := s.removable(ctx, s.state.Spec)
	if err != nil {
		return err
	}
	if err := s.drain(ctx, false, extra...); err != nil {
		return err
	}
	if err := s.provider.Remove(ctx, names(extra)...); err != nil {
		return err
	}
	// The cloud-controller-manager would, but only after the Nodes have gone unready.
	for _, machine := range extra {
		if err := s.health.API.CoreV1().Nodes().Delete(ctx, machine.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return s.survey(ctx)
}

func (s *session) drain(ctx context.Context, keepUnmanaged bool, machines ...cloud.Machine) error {
	began := time.Now()
	return s.await(ctx, func(ctx context.Context) (problems []health.Problem) {
		policy := drain.Policy{KeepUnmanaged: keepUnmanaged, KeepLastReady: time.Since(began) < min(pace.Scale(ctx, replacementPatience), s.Timeout/3)}
		for _, machine := range machines {
			if err := drain.Cordon(ctx, s.health.API, machine.Name); err != nil {
				return []health.Problem{{Message: "cordoning " + machine.Name + ": " + err.Error()}}
			}
		}
		for _, machine := range filter(machines, isRunning) {
			remaining, err := drain.Evict(ctx, s.health.API, machine.Name, policy)
			if err != nil {
				remaining = []string{err.Error()}
			}
			for _, reason := range remaining {
				problems = append(problems, health.Problem{Message: "draining " + machine.Name + ": " + reason})
			}
		}
		return problems
	})
}

func marks(spec config.Spec, pool string) drain.Marks {
	found := findPool(spec, pool)
	marks := drain.Marks{Labels: found.Labels, Taints: found.Taints}
	if pool == config.MasterPool && spec.Workers() > 0 {
		marks.Taints = append(slices.Clone(marks.Taints), health.ControlPlaneRole+":NoSchedule")
	}
	return marks
}

// remarkNodes gives existing Nodes their pools' new labels and taints.
func (s *session) remarkNodes(ctx context.Context) error {
	return inParallel(s.machines, func(machine cloud.Machine) error {
		before, after := marks(*s.state.Previous, machine.Pool), marks(s.state.Spec, machine.Pool)
		if reflect.DeepEqual(before, after) {
			return nil
		}
		return drain.Remark(ctx, s.health.API, machine.Name, before, after)
	})
}

// reopenNodes uncordons the Nodes whose drain was interrupted, or is in a restored backup, and that are to stay.
func (s *session) reopenNodes(ctx context.Context) error {
	if err := s.await(ctx, s.health.Masters); err != nil {
		return err
	}
	return s.keepTrying(ctx, func(ctx context.Context) error {
		return inParallel(s.workers(), func(machine cloud.Machine) error { return drain.Uncordon(ctx, s.health.API, machine.Name) })
	})
}

// keepTrying repeats a call to the API, which may fail for a moment while masters restart.
func (s *session) keepTrying(ctx context.Context, call func(context.Context) error) error {
	return s.await(ctx, func(ctx context.Context) []health.Problem {
		if err := call(ctx); err != nil {
			return []health.Problem{{Message: err.Error()}}
		}
		return nil
	})
}
