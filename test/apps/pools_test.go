//go:build extended && linux

package apps

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/test/harness"
)

func testPools(t *testing.T, c *harness.Cluster) {
	for name, want := range map[string]string{
		worker:      "2 2Gi e2-highcpu-2 local-a  []",
		smallWorker: "500m 512Mi local local-b small [dedicated=small:NoSchedule]",
	} {
		node, err := c.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		check(t, err)
		var taints []string
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.ToString())
		}
		offered, labels := node.Status.Allocatable, node.Labels
		got := fmt.Sprintln(offered.Cpu(), offered.Memory(), labels[corev1.LabelInstanceTypeStable], labels[corev1.LabelTopologyZone], labels["size"], taints)
		if strings.TrimSpace(got) != want {
			t.Errorf("%s has the CPU, memory, type, zone, label and taints %q, want %q", name, got, want)
		}
	}

	s := newSpace(t, c)
	small := func(name, memory string, tolerations ...corev1.Toleration) pod {
		return pod{name: name, edit: func(spec *corev1.PodSpec) {
			spec.NodeSelector, spec.Tolerations = map[string]string{"size": "small"}, tolerations
			spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}
		}}
	}
	dedicated := corev1.Toleration{Key: "dedicated", Value: "small"}
	s.awaitUnschedulable(small("intolerant", "10Mi"), "2 node(s) had untolerated taint")
	s.awaitUnschedulable(small("large", "600Mi", dedicated), "Insufficient memory")
	if node := s.start(small("fitting", "10Mi", dedicated))[0].Spec.NodeName; node != smallWorker {
		t.Errorf("the pod runs on %s, want %s", node, smallWorker)
	}
}

func (s space) awaitUnschedulable(p pod, reason string) {
	s.create(p)
	harness.Eventually(s.t, "the scheduler to turn "+p.name+" down", func() error {
		found, err := s.c.Client.CoreV1().Pods(s.name).Get(s.t.Context(), p.name, metav1.GetOptions{})
		if err == nil && (found.Spec.NodeName != "" || !strings.Contains(found.Status.String(), reason)) {
			err = fmt.Errorf("its status is %s", found.Status.String())
		}
		return err
	})
}

// testSizesAreEnforced runs pods that have no limits of their own.
func testSizesAreEnforced(t *testing.T, c *harness.Cluster) {
	s := newSpace(t, c)
	log := s.finish(pod{name: "cpu", node: smallWorker, args: []string{"use-cpu", "2s"}}, corev1.PodSucceeded)
	if cores, err := strconv.ParseFloat(strings.TrimSpace(log), 64); err != nil || cores > 0.6 {
		t.Errorf("a pod used %s cores of a machine that has 0.5", log)
	}

	hungry := []string{"use-memory", "600"}
	s.prints(pod{name: "fits", node: worker, args: hungry}, "")
	s.create(pod{name: "too-large", node: smallWorker, args: hungry})
	const killed = 128 + 9
	status := c.AwaitPod(t, s.name, "too-large", corev1.PodFailed).Status
	if len(status.ContainerStatuses) == 0 || status.ContainerStatuses[0].State.Terminated == nil || status.ContainerStatuses[0].State.Terminated.ExitCode != killed {
		t.Errorf("want the kernel to kill the pod, but its status is %s", status.String())
	}
}
