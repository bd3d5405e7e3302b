//go:build linux

package agent

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

func TestAPIServesOnlyItsDriver(t *testing.T) {
	roots, foreign := must(pki.NewRoots(time.Now())), must(pki.NewRoots(time.Now()))
	config := nodeconfig.NodeConfig{ClusterID: "ours", Pool: "minion", Generation: 2, AgentCA: roots.Authorities[pki.Agent].Cert}
	a := &agent{store: &store{path: filepath.Join(t.TempDir(), "agent.json"), data: stored{Config: config}}, containerd: &daemon{}, kubelet: &daemon{}}
	server := httptest.NewUnstartedServer(a.routes())
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	pin := agentapi.KeyHash(server.Certificate())
	client := func(roots *pki.Roots, authority pki.Authority, group, pin string) *agentapi.Client {
		pair := must(roots.Issue(pki.Identity{Authority: authority, CommonName: "test", Groups: []string{group}, Client: true}, time.Now(), time.Hour))
		return agentapi.NewPinned(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) }, must(pair.TLS()), pin)
	}
	driver := client(roots, pki.Agent, agentapi.DriverGroup, pin)
	for name, test := range map[string]struct {
		client *agentapi.Client
		want   string
	}{
		"the driver":               {driver, ""},
		"a worker":                 {client(roots, pki.Agent, agentapi.WorkerGroup, pin), "does not accept"},
		"a Kubernetes certificate": {client(roots, pki.Cluster, agentapi.DriverGroup, pin), "does not accept"},
		"another cluster's driver": {client(foreign, pki.Agent, agentapi.DriverGroup, pin), "does not accept"},
		"another agent's pin":      {client(roots, pki.Agent, agentapi.DriverGroup, "other"), "not the one that its machine published"},
	} {
		_, err := test.client.Status(t.Context(), false)
		expect(t, name, err, test.want)
	}

	var output strings.Builder
	status, err := driver.Exec(t.Context(), agentapi.Exec{Command: []string{"sh", "-c", "cat; exit 5"}}, stream.IO{Stdin: strings.NewReader("in"), Stdout: &output})
	if status != 5 || err != nil || output.String() != "in" {
		t.Errorf("exec gave %d, %q and %v", status, &output, err)
	}

	for _, test := range []struct {
		cluster    string
		generation int64
		want       string
	}{{"theirs", 3, "another cluster"}, {"ours", 1, "newer config"}, {"ours", 3, ""}} {
		config.ClusterID, config.Generation = test.cluster, test.generation
		expect(t, "apply", driver.Apply(t.Context(), agentapi.Apply{Config: config}), test.want)
	}
	if got := a.store.get().Config.Generation; got != 3 {
		t.Errorf("the stored generation is %d", got)
	}
}
