package health

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/pkg/config"
)

var machines = []cloud.Machine{{Name: "m", Pool: config.MasterPool}, {Name: "a", Pool: config.DefaultPool}, {Name: "b", Pool: config.DefaultPool}}

func TestNodeProblem(t *testing.T) {
	c := &Cluster{}
	c.statuses.Store("m", agentapi.Status{KubeletStarted: time.Unix(1000, 5e8)})
	for want, edit := range map[string]func(*corev1.Node){
		"":                                  func(*corev1.Node) {},
		"m: kubelet: has not reported":      func(n *corev1.Node) { n.Status.Conditions[0].LastHeartbeatTime = metav1.Unix(999, 0) },
		"m: kubelet: its Node is not Ready": func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown },
		"m: cloud-controller-manager: has not initialised": func(n *corev1.Node) { n.Spec.ProviderID = "" },
		"m: cloud-controller-manager: has not routed":      func(n *corev1.Node) { n.Status.Conditions = n.Status.Conditions[:1] },
		"m: kube-controller-manager: has not given":        func(n *corev1.Node) { n.Spec.PodCIDR = "" },
		"m: kube-controller-manager: has not lifted":       func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady}} },
		"m: its Node is not labelled":                      func(n *corev1.Node) { n.Labels = nil },
	} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{ControlPlaneRole: ""}},
			Spec:       corev1.NodeSpec{ProviderID: "local://z/m", PodCIDR: "10.64.0.0/24", Taints: []corev1.Taint{{Key: ControlPlaneRole}}},
			Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Unix(1000, 0)},
				{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse},
			}},
		}
		edit(node)
		if got := c.nodeProblem(node, machines[0]); (got == nil) != (want == "") || got != nil && !strings.HasPrefix(got.String(), want) {
			t.Errorf("got %v, want %q", got, want)
		}
	}
	if got := c.nodeProblem(nil, machines[1]).String(); got != "a: kubelet: its Node is not registered" {
		t.Errorf("got %q", got)
	}
}

func TestExcuse(t *testing.T) {
	c := &Cluster{Machines: machines, Spec: config.Spec{Validation: config.Validation{AllowedNotReadyNodes: 1}}}
	for _, step := range []struct {
		machine string
		want    bool
	}{{"m", false}, {"", false}, {"a", true}, {"a", true}, {"b", false}} {
		if got := c.Excuse([]Problem{{Machine: step.machine}}); got != step.want {
			t.Errorf("excusing %q gave %t", step.machine, got)
		}
	}
	if watched := c.watched(); len(watched) != 2 || watched[1].Name != "b" {
		t.Errorf("it watches %v", watched)
	}
}

func TestCounts(t *testing.T) {
	problems := (&Cluster{Machines: machines[:2], Spec: config.Default()}).Counts(t.Context())
	if len(problems) != 1 || !strings.Contains(problems[0].Message, "minion has 1 machines and should have 2") {
		t.Errorf("got %v", problems)
	}
}

func TestAddonsOfAnyMasterAreCurrent(t *testing.T) {
	c := &Cluster{Machines: append([]cloud.Machine{{Name: "m2", Pool: config.MasterPool}}, machines...)}
	for machine, revision := range map[string]string{"m": "one", "m2": "two", "a": "none"} {
		c.statuses.Store(machine, agentapi.Status{AddonRevision: revision})
	}
	for revision, want := range map[string]bool{"one": true, "two": true, "none": false, "earlier": false} {
		if got := c.isCurrentRevision(revision); got != want {
			t.Errorf("revision %s: got %t", revision, got)
		}
	}
}

func TestAllMachinesMustPassAtOnceButLaggardsAreAskedAlone(t *testing.T) {
	c, failing := &Cluster{Machines: machines, Patience: func() time.Duration { return time.Minute }}, ""
	looked := make(chan string, 2*len(machines))
	part := c.laggardsFirst(func(_ context.Context, machine cloud.Machine) []Problem {
		if looked <- machine.Name; machine.Name == failing {
			return []Problem{{Machine: failing}}
		}
		return nil
	})
	for _, step := range [][2]string{{"b", "abm"}, {"b", "b"}, {"a", "abbm"}, {"a", "a"}, {"", "aabm"}} {
		failing = step[0]
		problems := part(t.Context())
		var got []string
		for len(looked) > 0 {
			got = append(got, <-looked)
		}
		if slices.Sort(got); strings.Join(got, "") != step[1] || len(problems) != len(failing) {
			t.Errorf("with %q failing: looked at %v, want %s; found %v", failing, got, step[1], problems)
		}
	}
}
