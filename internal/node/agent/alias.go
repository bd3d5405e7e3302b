//go:build linux

package agent

import (
	"context"
	"log"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/kube-up/kube-up/internal/render"
)

// A machine that is made again keeps its name, and so its Node, but may get another alias range. The cloud carries
// only that range, and a Node's cannot change, so the Node has to go. A kubelet may not delete its own.

// dropNodeOfOtherRange reports whether the machine had such a Node. It asks nothing where ranges are not aliases.
func (c *controlPlane) dropNodeOfOtherRange(ctx context.Context, machine string, alias netip.Prefix) (bool, error) {
	if !alias.IsValid() || !render.PodRangesAreAliases(c.config) {
		return false, nil
	}
	nodes := c.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, machine, metav1.GetOptions{})
	if err != nil || node.Spec.PodCIDR == "" || node.Spec.PodCIDR == alias.String() {
		return false, utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	log.Printf("deleting Node %s: it has the pod range %s, and its machine has %s", machine, node.Spec.PodCIDR, alias)
	return true, utilerrors.FilterOut(nodes.Delete(ctx, machine, *metav1.NewPreconditionDeleteOptions(string(node.UID))), apierrors.IsNotFound)
}

// renewOwnNode serves a master, whose kubelet runs already. A kubelet registers only once, so it starts again.
func (r *round) renewOwnNode(ctx context.Context) error {
	outdated, err := r.api.dropNodeOfOtherRange(ctx, r.machine.Name, r.aliasRange)
	if outdated {
		r.kubelet.stop()
		r.kubelet.ensure(ctx, r.output.Kubelet)
	}
	return err
}
