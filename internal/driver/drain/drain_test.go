package drain

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
)

// pod names read OWNER-N. The owner "solo" wants one replica, and the others two.
func pod(name, kind, node string, ready corev1.ConditionStatus) corev1.Pod {
	p := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "ns", UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: node},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
	if owner, _, _ := strings.Cut(name, "-"); kind != "" {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: owner, Controller: new(true)}}
	}
	return p
}

// evictOnce runs Evict against a server, because the fake client cannot post an eviction without retries.
func evictOnce(t *testing.T, pods []corev1.Pod, policy Policy) (evicted []string, remaining string) {
	var mu sync.Mutex
	list := func(keep func(corev1.Pod) bool) any {
		return corev1.PodList{Items: slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool { return !keep(p) })}
	}
	mux := http.NewServeMux()
	route := func(pattern string, answer func(http.ResponseWriter, *http.Request) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer(w, r))
		})
	}
	route("GET /api/v1/pods", func(_ http.ResponseWriter, r *http.Request) any {
		return list(func(p corev1.Pod) bool { return r.FormValue("fieldSelector") == "spec.nodeName="+p.Spec.NodeName })
	})
	route("GET /api/v1/namespaces/ns/pods", func(_ http.ResponseWriter, r *http.Request) any {
		return list(func(p corev1.Pod) bool { return strings.HasPrefix("app="+p.Name, r.FormValue("labelSelector")) })
	})
	route("GET /apis/apps/v1/namespaces/ns/{kind}/{name}", func(_ http.ResponseWriter, r *http.Request) any {
		spec := appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": r.PathValue("name")}}}
		if r.PathValue("name") == "solo" {
			*spec.Replicas = 1
		}
		return appsv1.ReplicaSet{Spec: spec}
	})
	route("POST /api/v1/namespaces/ns/pods/{name}/eviction", func(w http.ResponseWriter, r *http.Request) any {
		name := r.PathValue("name")
		if strings.HasPrefix(name, "guarded") {
			w.WriteHeader(http.StatusTooManyRequests)
			return metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusFailure, Message: "disruption budget"}
		}
		evicted = append(evicted, name)
		pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Name == name })].DeletionTimestamp = new(metav1.Now())
		return metav1.Status{Status: metav1.StatusSuccess}
	})
	server := httptest.NewServer(mux)
	reasons, err := Evict(t.Context(), kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), "here", policy)
	server.Close()
	if err != nil {
		t.Fatal(err)
	}
	return evicted, strings.Join(reasons, "\n")
}

func TestEvict(t *testing.T) {
	const ready, unready = corev1.ConditionTrue, corev1.ConditionFalse
	finished := pod("job-1", "Job", "here", unready)
	finished.Status.Phase = corev1.PodSucceeded
	leaving := finished
	leaving.DeletionTimestamp = new(metav1.Now())
	gentle := Policy{KeepLastReady: true}
	for name, c := range map[string]struct {
		pods      []corev1.Pod
		policy    Policy
		evicted   []string
		remaining string
	}{
		"pods of the machine stay": {[]corev1.Pod{pod("ds-1", "DaemonSet", "here", ready), pod("static", "Node", "here", ready), finished}, gentle, nil, ""},
		"an ended pod is awaited":  {[]corev1.Pod{leaving}, gentle, nil, "job-1: is terminating"},
		"unmanaged goes":           {[]corev1.Pod{pod("bare", "", "here", ready)}, gentle, []string{"bare"}, "ns/bare: is terminating"},
		"unmanaged is kept":        {[]corev1.Pod{pod("bare", "", "here", ready)}, Policy{KeepUnmanaged: true}, nil, ""},
		"a budget holds":           {[]corev1.Pod{pod("guarded", "", "here", ready)}, gentle, nil, "ns/guarded: disruption budget"},
		"a lone replica goes":      {[]corev1.Pod{pod("solo-1", "ReplicaSet", "here", ready)}, gentle, []string{"solo-1"}, "solo-1"},
		"another serves": {
			[]corev1.Pod{pod("web-1", "ReplicaSet", "here", ready), pod("web-2", "ReplicaSet", "there", ready)}, gentle, []string{"web-1"}, "web-1",
		},
		"the other is starting": {
			[]corev1.Pod{pod("db-1", "StatefulSet", "here", ready), pod("db-2", "StatefulSet", "there", unready)}, gentle, nil, "db-1: waits",
		},
		"both are here": {
			[]corev1.Pod{pod("web-1", "ReplicaSet", "here", ready), pod("web-2", "ReplicaSet", "here", ready)}, gentle, []string{"web-1"}, "web-2: waits",
		},
		"patience has ended": {[]corev1.Pod{pod("web-1", "ReplicaSet", "here", ready)}, Policy{}, []string{"web-1"}, "web-1"},
	} {
		evicted, remaining := evictOnce(t, c.pods, c.policy)
		if !slices.Equal(evicted, c.evicted) || !strings.Contains(remaining, c.remaining) || c.remaining == "" && remaining != "" {
			t.Errorf("%s: evicted %v with %q remaining, want %v and %q", name, evicted, remaining, c.evicted, c.remaining)
		}
	}
}

func getNode(t *testing.T, client kubernetes.Interface) *corev1.Node {
	node, err := client.CoreV1().Nodes().Get(t.Context(), "node", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return node
}

func TestUsersCordonIsLeft(t *testing.T) {
	for _, byUser := range []bool{false, true} {
		client := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}, Spec: corev1.NodeSpec{Unschedulable: byUser}})
		if err := Cordon(t.Context(), client, "node"); err != nil || !getNode(t, client).Spec.Unschedulable {
			t.Fatalf("not cordoned: %v", err)
		}
		if err := Uncordon(t.Context(), client, "node"); err != nil || getNode(t, client).Spec.Unschedulable != byUser {
			t.Errorf("cordoned by the user: %t; then got %v, %v", byUser, getNode(t, client), err)
		}
		if err := Cordon(t.Context(), client, "absent"); err != nil {
			t.Error(err)
		}
	}
}

func TestRemarkKeepsOthersMarks(t *testing.T) {
	client := fake.NewClientset(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{"old": "1", "users": "1"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{parseTaint("old=1:NoSchedule"), parseTaint("users:NoExecute")}},
	})
	before := Marks{Labels: []string{"old=1", "users=0"}, Taints: []string{"old=1:NoSchedule", "users=0:NoExecute"}}
	after := Marks{Labels: []string{"new=2"}, Taints: []string{"new=2:NoSchedule"}}
	want := []corev1.Taint{{Key: "users", Effect: corev1.TaintEffectNoExecute}, {Key: "new", Value: "2", Effect: corev1.TaintEffectNoSchedule}}
	for range 2 {
		err := Remark(t.Context(), client, "node", before, after)
		if node := getNode(t, client); err != nil || !maps.Equal(node.Labels, map[string]string{"users": "1", "new": "2"}) || !slices.Equal(node.Spec.Taints, want) {
			t.Fatalf("got %v, %v, %v", node.Labels, node.Spec.Taints, err)
		}
	}
}

func TestClaims(t *testing.T) {
	volume := func(name string, phase corev1.PersistentVolumePhase, policy corev1.PersistentVolumeReclaimPolicy) *corev1.PersistentVolume {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Values: []string{"node"}}}}
		return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PersistentVolumeStatus{Phase: phase}, Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{}}, PersistentVolumeReclaimPolicy: policy,
			ClaimRef:     &corev1.ObjectReference{Namespace: "ns", Name: name},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}},
		}}
	}
	remote := volume("remote", corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete)
	remote.Spec.Local = nil
	claims, err := Claims(t.Context(), fake.NewClientset(remote,
		volume("bound", corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete),
		volume("retained", corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain),
		volume("deleted", corev1.VolumeReleased, corev1.PersistentVolumeReclaimDelete)))
	if got := slices.Sorted(slices.Values(claims["node"])); err != nil || !slices.Equal(got, []string{"ns/bound", "ns/retained"}) {
		t.Errorf("got %v, %v", claims, err)
	}
}
