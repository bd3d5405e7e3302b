//go:build e2e && linux

package local

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

const master, worker1, worker2 = "t-master", "t-minion-1", "t-minion-2"

type testCluster struct {
	*Provider
	t       *testing.T
	plan    cloud.Plan
	keys    []byte
	network cloud.Network
}

func newTestCluster(t *testing.T) *testCluster {
	spec := config.Default()
	spec.Name, spec.Masters.Count, spec.Nodes.Count = "t", 1, 2
	spec.Masters.Zone, spec.Nodes.Zone = "local-a", "local-b"
	r, err := parseRanges(spec.Network)
	must(t, err)
	pair, err := pki.SelfSigned(pki.Identity{Server: true, Addresses: []netip.Addr{r.endpoint(), onLoopback(0).Addr()}}, time.Now())
	must(t, err)
	self := cloud.Program{Program: nodeconfig.Program{Name: nodeconfig.Self}}
	self.Path, err = os.Executable()
	must(t, err)
	self.SHA256 = digestOf(t, self.Path)
	c := testCluster{t: t, keys: []byte(pair.Cert + pair.Key), plan: cloud.Plan{ID: "id", Spec: spec, CA: []byte(pair.Cert), Programs: []cloud.Program{self}}}
	return c.inNewFolder()
}

// inNewFolder returns a cluster with the same plan, in a folder whose path is too long for a socket's address.
func (c testCluster) inNewFolder() *testCluster {
	c.Provider = New(Options{Dir: filepath.Join(c.t.TempDir(), strings.Repeat("long,", 22), "local"), Isolated: new(true)})
	c.t.Cleanup(func() {
		if c.t.Failed() {
			log, _ := os.ReadFile(c.dir.supervisorLog())
			console, _ := c.dir.machine(master).Console()
			c.t.Logf("supervisor:\n%s\nmaster:\n%s", log, console)
		}
		_, err := c.Destroy(context.Background())
		must(c.t, err)
	})
	return &c
}

func (c *testCluster) metadata() map[string][]byte {
	return map[string][]byte{config.MasterPool: c.keys, config.DefaultPool: c.keys}
}

func (c *testCluster) up() {
	c.t.Helper()
	ctx, start := c.t.Context(), time.Now()
	must(c.t, c.Check(ctx, c.plan))
	checked := time.Since(start)
	var err error
	c.network, err = c.Prepare(ctx, c.plan)
	must(c.t, err)
	prepared := time.Since(start)
	must(c.t, c.Ensure(ctx, c.plan, c.metadata()))
	c.t.Logf("checked after %v, prepared after %v, booted after %v", checked, prepared, time.Since(start))
	for _, m := range c.machines() {
		c.awaitAgent(m.Name)
	}
}

func (c *testCluster) awaitAgent(name string) {
	c.t.Helper()
	c.eventually("key of "+name, func() (string, error) { return c.AgentKey(c.t.Context(), c.machine(name)) })
}

func (c *testCluster) machines() []cloud.Machine {
	machines, err := c.Machines(c.t.Context())
	must(c.t, err)
	return machines
}

func (c *testCluster) machine(name string) cloud.Machine {
	c.t.Helper()
	for _, m := range c.machines() {
		if m.Name == name {
			return m
		}
	}
	c.t.Fatalf("no machine %s", name)
	return cloud.Machine{}
}

func (c *testCluster) try(name, script string) (string, error) {
	m := c.machine(name)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.DialAgent(ctx, m) }
	return call(&http.Client{Transport: &http.Transport{DialContext: dial}}, "POST", "http://agent/", script)
}

func (c *testCluster) run(name, script string) string {
	c.t.Helper()
	output, err := c.try(name, script)
	if err != nil {
		c.t.Fatalf("%s on %s: %v", script, name, err)
	}
	return output
}

func (c *testCluster) expect(name, script, want string) {
	c.t.Helper()
	if got := c.run(name, script); got != want {
		c.t.Errorf("%s on %s printed %q, want %q", script, name, got, want)
	}
}

func (c *testCluster) refuse(name, script, reason string) {
	c.t.Helper()
	if _, err := c.try(name, script); err == nil || !strings.Contains(err.Error(), reason) {
		c.t.Errorf("%s on %s: got %v, want an error with %q", script, name, err, reason)
	}
}

// eventually waits until get has answered want several times in a row.
func (c *testCluster) eventually(want string, get func() (string, error)) {
	c.t.Helper()
	for streak, deadline := 0, time.Now().Add(time.Minute); streak < 4; {
		got, err := get()
		if streak++; got == want && err == nil {
			continue
		}
		if streak = 0; time.Now().After(deadline) {
			c.t.Fatalf("got %q, %v; want %q", got, err, want)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// apiServer returns the name of the master that answers on the host's port.
func (c *testCluster) apiServer() (string, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.plan.CA)
	return call(&http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}, "GET", c.network.Server, "")
}

// endpoint returns the name of the master that a worker reaches at the internal endpoint.
func (c *testCluster) endpoint() (string, error) {
	return c.try(worker1, "call GET http://"+netip.AddrPortFrom(c.network.Cloud.InternalEndpoint, testNodePort).String())
}

func (c *testCluster) killSupervisor() {
	var supervisor machine.Holder
	must(c.t, files.ReadJSON(c.dir.supervisorFile(), &supervisor))
	must(c.t, supervisor.Signal(unix.SIGKILL))
	must(c.t, supervisor.Wait(c.t.Context()))
}

func (c *testCluster) fault(name string, kind cloud.Fault, want cloud.State) {
	c.t.Helper()
	must(c.t, c.Fault(c.t.Context(), name, kind))
	if got := c.machine(name).State; got != want {
		c.t.Fatalf("after %s, %s is %s", kind, name, got)
	}
}
