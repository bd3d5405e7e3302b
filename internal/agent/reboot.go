//go:build linux

package agent

import (
	"context"
	"log"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kube-up/kube-up/internal/install"
	"github.com/kube-up/kube-up/internal/pace"
	"github.com/kube-up/kube-up/internal/render"
)

// A kubelet reports quickly until it sees its Node Ready, and then every ten seconds. After a reboot it would see the
// stored Ready, and only then find that it is not. So the agent withdraws that Ready. It also settles the CNI config,
// which containerd writes late, and where /etc lasts keeps for a range that the Node no longer has.

const ownNodeTimeout = 2 * time.Second

// podRange is a master's memory of its Node's range. A restore may give it another.
type podRange struct {
	CIDR            string `json:"cidr"`
	RestoreRevision int64  `json:"restoreRevision,omitempty"`
}

// putCNIConfig writes the config for a range, or removes it if there is none. It yields to a user's own plugin.
func putCNIConfig(tree install.Tree, cidr string) error {
	file := render.CNIConfig(cidr)
	if cidr == "" {
		return tree.Remove(file.Path)
	}
	path := filepath.Join(tree.Root, file.Path)
	if configs, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "[^.]*")); len(configs) > 0 && !slices.Contains(configs, path) {
		return nil
	}
	return tree.Put(file)
}

// recallPodRange serves a master, whose kubelet starts before any API server can be asked.
func (r *round) recallPodRange() error {
	remembered := r.store.get().PodRange
	switch {
	case remembered.CIDR == "":
		return nil
	case remembered.RestoreRevision != r.config.RestoreRevision:
		return putCNIConfig(root, "")
	}
	return putCNIConfig(root, remembered.CIDR)
}

func (r *round) rememberPodRange(node *corev1.Node) error {
	current := podRange{node.Spec.PodCIDR, r.config.RestoreRevision}
	if current == r.store.get().PodRange {
		return nil
	}
	if err := putCNIConfig(root, current.CIDR); err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.PodRange = current })
}

// reportReboot is a worker's step before its kubelet, which starts even if no API server answers.
func (r *round) reportReboot(ctx context.Context) error {
	// A kubelet that has never registered has no serving certificate.
	if !exists(kubeletServerFile) {
		return nil
	}
	pair := readKeyPair(kubeletClientFile)
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host:            apiServerURL(r.config),
		Timeout:         pace.Scale(ctx, ownNodeTimeout),
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(r.config.ClusterCA), CertData: []byte(pair.Cert), KeyData: []byte(pair.Key)},
	})
	if err != nil {
		return err
	}
	if err := r.resetOwnNode(ctx, client); err != nil {
		log.Printf("going on without resetting the Node: %v", err)
		// containerd then writes the config, late but right.
		return putCNIConfig(root, "")
	}
	return nil
}

func (r *round) resetOwnNode(ctx context.Context, client kubernetes.Interface) error {
	nodes := client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, r.machine.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return putCNIConfig(root, "")
	} else if err != nil {
		return err
	}
	if withdrawReady(node, r.booted.Truncate(time.Second)) {
		// A conflict means that the kubelet was first.
		if _, err := nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{FieldManager: "kubelet"}); err != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return putCNIConfig(root, node.Spec.PodCIDR)
}

// withdrawReady reports whether the Node had a Ready from before the boot.
func withdrawReady(node *corev1.Node, booted time.Time) bool {
	for i, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue && condition.LastHeartbeatTime.Time.Before(booted) {
			condition.Status, condition.LastTransitionTime = corev1.ConditionFalse, metav1.Now()
			condition.Reason, condition.Message = "Rebooted", "its machine has booted since the kubelet last reported"
			node.Status.Conditions[i] = condition
			return true
		}
	}
	return false
}
