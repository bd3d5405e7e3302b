//go:build extended && linux

package apps

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

const autoscaled = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: busy}
spec:
  selector: {matchLabels: {app: busy}}
  template:
    metadata: {labels: {app: busy}}
    spec:
      containers:
        - {name: main, image: ` + harness.Image + `, args: [use-cpu, 1h], resources: {requests: {cpu: 10m}, limits: {cpu: 50m}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: busy}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: busy}
  maxReplicas: 2
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
`

func testMetrics(t *testing.T, c *harness.Cluster) {
	s := newSpace(t, c)
	c.Apply(t, s.name, autoscaled)
	harness.Eventually(t, "the autoscaler to add a replica", func() error {
		deployment, err := c.Client.AppsV1().Deployments(s.name).Get(t.Context(), "busy", metav1.GetOptions{})
		if err == nil && deployment.Status.ReadyReplicas != 2 {
			err = fmt.Errorf("its status is %s", deployment.Status.String())
		}
		return err
	})
	untilResult(t, 0, "busy-", func() harness.Result { return s.kubectl("top", "pods") })
	// Each node has its figures after two scrapes of its own.
	for _, node := range []string{"apps-master", worker, smallWorker} {
		harness.Eventually(t, "the metrics of "+node, func() error {
			if top := s.kubectl("top", "node", node); top.Status != 0 || strings.Contains(top.Stdout, "unknown") {
				return fmt.Errorf("%s", top)
			}
			return nil
		})
	}
	s.kubectl("delete", "deployment", "busy").Expect(t, 0)
}

func testLimitRangeAndQuota(t *testing.T, c *harness.Cluster) {
	admitted, err := c.Client.CoreV1().Pods("default").Create(t.Context(), pod{name: "plain"}.object(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)
	if cpu := admitted.Spec.Containers[0].Resources.Requests.Cpu().String(); cpu != "100m" {
		t.Errorf("a pod with no requests was given %s of CPU, want 100m", cpu)
	}
	harness.Eventually(t, "the quota to count the critical pods", func() error {
		quota, err := c.Client.CoreV1().ResourceQuotas("kube-system").Get(t.Context(), "gcp-critical-pods", metav1.GetOptions{})
		if err == nil && quota.Status.Used.Pods().IsZero() {
			err = fmt.Errorf("its status is %s", quota.Status.String())
		}
		return err
	})
}

const (
	policed  = "policed"
	policies = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: friends-only}
spec:
  podSelector: {matchLabels: {app: server}}
  ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: no-egress}
spec:
  podSelector: {matchLabels: {app: server}}
  policyTypes: [Egress]
`
)

func (s space) urlOf(name string) string {
	return "http://" + s.c.AwaitPod(s.t, s.name, name, corev1.PodRunning).Status.PodIP + ":8080"
}

// testNetworkPolicies leaves its pods and policies for testNetworkPoliciesOff.
func testNetworkPolicies(t *testing.T, c *harness.Cluster) {
	s := space{t, c, policed}
	s.kubectl("create", "namespace", s.name).Expect(t, 0)
	untilResult(t, 0, "", func() harness.Result { return s.kubectl("get", "serviceaccount", "default") })
	s.start(pod{name: "server", node: worker}, pod{name: "neighbour", node: worker}, pod{name: "friend", node: smallWorker}, pod{name: "stranger", node: smallWorker})
	server, friend := s.urlOf("server"), s.urlOf("friend")
	s.execUntil(0, "served by server", "stranger", "get-once", server)
	s.execUntil(0, "served by friend", "server", "get-once", friend)

	c.Apply(t, s.name, policies)
	s.execUntil(1, "Timeout", "stranger", "get-once", server)
	s.execUntil(1, "Timeout", "neighbour", "get-once", server)
	s.execUntil(1, "Timeout", "server", "get-once", friend)
	s.execUntil(0, "served by server", "friend", "get-once", server)
	s.execUntil(0, "served by friend", "neighbour", "get-once", friend)
}

func testNetworkPoliciesOff(t *testing.T, c *harness.Cluster, up harness.Result) {
	const warning = "kube-up addons enable kube-network-policies"
	wantContains(t, up.Stderr, warning)
	wantContains(t, c.Must(t, "status").Stderr, warning)
	s := space{t, c, policed}
	s.execUntil(0, "served by server", "stranger", "get-once", s.urlOf("server"))
}

func testNotRunAddons(t *testing.T, c *harness.Cluster) {
	for _, addon := range addons.Catalogue() {
		if addon.Run {
			continue
		}
		args := []string{"addons", "render", addon.Name}
		if addon.Name == config.AddonPDCSI {
			args = append(args, "--provider=gce", "--set=PROJECT=some-project")
		}
		manifests := c.Env.Must(t, args...).Stdout
		wantContains(t, manifests, "registry.k8s.io/")
		file := c.Env.WriteFile(t, addon.Name+".yaml", manifests)
		c.Kubectl(t, "apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", file).
			Expect(t, 0, "(server dry run)")
	}
}
