//go:build linux

package agent

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestOnlyANodeOfAnotherAliasIsDropped(t *testing.T) {
	const alias, other = "10.64.2.0/24", "10.64.1.0/24"
	for _, test := range []struct {
		name, node, podRange, managerArg, program string
		dropped                                   bool
	}{
		{name: "a predecessor's", node: "worker", podRange: other, dropped: true},
		{name: "the same range", node: "worker", podRange: alias},
		{name: "no range yet", node: "worker"},
		{name: "another machine's", node: "neighbour", podRange: other},
		{name: "the default, spelled out", node: "worker", podRange: other, managerArg: "--cidr-allocator-type=CloudAllocator", dropped: true},
		{name: "another allocator", node: "worker", podRange: other, managerArg: "--cidr-allocator-type=RangeAllocator"},
		{name: "a manager with no allocator", node: "worker", podRange: other, program: "cloud-controller-manager"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := controlPlane{client: fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: test.node}, Spec: corev1.NodeSpec{PodCIDR: test.podRange}})}
			c.config.Spec.Provider, c.config.Spec.Network.IPAliases = config.ProviderGCE, true
			c.config.Spec.CloudControllerManager.Args = []string{test.managerArg}
			c.config.Programs = []nodeconfig.Program{{Name: test.program, SHA256: "digest"}}
			dropped, err := c.dropNodeOfOtherRange(t.Context(), "worker", netip.MustParsePrefix(alias))
			expect(t, "dropping", err, "")
			if _, gone := c.client.CoreV1().Nodes().Get(t.Context(), test.node, metav1.GetOptions{}); dropped != test.dropped || (gone != nil) != test.dropped {
				t.Errorf("dropped is %t, and asking for the Node gives %v", dropped, gone)
			}
		})
	}
}
