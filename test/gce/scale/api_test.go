//go:build extended && linux

package scale

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/api/compute/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kube-up/kube-up/internal/addonmanager"
	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/test/gcesim"
)

// objectSize is above that of a new cluster's Nodes and pods, most of which is the record of their fields' managers.
const objectSize = 8 << 10

// api answers as the API server of a healthy cluster, with a Node and two pods for each instance.
type api struct {
	machines func() []string
}

func startAPI(t *testing.T, project *gcesim.Simulator, agents *agents) {
	certificate := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		master := agents.master.Load()
		if master == nil {
			return nil, errors.New("the master has no keys")
		}
		address := netip.MustParseAddrPort(hello.Conn.LocalAddr().String()).Addr().Unmap()
		pair, err := master.Roots.Issue(pki.Identity{Authority: pki.Cluster, CommonName: "api", Server: true, Addresses: []netip.Addr{address}}, time.Now(), time.Hour)
		if err != nil {
			return nil, err
		}
		identity, err := pair.TLS()
		return &identity, err
	}
	machines := sync.OnceValue(func() (names []string) {
		for _, vm := range gcesim.List[compute.Instance](project) {
			names = append(names, vm.Name)
		}
		return names
	})
	serve(t, tls.NewListener(listen(t, fmt.Sprint(":", nodeconfig.APIServerPort)), &tls.Config{GetCertificate: certificate}), api{machines})
}

func (a api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var reply runtime.Object
	switch path := r.URL.Path; {
	case path == "/readyz", strings.HasSuffix(path, "/proxy/healthz"):
		return
	case path == "/api/v1/nodes":
		list := &corev1.NodeList{}
		list.Items, list.Continue = page(r, len(a.machines()), a.node)
		reply = list
	case path == "/api/v1/pods":
		list := &corev1.PodList{}
		list.Items, list.Continue = page(r, 2*len(a.machines()), a.pod)
		reply = list
	case strings.HasSuffix(path, "/leases"):
		reply = leases()
	case strings.HasSuffix(path, "/networkpolicies"):
		reply = &networkingv1.NetworkPolicyList{}
	case strings.Contains(path, "/configmaps/"):
		reply = &corev1.ConfigMap{Data: map[string]string{addonmanager.StatusKey: "{}"}}
	case strings.Contains(path, "/serviceaccounts/"):
		reply = &corev1.ServiceAccount{}
	default:
		http.NotFound(w, r)
		return
	}
	kinds, _, _ := scheme.Scheme.ObjectKinds(reply)
	reply.GetObjectKind().SetGroupVersionKind(kinds[0])
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_ = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(reply, w)
}

func page[Item any](r *http.Request, count int, item func(int) Item) (items []Item, next string) {
	first, _ := strconv.Atoi(r.FormValue("continue"))
	end := count
	if limit, _ := strconv.Atoi(r.FormValue("limit")); limit > 0 && first+limit < count {
		end, next = first+limit, strconv.Itoa(first+limit)
	}
	for i := first; i < end; i++ {
		items = append(items, item(i))
	}
	return items, next
}

func described(name string) metav1.ObjectMeta {
	fields := &metav1.FieldsV1{}
	_ = fields.UnmarshalJSON([]byte(`{"` + strings.Repeat("f", objectSize) + `":{}}`))
	return metav1.ObjectMeta{
		Name: name, CreationTimestamp: metav1.Now(), Labels: map[string]string{health.ControlPlaneRole: ""},
		ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: fields}},
	}
}

func (a api) node(i int) corev1.Node {
	return corev1.Node{
		ObjectMeta: described(a.machines()[i]),
		Spec:       corev1.NodeSpec{ProviderID: "gce://", PodCIDR: "10.64.0.0/24"},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
			{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse},
		}},
	}
}

func (a api) pod(i int) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: described(fmt.Sprint("pod-", i)),
		Spec:       corev1.PodSpec{NodeName: a.machines()[i/2], Containers: make([]corev1.Container, 2)},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func leases() *coordinationv1.LeaseList {
	list := &coordinationv1.LeaseList{}
	for _, name := range []string{"kube-controller-manager", "cloud-controller-manager", "kube-scheduler", addonmanager.LeaseName} {
		lease := coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("the master"), RenewTime: new(metav1.NowMicro())}}
		lease.Name = name
		list.Items = append(list.Items, lease)
	}
	return list
}
