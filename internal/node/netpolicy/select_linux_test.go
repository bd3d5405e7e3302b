package netpolicy

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestSelectedAddresses(t *testing.T) {
	pod := func(namespace, app, ip string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}},
			Status:     corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: ip}}},
		}
	}
	policy := func(namespace string, labels map[string]string) *networkingv1.NetworkPolicy {
		return &networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace},
			Spec:       networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: labels}},
		}
	}
	onHost, finished := pod("all", "", "10.0.0.8"), pod("all", "", "10.0.0.9")
	onHost.Spec.HostNetwork, finished.Status.Phase = true, corev1.PodSucceeded
	got := selectedAddresses([]*corev1.Pod{
		pod("all", "web", "10.0.0.2"), pod("some", "db", "10.0.0.1"), pod("some", "web", "10.0.0.3"), pod("none", "db", "10.0.0.4"),
		pod("all", "starting", ""), onHost, finished,
	}, []*networkingv1.NetworkPolicy{policy("all", nil), policy("some", map[string]string{"app": "db"})})
	if fmt.Sprint(got) != "[10.0.0.1 10.0.0.2]" {
		t.Errorf("got %v", got)
	}
}

func TestListsQueue(t *testing.T) {
	const table = "    9     98     0 2   128     0     0        0  1\n  100   4711     0 2   128     0     0        0  1\n"
	if !listsQueue(table, 100) || listsQueue(table, 98) {
		t.Error("only the first column names a queue")
	}
}
