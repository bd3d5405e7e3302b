package ccm

import (
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	cloudprovider "k8s.io/cloud-provider"
	routecontroller "k8s.io/cloud-provider/controllers/route"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/local/cloudapi"
)

func TestInstances(t *testing.T) {
	w := newWorld(t)
	w.addInstance("a")
	w.addInstance("stopped", func(i *cloudapi.Instance) { i.State = cloud.Stopped })
	w.addInstance("paused", func(i *cloudapi.Instance) { i.State = cloud.Paused })
	ctx, machines := t.Context(), instances{w.cloud}
	want := &cloudprovider.InstanceMetadata{
		ProviderID: "local://r-a/a", InstanceType: "small", Zone: "r-a", Region: "r",
		NodeAddresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.40.0.2"}, {Type: v1.NodeHostName, Address: "a"}},
	}
	if got := must(machines.InstanceMetadata(ctx, newNode("a"))); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for _, test := range []struct {
		name, providerID string
		exists, shutDown bool
	}{
		{"a", "", true, false},
		{"stopped", "local://r-a/stopped", true, true},
		{"paused", "", true, false},
		{"gone", "local://r-a/gone", false, false},
		{"simulated", "kwok://simulated", true, false},
	} {
		node := newNode(test.name)
		node.Spec.ProviderID = test.providerID
		if exists, shutDown := must(machines.InstanceExists(ctx, node)), must(machines.InstanceShutdown(ctx, node)); exists != test.exists || shutDown != test.shutDown {
			t.Errorf("%s: exists %t, shut down %t", test.name, exists, shutDown)
		}
	}
	if _, err := (instances{cloudapi.NewClient(w.server.URL + "/wrong")}).InstanceExists(ctx, newNode("a")); err == nil {
		t.Error("a wrong URL gave an answer")
	}
	w.server.Close()
	if _, err := machines.InstanceExists(ctx, newNode("a")); err == nil {
		t.Error("an unreachable cloud gave an answer")
	}
}

func TestRoutesFollowNodes(t *testing.T) {
	w := newWorld(t, newNode("a", "10.64.0.0/24"))
	p := newProvider(w.cloud)
	p.Initialize(nil, t.Context().Done())
	p.SetInformers(w.caches)
	w.startCaches()
	_, pods, _ := net.ParseCIDR("10.64.0.0/14")
	go must(routecontroller.New(p.routes, w.client, w.caches.Core().V1().Nodes(), "", []*net.IPNet{pods})).
		Run(t.Context(), time.Millisecond, controllermetrics.NewControllerManagerMetrics("test"))
	awaitRoutes := func(want ...string) {
		t.Helper()
		w.await("routes to "+strings.Join(want, ", "), func() bool {
			return slices.EqualFunc(must(w.cloud.Routes(t.Context())), want, func(r cloudapi.Route, name string) bool {
				return r.Instance == name && networkAvailable(w.node(name)) && r.Destination.String() == w.node(name).Spec.PodCIDRs[0]
			})
		})
	}
	awaitRoutes("a")
	w.failWrites(2)
	w.addNode(newNode("b"))
	must(w.client.CoreV1().Nodes().Update(t.Context(), newNode("b", "10.64.1.0/24"), metav1.UpdateOptions{}))
	awaitRoutes("a", "b")
	w.deleteNode("a")
	awaitRoutes("b")
}

func TestRoutePassesPauseWhenIdle(t *testing.T) {
	r, store := newRoutes(nil), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
	r.nodes = corelisters.NewNodeLister(store)
	got := []time.Duration{r.pause()}
	r.failed.Store(true)
	got = append(got, r.pause(), r.pause())
	_ = store.Add(newNode("unrouted", "10.64.0.0/24"))
	got = append(got, r.pause(), r.pause())
	if want := []time.Duration{routeResync, firstRouteRetry, routeResync, firstRouteRetry, 2 * firstRouteRetry}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReusedRangeKeepsItsRoute(t *testing.T) {
	ctx, r := t.Context(), newRoutes(newWorld(t).cloud)
	_ = r.CreateRoute(ctx, "", "", &cloudprovider.Route{TargetNode: "old", DestinationCIDR: "10.64.0.0/24"})
	name := must(r.cloud.Routes(ctx))[0].Name
	_ = r.CreateRoute(ctx, "", "", &cloudprovider.Route{TargetNode: "new", DestinationCIDR: "10.64.0.0/24"})
	_ = r.DeleteRoute(ctx, "", &cloudprovider.Route{Name: name, TargetNode: "old"})
	if got := must(r.cloud.Routes(ctx)); len(got) != 1 || got[0].Instance != "new" {
		t.Errorf("got %v", got)
	}
}

func TestBalancers(t *testing.T) {
	w := newWorld(t)
	w.addInstance("master")
	ctx, b := t.Context(), &balancers{cloud: w.cloud}
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "s", UID: "1"}, Spec: v1.ServiceSpec{Ports: []v1.ServicePort{
		{Protocol: v1.ProtocolTCP, Port: 53, NodePort: 30053}, {Protocol: v1.ProtocolUDP, Port: 53},
	}}}
	want := cloudapi.Balancer{
		Name: "a1", Service: "n/s", Address: netip.MustParseAddr("10.41.0.1"), Instances: []string{"master"}, HealthPort: 10256,
		Ports: []cloudapi.BalancerPort{{Protocol: "TCP", Port: 53, NodePort: 30053}, {Protocol: "UDP", Port: 53}},
	}
	expect := func() {
		t.Helper()
		if got := must(w.cloud.Balancer(ctx, "a1")); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if ingress := must(b.EnsureLoadBalancer(ctx, "", service, nil)).Ingress[0]; ingress.IP != "10.41.0.1" || *ingress.IPMode != v1.LoadBalancerIPModeVIP {
		t.Errorf("got %+v", ingress)
	}
	expect()

	service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort, service.Spec.LoadBalancerIP = "Local", 31000, "10.41.0.9"
	must(b.EnsureLoadBalancer(ctx, "", service, nil))
	w.addInstance("worker")
	nodes := []*v1.Node{newNode("worker"), newNode("simulated")}
	w.check(b.UpdateLoadBalancer(ctx, "", service, nodes))
	want.HealthPort, want.Address, want.Instances = 31000, netip.MustParseAddr("10.41.0.9"), []string{"worker"}
	expect()

	service.Spec.Ports[0].Protocol = v1.ProtocolSCTP
	if _, err := b.EnsureLoadBalancer(ctx, "", service, nodes); err == nil || !strings.Contains(err.Error(), "SCTP") {
		t.Errorf("SCTP: got %v", err)
	}
	w.check(b.EnsureLoadBalancerDeleted(ctx, "", service))
	_ = b.UpdateLoadBalancer(ctx, "", service, nodes)
	if _, exists, err := b.GetLoadBalancer(ctx, "", service); exists || err != nil {
		t.Errorf("after deletion: exists %t, %v", exists, err)
	}
}
