package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	cloudManager      = "cloud-controller-manager"
	scheduler         = "kube-scheduler"
	kubelet           = "kubelet"
	// ControlPlaneRole is the label and taint of masters.
	ControlPlaneRole = "node-role.kubernetes.io/control-plane"
)

func apiProblem(err error) []Problem { return []Problem{{Component: apiServer, Message: err.Error()}} }

// APIReady checks that the API answers at the address that the user has.
func (c *Cluster) APIReady(ctx context.Context) []Problem {
	if err := c.API.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
		return apiProblem(err)
	}
	return nil
}

func (c *Cluster) nodes(ctx context.Context) (problems []Problem) {
	nodes := map[string]*corev1.Node{}
	err := eachListed(ctx, c.API.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		nodes[node.Name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}, Spec: node.Spec, Status: corev1.NodeStatus{Conditions: node.Status.Conditions}}
	})
	if err != nil {
		return apiProblem(err)
	}
	c.lacksCNI = slices.ContainsFunc(c.watched(), func(machine cloud.Machine) bool { return c.awaitsCNI(nodes[machine.Name]) })
	for _, machine := range c.watched() {
		if problem := c.nodeProblem(nodes[machine.Name], machine); problem != nil {
			problems = append(problems, *problem)
		}
	}
	return problems
}

// Counts checks that each pool has as many machines as its settings say.
func (c *Cluster) Counts(context.Context) (problems []Problem) {
	for _, pool := range c.Spec.AllPools() {
		have := len(slices.DeleteFunc(slices.Clone(c.Machines), func(m cloud.Machine) bool { return m.Pool != pool.Name }))
		if have != pool.Count {
			problems = append(problems, Problem{
				Message: fmt.Sprintf("pool %s has %d machines and should have %d: run kube-up up", pool.Name, have, pool.Count),
				Awaited: fmt.Sprintf("pool %s to have %d machines, not %d", pool.Name, pool.Count, have),
			})
		}
	}
	return problems
}

func (c *Cluster) awaitsCNI(node *corev1.Node) bool {
	return node != nil && nodeconfig.Network(c.Spec.Network).IsUsers() && strings.Contains(condition(node, corev1.NodeReady).Message, "NetworkPluginNotReady")
}

func (c *Cluster) nodeProblem(node *corev1.Node, machine cloud.Machine) *Problem {
	here := func(component, message, awaited string) *Problem {
		return &Problem{Machine: machine.Name, Component: component, Message: message, Awaited: "the Node " + machine.Name + " to " + awaited}
	}
	if node == nil {
		return here(kubelet, "its Node is not registered", "register")
	}
	ready, network := condition(node, corev1.NodeReady), condition(node, corev1.NodeNetworkUnavailable)
	switch {
	// A Node's status outlives its kubelet.
	case ready.LastHeartbeatTime.Time.Before(c.status(machine.Name).KubeletStarted.Truncate(time.Second)):
		return here(kubelet, "has not reported since it started", "report")
	case node.Spec.ProviderID == "" || hasTaint(node, cloudproviderapi.TaintExternalCloudProvider):
		return here(cloudManager, "has not initialised the Node", "be initialised")
	case node.Spec.PodCIDR == "":
		return here(controllerManager, "has not given the Node a pod range", "get its pod range")
	case c.awaitsCNI(node):
	// A user's CNI may do without the cloud's routes.
	case network.Status != corev1.ConditionFalse && !nodeconfig.Network(c.Spec.Network).IsUsers():
		return here(cloudManager, strings.TrimSpace("has not routed the Node's pod range "+network.Message), "get its route")
	case ready.Status != corev1.ConditionTrue:
		return here(kubelet, "its Node is not Ready: "+ready.Message, "be Ready")
	case hasTaint(node, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable, cloudproviderapi.TaintNodeShutdown):
		return here(controllerManager, "has not lifted the Node's taints", "take pods")
	}
	if _, labelled := node.Labels[ControlPlaneRole]; machine.Pool == config.MasterPool && !labelled {
		return here("", "its Node is not labelled as a master", "be labelled")
	}
	return nil
}

func condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, found := range node.Status.Conditions {
		if found.Type == kind {
			return found
		}
	}
	return corev1.NodeCondition{}
}

func hasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(keys, taint.Key) })
}

// defaults checks for what the first pod in the default namespace needs.
func (c *Cluster) defaults(ctx context.Context) []Problem {
	core := c.API.CoreV1()
	_, err := core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	if err == nil {
		_, err = core.ConfigMaps(metav1.NamespaceDefault).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	}
	if err != nil {
		return []Problem{{Component: controllerManager, Message: err.Error(), Awaited: "the default service account"}}
	}
	return nil
}

func (c *Cluster) kubelet(ctx context.Context, machine cloud.Machine) []Problem {
	err := c.API.CoreV1().RESTClient().Get().Resource("nodes").Name(machine.Name).SubResource("proxy").Suffix("healthz").MaxRetries(0).Do(ctx).Error()
	if err != nil {
		return []Problem{{
			Machine: machine.Name, Component: kubelet, Message: "the API server does not reach it: " + err.Error(),
			Awaited: "the API server to reach the kubelet on " + machine.Name,
		}}
	}
	return nil
}
