package health

import (
	"context"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/pkg/config"
)

// leaders checks that each controller has led since its machine booted. All else that they do outlasts a boot, and
// would make a cluster look usable in which they have not started again.
func (c *Cluster) leaders(ctx context.Context) (problems []Problem) {
	list, err := c.API.CoordinationV1().Leases(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return apiProblem(err)
	}
	for _, name := range electedControllers(c.Spec) {
		if !slices.ContainsFunc(list.Items, func(lease coordinationv1.Lease) bool { return lease.Name == name && c.isFresh(lease.Spec) }) {
			problems = append(problems, Problem{Component: name, Message: "has no leader"})
		}
	}
	return problems
}

func (c *Cluster) isFresh(lease coordinationv1.LeaseSpec) bool {
	if lease.HolderIdentity == nil || *lease.HolderIdentity == "" || lease.RenewTime == nil {
		return false
	}
	machine, _, _ := strings.Cut(*lease.HolderIdentity, "_")
	return lease.RenewTime.After(c.status(machine).Booted)
}

// electedControllers leaves out those whose settings may have moved their lease, or done away with it.
func electedControllers(spec config.Spec) (names []string) {
	add := func(name string, args ...string) {
		if !slices.ContainsFunc(args, func(word string) bool {
			return strings.Contains(word, "leader-elect") || strings.Contains(word, "leaderElection")
		}) {
			names = append(names, name)
		}
	}
	add(controllerManager, spec.ControllerManager.Args...)
	add(cloudManager, spec.CloudControllerManager.Args...)
	add(scheduler, append([]string{spec.Scheduler.Config}, spec.Scheduler.Args...)...)
	return names
}
