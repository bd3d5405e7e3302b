package drain

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"
)

// Marks are labels and taints that kube-up gives Nodes. Labels read key=value, and taints key=value:Effect.
type Marks struct {
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

// Equal reports whether both list the same, in the same order.
func (m Marks) Equal(other Marks) bool {
	return slices.Equal(m.Labels, other.Labels) && slices.Equal(m.Taints, other.Taints)
}

// With returns the marks of both.
func (m Marks) With(other Marks) Marks {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return Marks{Labels: union(m.Labels, other.Labels), Taints: union(m.Taints, other.Taints)}
}

// Remark takes the old marks off a Node and gives it the wanted ones. An old mark whose value somebody has changed is
// theirs, and stays.
func Remark(ctx context.Context, client kubernetes.Interface, name string, old, wanted Marks) error {
	return utilerrors.FilterOut(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		maps.DeleteFunc(node.Labels, func(key, value string) bool { return slices.Contains(old.Labels, key+"="+value) })
		for _, label := range wanted.Labels {
			key, value, _ := strings.Cut(label, "=")
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
		for _, text := range old.Taints {
			taint := parseTaint(text)
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value })
		}
		for _, text := range wanted.Taints {
			taint := parseTaint(text)
			node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }), taint)
		}
		_, err = client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	}), apierrors.IsNotFound)
}

func parseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}
