package scenario

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/pkg/cluster"
	"github.com/kube-up/kube-up/test/harness"
)

// Restart shows that start brings the cluster back, as it was, from whatever halt does to its machines.
func Restart(t testing.TB, c *harness.Cluster, halt func()) {
	before, nodes, kubeconfig := c.Status(t), Nodes(t, c), readKubeconfig(t, c)
	halt()
	if status := c.Status(t); status.Usable || status.State != "stopped" {
		t.Fatalf("a halted cluster has the status %+v", status)
	}
	run(t, c, "start")
	// No waiting: a Node's stored status must not pass for the present one.
	for name, node := range Nodes(t, c) {
		if node.UID != nodes[name].UID || node.Status.NodeInfo.BootID == nodes[name].Status.NodeInfo.BootID {
			t.Errorf("Node %s is another object, or has not reported since its boot", name)
		}
		c.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+name+"/proxy/healthz").Expect(t, 0, "ok")
	}
	after := c.Status(t)
	sameAddress := func(a, b cluster.Machine) bool { return a.Name == b.Name && a.Address == b.Address }
	if !after.Usable || after.Server != before.Server || !slices.EqualFunc(after.Machines, before.Machines, sameAddress) || !slices.Equal(after.Ports, before.Ports) {
		t.Errorf("the status was %+v, and is %+v", before, after)
	}
	if !bytes.Equal(readKubeconfig(t, c), kubeconfig) {
		t.Error("the kubeconfig changed")
	}
}

func readKubeconfig(t testing.TB, c *harness.Cluster) []byte {
	t.Helper()
	data, err := os.ReadFile(c.Env.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// useKubeconfig calls the API with the user's own kubeconfig file.
func useKubeconfig(t testing.TB, c *harness.Cluster) {
	t.Helper()
	c.Kubectl(t, "--kubeconfig="+c.Env.Kubeconfig, "--context=kube-up-"+c.Name, "get", "configmap", keeper).Expect(t, 0)
}

// expiries returns what certs prints, by "MACHINE NAME".
func expiries(t testing.TB, c *harness.Cluster) map[string]time.Time {
	t.Helper()
	var list []cluster.Certificate
	if err := json.Unmarshal([]byte(c.Must(t, "certs", "-o=json").Stdout), &list); err != nil {
		t.Fatal(err)
	}
	found := map[string]time.Time{}
	for _, cert := range list {
		found[strings.TrimSpace(cert.Machine+" "+cert.Name)] = cert.Expires
	}
	return found
}

func isAuthority(name string) bool { return strings.HasSuffix(name, "-ca") }

// awaitRenewed waits until every certificate but the authorities is another, valid one. Its expiry need not be
// later, since the controller manager backdates what it signs.
func awaitRenewed(t testing.TB, c *harness.Cluster, before map[string]time.Time) {
	t.Helper()
	for _, name := range []string{"admin", Masters(t, c)[0] + " kube-apiserver", Workers(t, c)[0] + " kubelet-client"} {
		if before[name].IsZero() {
			t.Fatalf("certs does not list %s: %v", name, before)
		}
	}
	harness.Eventually(t, "new certificates", func() error {
		after := expiries(t, c)
		for name, old := range before {
			if after[name].Equal(old) != isAuthority(name) || after[name].Before(time.Now()) {
				return fmt.Errorf("%s expired at %s, and now at %s", name, old, after[name])
			}
		}
		return nil
	})
}

// Renew shows that certs renew replaces the certificates, and returns the cluster with its new credentials.
func Renew(t testing.TB, c *harness.Cluster) *harness.Cluster {
	before := expiries(t, c)
	c.Run(t, "certs").Expect(t, 0, "EXPIRES", "admin", "kubelet-server")
	run(t, c, "certs", "renew")
	awaitRenewed(t, c, before)
	useKubeconfig(t, c)
	return c.Env.Connect(t, c.Name)
}

// StartAfterExpiry keeps a cluster with a short certificates.lifetime stopped until nothing of it is valid, starts
// it, and returns it with its new credentials.
func StartAfterExpiry(t testing.TB, c *harness.Cluster) *harness.Cluster {
	before, lifetime := expiries(t, c), time.Duration(0)
	for name, expiry := range before {
		if !isAuthority(name) {
			lifetime = max(lifetime, time.Until(expiry))
		}
	}
	run(t, c, "stop")
	time.Sleep(lifetime + time.Second)
	c.Run(t, "certs").Expect(t, 0, "expired")
	run(t, c, "start")
	awaitRenewed(t, c, before)
	useKubeconfig(t, c)
	return c.Env.Connect(t, c.Name)
}
