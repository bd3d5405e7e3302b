package kubetest2

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/harness/testrun"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 3 && os.Args[2] == "keeper" {
		os.Exit(testrun.KeeperMain(os.Args[3:]))
	}
	os.Exit(m.Run())
}

func parse(t *testing.T, line string) *Flags {
	t.Helper()
	f, set := &Flags{}, pflag.NewFlagSet("", pflag.ContinueOnError)
	f.Bind(set)
	if err := set.Parse(strings.Fields(line)); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestVariables(t *testing.T) {
	got := parse(t, "--env=KUBE_FEATURE_GATES=AllAlpha=true,KMSv1=true,NUM_NODES=4 --num-nodes 2 --gcp-zone= --create-custom-network").Variables()
	want := []string{"NUM_NODES=2", "CREATE_CUSTOM_NETWORK=true", "KUBE_FEATURE_GATES=AllAlpha=true,KMSv1=true", "NUM_NODES=4"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRun(t *testing.T) {
	t.Setenv("ARTIFACTS", "/artifacts")
	t.Setenv("KUBETEST2_RUN_DIR", "")
	t.Setenv("PROW_JOB_ID", "")
	run := func(line string) Run {
		r, err := parse(t, line).Run()
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	if got, want := run("--up --run-id a-1 --rundir-in-artifacts"), (Run{"a-1", "/artifacts", "/artifacts/_rundir/a-1", "kt2-a-1"}); got != want {
		t.Errorf("got %+v", got)
	}
	if run("--up").Cluster != run("--down").Cluster {
		t.Error("separate runs with no id must mean one cluster")
	}
	if first, second := run("--up --down"), run("--up --down"); first.Cluster == second.Cluster {
		t.Error("whole runs must not share a cluster")
	}
	if a, b := run("--run-id Long_ID.that-goes-on-1").Cluster, run("--run-id Long_ID.that-goes-on-2").Cluster; a == b || len(a) != 17 {
		t.Errorf("got the names %s and %s", a, b)
	}
	t.Setenv("PROW_JOB_ID", "../x")
	if _, err := parse(t, "").Run(); err == nil {
		t.Error("an id may not leave the folder")
	}
}

func TestCommands(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("KUBECONFIG", "/mine")
	t.Setenv("WHO", "me")
	var plan testrun.Plan
	env := []string{"KUBECONFIG=/run"}
	err := parse(t, `--test exec --pre-test-cmd=a,$KUBECONFIG --pre-test-cmd=b --post-test-cmd=c,${WHO}x`).AddCommands(&plan, []string{"d", "$KUBECONFIG", `\$WHO$WHO`, ";"}, env)
	if err != nil {
		t.Fatal(err)
	}
	for want, command := range map[string]*testrun.Command{"a /run b": plan.PreTest, "c mex": plan.PostTest, "d /run $WHO$WHO ;": plan.Test} {
		if strings.Join(command.Args, " ") != want || !slices.Equal(command.Env, env) {
			t.Errorf("want %s, got %q", want, command)
		}
	}
}

func TestBuild(t *testing.T) {
	root, runDir := t.TempDir(), t.TempDir()
	const makefile = "out = _output/local/bin/$(KUBE_BUILD_PLATFORMS)\nall:\n\t@mkdir -p $(out) && cd $(out) && touch $(notdir $(WHAT))\n"
	if err := os.WriteFile(filepath.Join(root, "Makefile"), []byte(makefile), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Build(t.Context(), root, runtime.GOARCH, runDir); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{root + "/_output/local/bin/linux/" + runtime.GOARCH + "/kubelet", runDir + "/e2e.test", runDir + "/ginkgo", runDir + "/kubectl"} {
		// Testers write into the run's programs, so none may be a link.
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			t.Errorf("%s is not a file of its own (%v)", path, err)
		}
	}
}
