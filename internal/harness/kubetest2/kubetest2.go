// Package kubetest2 understands the command line and the folders of a kubetest2 deployer.
package kubetest2

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/harness/testrun"
)

// Flags are kubetest2's own, and those of its gce deployer that say what the cluster is.
type Flags struct {
	Build, Up, Down     bool
	Test                string
	SkipTestJUnitReport bool
	RepoRoot, Release   string

	artifacts, runDir, runID string
	runDirInArtifacts        bool
	env                      []string
	set                      *pflag.FlagSet
}

// variableFlags pairs the gce deployer's flags with the variables that it made of them.
func variableFlags() [][2]string {
	return [][2]string{
		{"gcp-project", "PROJECT"}, {"gcp-zone", "KUBE_GCE_ZONE"}, {"num-nodes", "NUM_NODES"},
		{"master-size", "MASTER_SIZE"}, {"node-size", "NODE_SIZE"}, {"node-accelerators", "NODE_ACCELERATORS"},
		{"node-scopes", "NODE_SCOPES"}, {"node-service-account", "KUBE_GCE_NODE_SERVICE_ACCOUNT"},
		{"runtime-config", "KUBE_RUNTIME_CONFIG"}, {"feature-gates", "KUBE_FEATURE_GATES"}, {"cloud-provider", "CLOUD_PROVIDER_FLAG"},
		{"create-custom-network", "CREATE_CUSTOM_NETWORK"}, {"enable-cache-mutation-detector", "ENABLE_CACHE_MUTATION_DETECTOR"},
	}
}

// Bind adds the flags to a set.
func (f *Flags) Bind(set *pflag.FlagSet) {
	f.set = set
	set.BoolVar(&f.Build, "build", false, "build Kubernetes in --repo-root, and run that")
	set.BoolVar(&f.Up, "up", false, "create the cluster")
	set.BoolVar(&f.Down, "down", false, "remove the cluster at the end")
	set.StringVar(&f.Test, "test", "", "`name` of the tester to run, which is kubetest2-tester-NAME on PATH")
	set.BoolVar(&f.SkipTestJUnitReport, "skip-test-junit-report", false, "leave the test out of junit_runner.xml")
	set.StringVar(&f.artifacts, "artifacts", "", "`directory` for reports and logs (default: $ARTIFACTS, or ./_artifacts)")
	set.StringVar(&f.runDir, "rundir", "", "`directory` for each run's programs and kubeconfig (default: $KUBETEST2_RUN_DIR, or ./_rundir)")
	set.BoolVar(&f.runDirInArtifacts, "rundir-in-artifacts", false, "put that directory inside the artifacts")
	set.StringVar(&f.runID, "run-id", "", "`id` of the run, which names its cluster (default: $PROW_JOB_ID, or a random one)")
	set.StringVar(&f.RepoRoot, "repo-root", ".", "Kubernetes source `tree`, for --build")
	set.StringVar(&f.Release, "kubernetes-version", "", "Kubernetes `version`, or a marker such as ci/latest")
	set.StringArrayVar(&f.env, "env", nil, "legacy `VARIABLE=value`; repeatable")
	for _, pair := range variableFlags() {
		if strings.HasPrefix(pair[0], "create-") || strings.HasPrefix(pair[0], "enable-") {
			set.Bool(pair[0], false, "sets "+pair[1])
		} else {
			set.String(pair[0], "", "sets "+pair[1])
		}
	}
}

// Variables returns the NAME=value pairs that the flags set. A later one beats an earlier one.
func (f *Flags) Variables() (pairs []string) {
	for _, pair := range variableFlags() {
		if flag := f.set.Lookup(pair[0]); flag.Changed && flag.Value.String() != "" {
			pairs = append(pairs, pair[1]+"="+flag.Value.String())
		}
	}
	// kubetest2 splits --env at every comma, which cuts lists short. Here one splits only before a variable's name.
	next := regexp.MustCompile(`,([A-Z][A-Z0-9]*_[A-Z0-9_]+=)`)
	for _, text := range f.env {
		pairs = append(pairs, strings.Split(next.ReplaceAllString(text, "\x00$1"), "\x00")...)
	}
	return pairs
}

// Run is where one run keeps things.
type Run struct {
	ID, Artifacts, Dir string
	// Cluster is the name for a cluster that the settings do not name.
	Cluster string
}

// Kubeconfig is the file that testers get.
func (r Run) Kubeconfig() string { return filepath.Join(r.Dir, "kubetest2-kubeconfig") }

// Run works the run's id, folders and cluster out.
func (f *Flags) Run() (r Run, err error) {
	given := cmp.Or(f.runID, os.Getenv("PROW_JOB_ID"))
	if r.ID = cmp.Or(given, uuid.NewString()); !filepath.IsLocal(r.ID) || filepath.Base(r.ID) != r.ID {
		return r, fmt.Errorf("--run-id %q cannot name a folder: use letters, digits and hyphens", r.ID)
	}
	if r.Cluster = clusterName(r.ID); given == "" && (!f.Up || !f.Down) {
		// Separate runs with no id have nothing else in common.
		r.Cluster = "kubetest2"
	}
	if r.Artifacts, err = testrun.ArtifactsDir(f.artifacts); err != nil {
		return r, err
	}
	base := cmp.Or(f.runDir, os.Getenv("KUBETEST2_RUN_DIR"), "_rundir")
	if f.runDirInArtifacts {
		base = filepath.Join(r.Artifacts, base)
	}
	r.Dir, err = filepath.Abs(filepath.Join(base, r.ID))
	return r, err
}

// clusterName is as short as the gce deployer's, but ids that start alike still get different names.
func clusterName(id string) string {
	const room = 13
	clean := strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(id), "-"), "-")
	if clean == id && len(id) <= room {
		return "kt2-" + id
	}
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("kt2-%s%x", clean[:min(len(clean), room-6)], sum[:3])
}

// Tester returns the command of the chosen tester, or nil if there is none.
func (f *Flags) Tester(args []string) (*testrun.Command, error) {
	if f.Test == "" {
		if len(args) > 0 {
			return nil, errors.New("the arguments after -- are for a tester: choose one with --test")
		}
		return nil, nil
	}
	path, err := exec.LookPath("kubetest2-tester-" + f.Test)
	switch {
	case err == nil:
		return &testrun.Command{Args: append([]string{path}, args...)}, nil
	case f.Test != "exec":
		return nil, fmt.Errorf("--test %s: %w; install it from sigs.k8s.io/kubetest2", f.Test, err)
	case len(args) == 0:
		return nil, errors.New("--test exec needs a command after --")
	}
	return &testrun.Command{Args: args}, nil
}
