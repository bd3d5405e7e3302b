package fake

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kube-up/kube-up/internal/addonmanager"
)

// ToAPI implements cloud.Carrier. It serves the requests that the driver makes, and fails any other.
func (p *provider) ToAPI() http.RoundTripper { return transport{p, "api", (*Cluster).answerAsAPI} }

func (c *Cluster) answerAsAPI(request *http.Request, body []byte) (any, error) {
	if !c.APIUp() {
		return nil, errRefused
	}
	path := request.URL.Path
	if rest, ok := strings.CutPrefix(path, "/api/v1/nodes/"); ok {
		return c.answerForNode(request.Method, rest, body)
	}
	if rest, ok := strings.CutPrefix(path, "/api/v1/namespaces/default/pods/"); ok && request.Method == http.MethodPost {
		return c.evict(strings.TrimSuffix(rest, "/eviction"))
	}
	switch request.Method + " " + path {
	case "GET /readyz":
		return []byte("ok"), nil
	case "GET /api/v1/nodes":
		var list corev1.NodeList
		for _, name := range slices.Sorted(maps.Keys(c.Objects.Nodes)) {
			list.Items = append(list.Items, c.reported(name))
		}
		return list, nil
	case "GET /api/v1/pods":
		return c.pods(request.FormValue("fieldSelector")), nil
	case "GET /api/v1/persistentvolumes":
		return c.volumes(), nil
	case "GET /apis/coordination.k8s.io/v1/namespaces/kube-system/leases":
		return leases(), nil
	case "GET /api/v1/namespaces/kube-system/configmaps/" + addonmanager.StatusName:
		return corev1.ConfigMap{Data: map[string]string{addonmanager.StatusKey: "{}"}}, nil
	case "GET /api/v1/namespaces/default/serviceaccounts/default", "GET /api/v1/namespaces/default/configmaps/kube-root-ca.crt",
		"GET /apis/networking.k8s.io/v1/networkpolicies", "DELETE /api/v1/namespaces/kube-system/pods":
		return struct{}{}, nil
	}
	c.world.offend("the fake API has no %s %s", request.Method, path)
	return nil, errRefused
}

// reported returns a Node with what its kubelet last said.
func (c *Cluster) reported(name string) corev1.Node {
	node, ready := *c.Objects.Nodes[name], corev1.ConditionUnknown
	if m := c.Machine(name); m != nil && c.serves(m) {
		ready = corev1.ConditionTrue
	}
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: ready, LastHeartbeatTime: metav1.Now()},
		{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse},
	}
	return node
}

func (c *Cluster) answerForNode(method, path string, body []byte) (any, error) {
	name, subresource, _ := strings.Cut(path, "/")
	node := c.Objects.Nodes[name]
	if node == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
	}
	var err error
	switch {
	case subresource != "" && !c.serves(c.Machine(name)):
		return nil, apierrors.NewServiceUnavailable("no route to " + name)
	case method == http.MethodDelete:
		delete(c.Objects.Nodes, name)
		return node, nil
	case method == http.MethodPut:
		c.Objects.Nodes[name] = &corev1.Node{}
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, c.Objects.Nodes[name])
		c.Objects.Nodes[name].Status = corev1.NodeStatus{}
	case method == http.MethodPatch:
		// For the fields that the driver patches, decoding onto the Node is a merge, in which null gives "".
		err = json.Unmarshal(body, node)
		maps.DeleteFunc(node.Annotations, func(_, value string) bool { return value == "" })
	}
	return c.reported(name), err
}

func (c *Cluster) pods(selector string) (list corev1.PodList) {
	only, selects := strings.CutPrefix(selector, "spec.nodeName=")
	for name, machine := range c.Objects.Pods {
		if !selects || machine == only {
			list.Items = append(list.Items, corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{
					Name: name, Namespace: metav1.NamespaceDefault, CreationTimestamp: metav1.Now(),
					OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: name, Controller: new(true)}},
				},
				Spec: corev1.PodSpec{NodeName: machine, Containers: []corev1.Container{{}}},
			})
		}
	}
	return list
}

// evict moves a pod to the first machine that takes pods, as its controller and the scheduler would.
func (c *Cluster) evict(pod string) (any, error) {
	if slices.Contains(c.Objects.Guarded, pod) {
		return nil, apierrors.NewTooManyRequests(fmt.Sprintf("evicting %s would violate its disruption budget", pod), 0)
	}
	c.Objects.Pods[pod] = ""
	for _, m := range slices.Backward(c.Machines) {
		if node := c.Objects.Nodes[m.Name]; node != nil && !node.Spec.Unschedulable && len(node.Spec.Taints) == 0 {
			c.Objects.Pods[pod] = m.Name
		}
	}
	return struct{}{}, nil
}

func (c *Cluster) volumes() (list corev1.PersistentVolumeList) {
	for _, claim := range slices.Sorted(maps.Keys(c.Objects.Claims)) {
		onMachine := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Values: []string{c.Objects.Claims[claim]}}}}
		list.Items = append(list.Items, corev1.PersistentVolume{
			Spec: corev1.PersistentVolumeSpec{
				PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}},
				ClaimRef:               &corev1.ObjectReference{Namespace: metav1.NamespaceDefault, Name: claim},
				NodeAffinity:           &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{onMachine}}},
			},
			Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
		})
	}
	return list
}

func leases() (list coordinationv1.LeaseList) {
	for _, name := range []string{"kube-controller-manager", "cloud-controller-manager", "kube-scheduler", addonmanager.LeaseName} {
		list.Items = append(list.Items, coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("a master"), RenewTime: new(metav1.NowMicro())},
		})
	}
	return list
}
