package specdiff

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/pkg/config"
)

func base() config.Spec {
	spec := config.Default()
	spec.Masters.Count = 3
	spec.Pools = []config.Pool{{Name: "db", Count: 1}, {Name: "idle"}}
	spec.APIServer.EncryptionConfig = "old-secret"
	spec.Registries = []config.Registry{{Host: "registry.test", Username: "me", Password: "old-secret"}}
	return spec
}

func TestChanges(t *testing.T) {
	to := base()
	to.Nodes.Count, to.Scheduler.Args, to.Etcd.Args = 5, []string{"--v=3"}, []string{}
	to.Pools = []config.Pool{{Name: "idle"}, {Name: "db", Count: 2}}
	to.APIServer.EncryptionConfig, to.Registries[0].Password = "new-secret", "new-secret"
	want := []Change{
		{"apiServer.encryptionConfig", hidden, hidden},
		{"nodes.count", "2", "5"},
		{"pools[db].count", "1", "2"},
		{"registries[registry.test].password", hidden, hidden},
		{"scheduler.args", "", `["--v=3"]`},
	}
	if got := Changes(base(), to); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRefused(t *testing.T) {
	for i, c := range []struct {
		edit            func(*config.Spec)
		setting, remedy string
	}{
		{func(s *config.Spec) { s.Nodes.Count = 0 }, "", ""},
		{func(s *config.Spec) { s.Masters.Count = 5 }, "", ""},
		{func(s *config.Spec) { s.Pools = nil }, "", ""},
		{func(s *config.Spec) { s.Pools[1].Count, s.Pools[1].MachineType = 1, "e2-standard-4" }, "", ""},
		{func(s *config.Spec) { s.Nodes.Labels = map[string]string{"zone": "a"} }, "", ""},
		{func(s *config.Spec) { s.Local.Mounts = []config.Mount{{Host: "/a", Machine: "/b"}} }, "", ""},
		{func(s *config.Spec) { s.APIServer.EncryptionConfig = "new-secret" }, "", ""},
		{func(s *config.Spec) { s.APIServer.EncryptionConfig = "" }, "apiServer.encryptionConfig", "could not be read"},
		{func(s *config.Spec) { s.Masters.Count = 1 }, "", ""},
		{func(s *config.Spec) { s.Kubernetes = "1.35.0" }, "kubernetes", "kube-up upgrade"},
		{func(s *config.Spec) { s.Network.PodRange = "10.8.0.0/14" }, "network.podRange", "kube-up down"},
		{func(s *config.Spec) { s.GCE.Network = "other" }, "gce.network", "kube-up down"},
		{func(s *config.Spec) { s.Nodes.MachineType = "e2-standard-4" }, "nodes.machineType", "add a pool"},
		{func(s *config.Spec) { s.Pools[0].Zone = "b" }, "pools[db].zone", "add a pool"},
	} {
		to := base()
		c.edit(&to)
		problems := Refused(base(), to)
		switch {
		case c.setting == "" && problems == nil:
		case len(problems) != 1 || problems[0].Setting != c.setting || !strings.Contains(problems[0].Message, c.remedy):
			t.Errorf("case %d: got %v, want %q refused with %q", i, problems, c.setting, c.remedy)
		case strings.Contains(fmt.Sprint(problems), "old-secret"):
			t.Errorf("case %d shows a secret: %v", i, problems)
		}
	}
}
