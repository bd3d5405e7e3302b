//go:build extended && linux

package apps

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/test/harness"
)

func selfSigned(t testing.TB, names ...string) pki.KeyPair {
	pair, err := pki.SelfSigned(pki.Identity{CommonName: names[0], DNSNames: names, Server: true}, time.Now())
	check(t, err)
	return pair
}

func testMesh(t *testing.T, c *harness.Cluster) {
	pair := selfSigned(t, "istiod.istio-system.svc")
	values := map[string]string{
		"IMAGE":       harness.Image,
		"CERTIFICATE": base64.StdEncoding.EncodeToString([]byte(pair.Cert)),
		"KEY":         base64.StdEncoding.EncodeToString([]byte(pair.Key)),
	}
	files, err := filepath.Glob("testdata/mesh/*")
	check(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		check(t, err)
		c.Env.WriteFile(t, "addons/istio/"+filepath.Base(file), os.Expand(string(text), func(name string) string { return values[name] }))
	}
	c.Must(t, "up")

	if status := addonStatus(t, c, "user/istio"); !status.Healthy {
		t.Errorf("the mesh is %+v", status)
	}
	c.Kubectl(t, "get", "gateways,peerauthentications", "--namespace=istio-system", "--as=system:serviceaccount:istio-system:istiod", "-o=name").
		Expect(t, 0, "gateway.networking.istio.io/ingress", "peerauthentication.security.istio.io/default")
	s := startInjected(t, c)
	s.execUntil(0, "served by app", "app", "udp-get", "127.0.0.1:8081")
}

// startInjected starts the pod app in a namespace that asks for a sidecar, and checks that it got one.
func startInjected(t *testing.T, c *harness.Cluster) space {
	s := newSpace(t, c)
	s.kubectl("label", "namespace", s.name, "istio-injection=enabled").Expect(t, 0)
	// The API server's admission learns of the label through a watch.
	untilResult(t, 0, "sidecar", func() harness.Result {
		return s.kubectl("run", "trial", "--image="+harness.Image, "--dry-run=server", "-o=jsonpath={.spec.containers[*].name}")
	})
	if containers := s.start(pod{name: "app"})[0].Status.ContainerStatuses; len(containers) != 2 {
		t.Fatalf("the pod runs %v, want its own container and a sidecar", containers)
	}
	return s
}

func testMeshIsPruned(t *testing.T, c *harness.Cluster) {
	removeAddonFile(t, c, "istio")
	c.Must(t, "up")
	harness.Eventually(t, "the mesh to go", func() error {
		left := c.Kubectl(t, "get", "--ignore-not-found", "-o=name",
			"namespace/istio-system", "crd/gateways.networking.istio.io", "clusterrole/istiod", "mutatingwebhookconfiguration/istio-sidecar-injector")
		if left.Status != 0 || left.Stdout != "" {
			time.Sleep(time.Second)
			return errors.New(left.String())
		}
		return nil
	})
}
