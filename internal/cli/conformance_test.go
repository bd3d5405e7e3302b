package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/test/harness"
)

// earlierRun has two specs, and the results that it is given.
func earlierRun(t *testing.T, results ...string) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "conformance.json"), []byte(`{"version": 1, "kubernetes": "`+kubeversion.Baseline()+`",
		"cluster": "test-a", "provider": "local", "labels": "Conformance", "specs": [{"name": "first"}, {"name": "second"}]}`), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "results.jsonl"), []byte(strings.Join(results, "\n")), 0o644))
	return " --artifacts=" + dir
}

func TestConformanceEndsWithoutACluster(t *testing.T) {
	server, home, cache := harness.ServeStandIn(t), t.TempDir(), t.TempDir()
	const run, first = "test --conformance", `{"name": "first", "state": "passed"}`
	unfinished := earlierRun(t, first)
	for _, c := range []struct {
		line   string
		status int
		text   string
	}{
		{"test", 2, "at least 1 arg"},
		{"test --focus=a -- true", 2, "--focus needs --conformance"},
		{"test --resume -- true", 2, "--resume needs --conformance"},
		{run + " -- true", 2, "runs no command"},
		{run + " --retry-failed", 2, "needs --resume"},
		{run + " --parallel=0", 2, "--parallel"},
		{run + " --timeout=-1s", 2, "--timeout"},
		{run + " --skip=(", 2, "--skip"},
		{run + " --focus=absent", 2, "no spec matches"},
		{run + " --label-filter=(", 2, "--label-filter"},
		{run + " --focus=reboot", 2, "Disruptive"},
		{run + " --nodes=1", 2, "nodes.count"},
		{run + " --masters=2", 2, "masters"},
		{run + " --from=absent", 2, "--from"},
		{run + " --load=absent.tar", 2, "absent.tar"},
		{run + " -- --absent", 2, "not defined: -absent"},
		{run + " -- -ginkgo.focus=reboot", 2, "--focus"},
		{run + " -- --ginkgo.flake-attempts=2", 2, "--retry-failed"},
		{run + " --resume", 2, "holds no conformance run"},
		{run + unfinished, 2, "--resume"},
		{run + unfinished + " --resume --kubernetes=1.33.1", 2, "the run is on Kubernetes " + kubeversion.Baseline()},
		{run + unfinished + " --resume --provider=gce --project=some-project", 2, "the run is on the provider local"},
		{run + earlierRun(t, first, `{"name": "second", "state": "failed"}`) + " --resume", 1, "Failed:\n  second\n"},
		{run + earlierRun(t, first, `{"name": "second", "state": "skipped"}`) + " --resume --retry-failed", 0, "1 passed, 0 failed, 1 skipped"},
	} {
		command := mainCommand(t, c.line)
		// The server has nothing but the tests, so no cluster can be made.
		command.Env = append(command.Env, "KUBERNETES_RELEASE_URL="+server, "KUBE_UP_SOURCES=go", "KUBE_UP_HOME="+home, "KUBE_UP_CACHE="+cache)
		wantEnd(t, command, c.status, c.text)
	}
	wantEnd(t, mainCommand(t, run), 2, "no allowed source has e2e.test")
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("%v was created", made)
	}
}
