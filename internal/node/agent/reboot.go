//go:build linux

package agent

import (
	"cmp"
	"context"
	"log"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientretry "k8s.io/client-go/util/retry"

	"github.com/kube-up/kube-up/internal/node/install"
	"github.com/kube-up/kube-up/internal/render"
)

// A kubelet reports quickly until it sees its Node Ready, and then every ten seconds. After a reboot it would see the
// stored Ready, and only then find that it is not. So the agent withdraws that Ready. It also settles the CNI config,
// which containerd writes late, and keeps for a range that the Node no longer has.

// ownNodeTimeout is short because the kubelet waits meanwhile, and can do without.
const ownNodeTimeout = 5 * time.Second

// podRange is a master's memory of its Node's ranges, between commas. A restore may give it another.
type podRange struct {
	CIDR            string `json:"cidr"`
	RestoreRevision int64  `json:"restoreRevision,omitempty"`
}

// putCNIConfig writes the config for a range, or removes it if there is none. It yields to a user's own plugin.
func (r *round) putCNIConfig(tree install.Tree, cidr string) error {
	file := render.CNIConfig(r.network().Family(), cidr)
	if cidr == "" || r.network().IsUsers() {
		return tree.Remove(file.Path)
	}
	path := filepath.Join(tree.Root, file.Path)
	if configs, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "[^.]*")); len(configs) > 0 && !slices.Contains(configs, path) {
		return nil
	}
	return tree.Put(file)
}

func podRangesOf(node *corev1.Node) string {
	return cmp.Or(strings.Join(node.Spec.PodCIDRs, ","), node.Spec.PodCIDR)
}

// recallPodRange serves a master, whose kubelet starts before any API server can be asked.
func (r *round) recallPodRange() error {
	remembered := r.store.get().PodRange
	switch {
	case remembered.CIDR == "":
		return nil
	case remembered.RestoreRevision != r.config.RestoreRevision:
		return r.putCNIConfig(root, "")
	case r.aliasRange.IsValid() && render.PodRangesAreAliases(r.config):
		// The memory is on the data disk, which may be a predecessor's.
		return r.putCNIConfig(root, r.aliasRange.String())
	}
	return r.putCNIConfig(root, remembered.CIDR)
}

func (r *round) rememberPodRange(node *corev1.Node) error {
	current := podRange{podRangesOf(node), r.config.RestoreRevision}
	if current == r.store.get().PodRange {
		return nil
	}
	if err := r.putCNIConfig(root, current.CIDR); err != nil {
		return err
	}
	return r.store.change(func(data *stored) { data.PodRange = current })
}

// reportReboot is a worker's step before its kubelet, which starts even if no API server answers.
func (r *round) reportReboot(ctx context.Context) error {
	pair := readKeyPair(kubeletClientFile)
	client, err := kubernetes.NewForConfig(&rest.Config{
		Host:            apiServerURL(r.config),
		Timeout:         ownNodeTimeout,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(r.config.ClusterCA), CertData: []byte(pair.Cert), KeyData: []byte(pair.Key)},
	})
	if err != nil {
		return err
	}
	if err := r.resetOwnNode(ctx, client); err != nil {
		log.Printf("going on without resetting the Node: %v", err)
		// containerd then writes the config, late but right.
		return r.putCNIConfig(root, "")
	}
	return nil
}

// resetOwnNode takes back what the Node says of an earlier boot, or of an earlier machine of this name.
func (r *round) resetOwnNode(ctx context.Context, client kubernetes.Interface) error {
	nodes, booted := client.CoreV1().Nodes(), r.booted.Truncate(time.Second)
	return clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, r.machine.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return r.putCNIConfig(root, "")
		} else if err != nil {
			return err
		}
		inherited := r.isPredecessors(node, booted)
		if inherited {
			node.Status.Addresses = ownAddresses(node.Status.Addresses, r.network().Addresses(r.machine.Address))
		}
		if !r.config.Spec.StockBoot && withdrawReady(node, booted) || inherited {
			if _, err := nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{FieldManager: "kubelet"}); err != nil {
				return err
			}
		}
		return r.putCNIConfig(root, podRangesOf(node))
	})
}

// isPredecessors reports whether the Node has another address than this machine, or is older than its disk.
func (r *round) isPredecessors(node *corev1.Node, booted time.Time) bool {
	own := r.network().Addresses(r.machine.Address)[0]
	moved := slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
		parsed, err := netip.ParseAddr(address.Address)
		return address.Type == corev1.NodeInternalIP && err == nil && parsed.Is4() == own.Is4() && parsed != own
	})
	// A kubelet gets its serving certificate soon after it first runs on a disk.
	return moved || node.CreationTimestamp.Time.Before(booted) && !exists(kubeletServerFile)
}

// ownAddresses replaces the addresses of a machine's predecessor. The cloud-controller-manager would take up to five
// minutes, in which the API server could not reach the kubelet; it still adds the external address.
func ownAddresses(inherited []corev1.NodeAddress, own []netip.Addr) (addresses []corev1.NodeAddress) {
	names := slices.DeleteFunc(inherited, func(address corev1.NodeAddress) bool {
		return address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeExternalIP
	})
	for _, address := range own {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
	}
	return append(addresses, names...)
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
