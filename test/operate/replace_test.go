//go:build extended

package operate

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/cloud/local"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/test/harness"
	"github.com/kube-up/kube-up/test/operate/scenario"
)

func connectToAgent(t *testing.T, c *harness.Cluster, name string) *agentapi.Client {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := state.Dir(filepath.Join(c.Env.Home, "clusters", c.Name))
	stored, err := dir.Load()
	must(err)
	provider := local.New(local.Options{Dir: dir.Path("local")})
	machines, err := provider.Machines(t.Context())
	must(err)
	machine := machines[slices.IndexFunc(machines, func(m cloud.Machine) bool { return m.Name == name })]
	key, err := provider.AgentKey(t.Context(), machine)
	must(err)
	pair, err := stored.Roots.Issue(pki.Identity{Authority: pki.Agent, CommonName: "test", Groups: []string{agentapi.DriverGroup}, Client: true}, time.Now(), time.Hour)
	must(err)
	identity, err := pair.TLS()
	must(err)
	return agentapi.NewPinned(func(ctx context.Context) (net.Conn, error) { return provider.DialAgent(ctx, machine) }, identity, key)
}

// replaceTodaysAgent does what the driver of a later level will, with a second name for today's program.
func replaceTodaysAgent(t *testing.T, c *harness.Cluster, machine string) {
	agent, programs := connectToAgent(t, c, machine), filepath.Join(c.Env.Home, "clusters", c.Name, "local", "programs")
	defer agent.Close()
	before, err := agent.Status(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	released := nodeconfig.Program{Name: nodeconfig.Self, SHA256: digestOf(t, c.Env.Released(t).Binary)}
	if err := agent.Replace(t.Context(), before.Level, released); err == nil || !strings.Contains(err.Error(), "the new agent") {
		t.Errorf("asked to make way for the release, the agent answered %v", err)
	}

	next := nodeconfig.Program{Name: nodeconfig.Self, SHA256: "next"}
	c.Env.RunProgram(t, nil, "ln", filepath.Join(programs, agentOf(t, c, machine)), filepath.Join(programs, next.SHA256)).Expect(t, 0)
	// The agent may end before it has answered.
	asked := agent.Replace(t.Context(), before.Level, next)
	harness.Eventually(t, "the next agent", func() error {
		if result := c.Run(t, "exec", machine, "--", "readlink", "/proc/1/exe"); !strings.HasSuffix(result.Stdout, "/next\n") {
			return errors.Join(errors.New(result.String()), asked)
		}
		return nil
	})
	scenario.AwaitUsable(t, c)
	if after, err := agent.Status(t.Context(), false); err != nil || after.Booted.Sub(before.Booted).Abs() > time.Second {
		t.Errorf("the machine booted at %s, and its next agent says %s (%v)", before.Booted, after.Booted, err)
	}
}
