package gce

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"
	"google.golang.org/api/compute/v1"

	"github.com/kube-up/kube-up/internal/base/progress"
	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/gcesim"
)

// project is a simulated project. Its providers have a token and open no socket, so they can reach nothing else.
type project struct {
	*gcesim.Simulator
	t   *testing.T
	ctx context.Context
	// token and pause are those of the providers.
	token string
	pause time.Duration

	mu    sync.Mutex
	notes []string
}

// newProject has no network yet, and its machines have the role that they need.
func newProject(t *testing.T) *project {
	return newProjectWith(t, gcesim.Options{Latency: time.Millisecond, PageSize: 7, NoDefaultNetwork: true})
}

// newUsualProject has the network named default.
func newUsualProject(t *testing.T) *project {
	return newProjectWith(t, gcesim.Options{Latency: time.Millisecond, PageSize: 7})
}

// onSimulatedTime runs a test with a project that limits calls per minute. Waits take no real time.
func onSimulatedTime(t *testing.T, options gcesim.Options, test func(*project)) {
	options.Rates, options.Latency = true, 5*time.Second
	synctest.Test(t, func(t *testing.T) {
		p := newProjectWith(t, options)
		p.pause = defaultPause
		test(p)
		// Operations that were waited for leave their timers behind.
		time.Sleep(time.Minute)
	})
}

func newProjectWith(t *testing.T, options gcesim.Options) *project {
	sim, err := gcesim.New(options)
	must(t, err)
	sim.SetRoles(gcesim.Machines, "roles/editor")
	p := &project{Simulator: sim, t: t, token: gcesim.OwnerToken, pause: 100 * time.Microsecond}
	p.ctx = progress.WithListener(t.Context(), func(event progress.Event) {
		if event.Kind == progress.Warning || event.Kind == progress.Note {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.notes = append(p.notes, event.Message)
		}
	})
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func wantSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %s\nwant %s", what, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
}

func (p *project) wantNote(part string) {
	p.t.Helper()
	if !strings.Contains(strings.Join(p.notes, "\n"), part) {
		p.t.Fatalf("no note or warning holds %q: %q", part, p.notes)
	}
}

func whereabouts() config.GCE {
	return config.GCE{Project: gcesim.Project, APIEndpoint: "http://compute.invalid", StorageEndpoint: "http://storage.invalid"}
}

func newPlan(t *testing.T, name string, changes ...func(*config.Spec)) cloud.Plan {
	t.Helper()
	spec := config.Default()
	spec.Name, spec.Provider, spec.GCE = name, config.ProviderGCE, whereabouts()
	for _, change := range changes {
		change(&spec)
	}
	must(t, spec.Resolve())
	plan := cloud.Plan{ID: "id-of-" + name, Spec: spec}
	for _, name := range []string{nodeconfig.Self, "kubelet"} {
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, []byte(name), 0o644))
		plan.Programs = append(plan.Programs, cloud.Program{
			Program: nodeconfig.Program{Name: name, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(name)))}, Path: path,
		})
	}
	return plan
}

func (p *project) options(token string) []Option {
	return []Option{WithTransport(p), WithPause(p.pause), WithTokens(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}))}
}

func (p *project) provider(spec config.Spec) *Provider {
	provider, err := New(p.ctx, spec, p.options(p.token)...)
	must(p.t, err)
	return provider
}

// elsewhere returns the provider of a computer that knows only the project and the cluster's name.
func (p *project) elsewhere(name string) *Provider {
	return p.provider(config.Spec{Name: name, Prefix: name, GCE: whereabouts()})
}

// up makes the calls that the driver makes.
func (p *project) up(plan cloud.Plan) error {
	provider := p.provider(plan.Spec)
	if err := provider.Check(p.ctx, plan); err != nil {
		return err
	}
	if err := provider.SaveState(p.ctx, []byte("the secret state")); err != nil {
		return err
	}
	if _, err := provider.Prepare(p.ctx, plan); err != nil {
		return err
	}
	metadata := map[string][]byte{}
	for _, pool := range plan.Spec.AllPools() {
		metadata[pool.Name] = fmt.Append(nil, pool.Name, plan.Spec.Masters.Count, plan.Spec.Workers())
	}
	return provider.Ensure(p.ctx, plan, metadata)
}

func (p *project) down(name string) error {
	_, err := p.elsewhere(name).Destroy(p.ctx)
	return err
}

var randomSuffix = regexp.MustCompile(`(-group(-\d+)?)-[a-z0-9]{4}\b|(operation)-\d+`)

// contents is the inventory without the random ends of the workers' names.
func (p *project) contents() []string {
	paths := p.Inventory()
	for i, path := range paths {
		paths[i] = randomSuffix.ReplaceAllString(path, "$1$3-*")
	}
	return paths
}

// sdk lets a test act as a controller, a harness or another user would.
func (p *project) sdk() *compute.Service { return p.elsewhere("").compute }

func (p *project) do(mutations ...mutation) {
	p.t.Helper()
	for _, m := range mutations {
		must(p.t, p.elsewhere("").mutate(p.ctx, m))
	}
}

func (p *project) instances(prefix string) []*compute.Instance {
	return slices.DeleteFunc(gcesim.List[compute.Instance](p.Simulator), func(vm *compute.Instance) bool { return !strings.HasPrefix(vm.Name, prefix) })
}

// changesNothing reports whether a call only asks.
func changesNothing(call gcesim.Call) bool {
	verb := strings.ToLower(call.Method[strings.LastIndex(call.Method, "."):])
	return strings.Contains(verb, "get") || strings.Contains(verb, "list") || verb == ".testiampermissions" || verb == ".wait"
}

// actAsControllers adds what a cluster's controllers and a test harness would, with the names that they use.
func (p *project) actAsControllers(spec config.Spec) {
	p.t.Helper()
	const id = gcesim.Project
	s, worker := p.sdk(), p.instances(spec.Prefix + "-minion-group-")[0]
	zone, nic, tags := parseRef(worker.SelfLink).place(), worker.NetworkInterfaces[0], []string{spec.Prefix + "-minion"}
	region, shared := regionOf(zone), controllerID(id, spec.Prefix)
	unique := fmt.Sprintf("%x", sha256.Sum256([]byte(spec.Prefix)))
	external, internal := "a"+unique[:31], "a"+unique[31:62]
	firewall := func(name string) mutation {
		return s.Firewalls.Insert(id, &compute.Firewall{Name: name, Network: nic.Network, TargetTags: tags, Allowed: []*compute.FirewallAllowed{{IPProtocol: "tcp"}}}).Do
	}
	p.do(
		s.Routes.Insert(id, &compute.Route{
			Name: spec.Prefix[:min(26, len(spec.Prefix))] + "-" + unique[:8] + "-0000-4000-8000-000000000000", Description: "k8s-node-route",
			Network: nic.Network, DestRange: "10.64.1.0/24", NextHopInstance: worker.SelfLink,
		}).Do,
		firewall(spec.Prefix+"-minion-nodeports"), firewall("k8s-fw-"+external), firewall("k8s-"+shared+"-node-http-hc"), firewall(internal+"-hc"),
		s.Addresses.Insert(id, region, &compute.Address{Name: external}).Do,
		s.HttpHealthChecks.Insert(id, &compute.HttpHealthCheck{Name: "k8s-" + shared + "-node"}).Do,
		s.TargetPools.Insert(id, region, &compute.TargetPool{
			Name: external, Instances: []string{worker.SelfLink}, HealthChecks: []string{"global/httpHealthChecks/k8s-" + shared + "-node"},
		}).Do,
		s.ForwardingRules.Insert(id, region, &compute.ForwardingRule{Name: external, Target: "regions/" + region + "/targetPools/" + external}).Do,
		s.InstanceGroups.Insert(id, zone, &compute.InstanceGroup{Name: "k8s-ig--" + shared}).Do,
		s.HealthChecks.Insert(id, &compute.HealthCheck{Name: internal}).Do,
		s.RegionBackendServices.Insert(id, region, &compute.BackendService{
			Name: internal, LoadBalancingScheme: "INTERNAL", Protocol: "TCP", HealthChecks: []string{"global/healthChecks/" + internal},
			Backends: []*compute.Backend{{Group: "zones/" + zone + "/instanceGroups/k8s-ig--" + shared}},
		}).Do,
		s.ForwardingRules.Insert(id, region, &compute.ForwardingRule{
			Name: internal, LoadBalancingScheme: "INTERNAL", IPProtocol: "TCP", Network: nic.Network, Subnetwork: nic.Subnetwork,
			BackendService: "regions/" + region + "/backendServices/" + internal,
		}).Do,
	)
}
