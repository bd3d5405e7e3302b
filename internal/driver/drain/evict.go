package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes"
)

// Policy says which pods Evict spares.
type Policy struct {
	// KeepUnmanaged leaves the pods that no controller would make again.
	KeepUnmanaged bool
	// KeepLastReady holds a replicated workload's last ready pod back, as a disruption budget would.
	KeepLastReady bool
}

// Evict asks a Node's pods to leave, within their disruption budgets, and says which are still there and why.
func Evict(ctx context.Context, client kubernetes.Interface, node string, policy Policy) (remaining []string, err error) {
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		owner := metav1.GetControllerOf(&pod)
		if isFinished(pod) || owner == nil && policy.KeepUnmanaged || owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			continue
		}
		reason := "is terminating"
		if pod.DeletionTimestamp == nil {
			if reason, err = evict(ctx, client, pod, policy); err != nil {
				reason = err.Error()
			}
		}
		remaining = append(remaining, fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, reason))
	}
	return remaining, nil
}

func evict(ctx context.Context, client kubernetes.Interface, pod corev1.Pod, policy Policy) (state string, err error) {
	if policy.KeepLastReady {
		if last, err := isLastReady(ctx, client, pod); last || err != nil {
			return "waits for another replica to be ready", err
		}
	}
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	// With retries, a budget's Retry-After would stall the drain for ten seconds a time.
	err = client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	return "is terminating", utilerrors.FilterOut(err, apierrors.IsNotFound)
}

// isLastReady reports whether a pod is the only one that serves of several that its controller wants.
func isLastReady(ctx context.Context, client kubernetes.Interface, pod corev1.Pod) (bool, error) {
	owner := metav1.GetControllerOf(&pod)
	if owner == nil || !serves(pod) {
		return false, nil
	}
	replicas, selector, err := scaleOf(ctx, client, pod.Namespace, owner)
	if err != nil || replicas < 2 {
		return false, utilerrors.FilterOut(err, apierrors.IsNotFound)
	}
	others, err := client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(others.Items, func(other corev1.Pod) bool { return other.UID != pod.UID && serves(other) }), nil
}

// scaleOf gives no replicas for the kinds of controller that it does not know.
func scaleOf(ctx context.Context, client kubernetes.Interface, namespace string, owner *metav1.OwnerReference) (int32, *metav1.LabelSelector, error) {
	switch owner.APIVersion + " " + owner.Kind {
	case "apps/v1 ReplicaSet":
		set, err := client.AppsV1().ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return 0, nil, err
		}
		return *set.Spec.Replicas, set.Spec.Selector, nil
	case "apps/v1 StatefulSet":
		set, err := client.AppsV1().StatefulSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return 0, nil, err
		}
		return *set.Spec.Replicas, set.Spec.Selector, nil
	}
	return 0, nil, nil
}

// isFinished is false for a pod that has ended but that its kubelet has still to remove, which it could not once
// its machine is gone.
func isFinished(pod corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return ended && (pod.DeletionTimestamp == nil || len(pod.Finalizers) > 0)
}

func serves(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}
