package health

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWorkloadNeedsAnUnreadyPod(t *testing.T) {
	pod := func(namespace, app string, ready corev1.ConditionStatus) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"app": app}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	for name, c := range map[string]struct {
		waiting, ready    corev1.Pod
		oneIsEnough, want bool
	}{
		"a Deployment's only pod":    {pod("n", "web", "False"), pod("n", "db", "True"), true, true},
		"a Deployment that is up":    {pod("n", "web", "False"), pod("n", "web", "True"), true, false},
		"a DaemonSet's second pod":   {pod("n", "web", "False"), pod("n", "web", "True"), false, true},
		"another workload's pod":     {pod("n", "db", "False"), pod("n", "db", "True"), false, false},
		"a pod of another namespace": {pod("o", "web", "False"), pod("n", "db", "True"), false, false},
	} {
		w := workload{"n", &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}, c.oneIsEnough}
		if got := w.needs(c.waiting, []corev1.Pod{c.waiting, c.ready}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
