package driver

import (
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestSkew(t *testing.T) {
	for _, c := range []struct{ from, to, refusal string }{
		{"1.33.4", "1.34.3", ""},
		{"1.34.3", "1.34.3", ""},
		{"1.34.3", "1.34.1", ""},
		{"1.34.3", "1.35.0-alpha.1.20+abcdef", ""},
		{"1.32.9", "1.34.0", "upgrade to 1.33 first"},
		{"1.34.3", "2.34.3", "one minor version"},
		{"1.34.0", "1.33.9", "no downgrade"},
	} {
		err := checkSkew(c.from, c.to)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s to %s: got %v, want %q", c.from, c.to, err, c.refusal)
		}
	}
}

func TestSurplus(t *testing.T) {
	workers := []cloud.Machine{
		{Name: "a", Pool: config.DefaultPool}, {Name: "b", Pool: config.DefaultPool}, {Name: "c", Pool: config.DefaultPool},
		{Name: "db", Pool: "db"},
	}
	db := []config.Pool{{Name: "db", Count: 1}}
	for name, c := range map[string]struct {
		count   int
		pools   []config.Pool
		holders []string
		want    []string
	}{
		"enough":               {3, db, nil, nil},
		"growing":              {5, db, nil, nil},
		"the newest go":        {1, db, nil, []string{"b", "c"}},
		"a claim's node stays": {2, db, []string{"c"}, []string{"b"}},
		"more claims than fit": {1, db, []string{"b", "c"}, []string{"a", "c"}},
		"a pool is dropped":    {3, nil, nil, []string{"db"}},
	} {
		spec := config.Default()
		spec.Nodes.Count, spec.Pools = c.count, c.pools
		claims := map[string][]string{}
		for _, holder := range c.holders {
			claims[holder] = []string{"default/data"}
		}
		if got := slices.Sorted(slices.Values(names(surplus(spec, workers, claims)))); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func newState(t *testing.T, kubernetes string) *state.State {
	st, err := state.New(config.Default())
	if err != nil {
		t.Fatal(err)
	}
	st.Release.Kubernetes = kubernetes
	return st
}

func TestRestorable(t *testing.T) {
	older, newer := newState(t, "1.33.4"), newState(t, "1.34.3")
	if problems := checkRestorable(older, newer); problems != nil {
		t.Errorf("the backup from before an upgrade is refused: %v", problems)
	}
	newer.Spec.Network.ServiceRange = "10.9.0.0/16"
	var settings []string
	for _, problem := range checkRestorable(newer, older) {
		settings = append(settings, problem.Setting)
	}
	if want := []string{"network.serviceRange", "kubernetes"}; !slices.Equal(settings, want) {
		t.Errorf("got %v refused, want %v", settings, want)
	}
}

func TestRestoreReachesMachinesDuringAnUpgrade(t *testing.T) {
	saved, s := newState(t, "1.33.4"), &session{state: newState(t, "1.33.4")}
	s.state.Upgrade = &state.Upgrade{Machines: []string{"master"}, Release: state.Release{Kubernetes: "1.34.3"}}
	agents := s.state.Roots.Authorities[pki.Agent]
	s.takeFromBackup(saved, 7)
	apply := s.applyFor(cloud.Machine{Name: "master", Pool: config.MasterPool})
	if got := apply.Config; got.KubernetesVersion != "1.33.4" || got.RestoreRevision != 7 ||
		got.ClusterCA != saved.Roots.Authorities[pki.Cluster].Cert || got.AgentCA != agents.Cert {
		t.Errorf("the master is told %+v", got)
	}
}
