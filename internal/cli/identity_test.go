package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/pkg/config"
)

// Each of these is refused before any credentials are looked for.
func TestCommandsKeepToTheClusterThatWasNamed(t *testing.T) {
	spec := config.Default()
	spec.Name, spec.Provider, spec.GCE.Project = "far", config.ProviderGCE, "first-project"
	must(t, spec.Resolve())
	stored, err := state.New(spec)
	must(t, err)
	whole, err := stored.Encode()
	must(t, err)
	for _, test := range []struct {
		state      []byte
		line, text string
	}{
		{whole, "up --dry-run --project second-project", "is in project first-project, not second-project"},
		{whole, "down --project second-project", "is in project first-project, not second-project"},
		{whole, "down --provider gce --project second-project", "is in project first-project, not second-project"},
		{whole, "down --provider local", "is on the provider gce, not local"},
		{whole, "stop --set KUBERNETES_PROVIDER=local", "is on the provider gce, not local"},
		{whole[:200], "down --provider gce", "state.json is damaged"},
	} {
		home := state.Home(filepath.Join(t.TempDir(), "home"))
		must(t, home.Cluster("far").Save(test.state))
		command := mainCommand(t, test.line+" --name far")
		command.Env = append(command.Env, "KUBE_UP_HOME="+string(home))
		wantEnd(t, command, exitUsage, test.text)
		if !home.Cluster("far").Exists() {
			t.Errorf("%s removed the record", strings.Fields(test.line))
		}
	}
}
