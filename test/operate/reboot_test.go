//go:build extended

package operate

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/test/harness"
	"github.com/kube-up/kube-up/test/operate/scenario"
)

const slowAddon = `
kind: Deployment
apiVersion: apps/v1
metadata: {name: slow, namespace: default}
spec:
  selector: {matchLabels: {app: slow}}
  template:
    metadata: {labels: {app: slow}}
    spec:
      containers:
        - name: slow
          image: ` + harness.Image + `
          readinessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 8, periodSeconds: 1}
`

// startWithSlowAddon checks that start does not take an addon's stored health for its present one.
// The boot also gives a trace to check.
func startWithSlowAddon(t *testing.T, c *harness.Cluster) {
	dir := filepath.Dir(c.Env.WriteFile(t, "slow/slow.yaml", slowAddon))
	c.Must(t, "up", "--addons="+dir)
	c.Must(t, "stop")
	trace := filepath.Join(t.TempDir(), "trace.json")
	c.Must(t, "start", "--trace="+trace)
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{LabelSelector: "app=slow"})
	if err != nil || len(pods.Items) != 1 {
		t.Fatalf("the addon's pods are %v: %v", pods, err)
	}
	if status := pods.Items[0].Status.ContainerStatuses[0]; !status.Ready || status.RestartCount == 0 {
		t.Errorf("start returned while the addon's container was %+v", status)
	}
	checkTrace(t, c, trace)
	c.Must(t, "up", "--addons=")
}

// swapPodRanges gives each Node the other's range for one boot. A restore then undoes that behind the machines' backs.
func swapPodRanges(t *testing.T, c *harness.Cluster) {
	nodes, api := slices.Collect(maps.Values(scenario.Nodes(t, c))), c.Client.CoreV1().Nodes()
	if len(nodes) != 2 {
		t.Fatalf("the cluster has %d Nodes", len(nodes))
	}
	backup := filepath.Join(t.TempDir(), "backup")
	c.Must(t, "backup", backup)
	if err := api.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		t.Fatal(err)
	}
	for i, node := range nodes {
		node.ObjectMeta = metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, Annotations: node.Annotations}
		node.Spec.PodCIDR, node.Spec.PodCIDRs = nodes[1-i].Spec.PodCIDR, nodes[1-i].Spec.PodCIDRs
		if _, err := api.Create(t.Context(), &node, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	expectRange := func(machine, cidr string) {
		c.Run(t, "exec", machine, "--", "cat", "/etc/cni/net.d/10-containerd-net.conflist").Expect(t, 0, cidr)
	}
	c.Must(t, "stop")
	c.Must(t, "start")
	for i, node := range nodes {
		expectRange(node.Name, nodes[1-i].Spec.PodCIDR)
	}
	c.Must(t, "restore", backup)
	for _, node := range nodes {
		expectRange(node.Name, node.Spec.PodCIDR)
	}
	c.Probe(t, c.Namespace(t))
}

// checkTrace wants the steps of the driver and of every machine.
func checkTrace(t *testing.T, c *harness.Cluster, path string) {
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Pid      int
			Args     struct{ Name string }
		}
	}
	data, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(data, &trace)); err != nil {
		t.Fatal(err)
	}
	rows, steps := map[string]int{}, map[int][]string{}
	for _, event := range trace.TraceEvents {
		if event.Name == "process_name" {
			rows[event.Args.Name] = event.Pid
		} else if event.Ph == "X" {
			steps[event.Pid] = append(steps[event.Pid], event.Name)
		}
	}
	wanted := map[string]string{"driver": "Start the machines"}
	for name := range scenario.Nodes(t, c) {
		wanted[name] = "start kubelet"
	}
	for row, step := range wanted {
		if pid, found := rows[row]; !found || !slices.Contains(steps[pid], step) {
			t.Errorf("the trace lacks the step %q of %s", step, row)
		}
	}
}
