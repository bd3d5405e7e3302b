// Package kubetest2 understands the command line and the folders of a kubetest2 deployer.
package kubetest2

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/harness/testrun"
)

// Flags are kubetest2's own, and those of its gce deployer.
type Flags struct {
	Build, Up, Down  bool
	Test             string
	OverwriteLogsDir bool
	// FromFile and FromSet are the NAME=value pairs of kube-up's own --env-file and --set, which are as deliberate as --env.
	FromFile, FromSet []string

	repoRoot, release, targetBuildArch     string
	artifacts, runDir, runID               string
	runDirInArtifacts, skipTestJUnitReport bool
	env, preTest, postTest                 []string
	set                                    *pflag.FlagSet
}

// Bind adds the flags to a set.
func (f *Flags) Bind(set *pflag.FlagSet) {
	f.set = set
	set.BoolVar(&f.Build, "build", false, "build Kubernetes in --repo-root, and run that")
	set.BoolVar(&f.Up, "up", false, "create the cluster")
	set.BoolVar(&f.Down, "down", false, "remove the cluster at the end")
	set.StringVar(&f.Test, "test", "", "`name` of the tester to run, which is kubetest2-tester-NAME on PATH")
	set.BoolVar(&f.skipTestJUnitReport, "skip-test-junit-report", false, "leave the test out of junit_runner.xml")
	set.StringVar(&f.artifacts, "artifacts", "", "`directory` for reports and logs (default: $ARTIFACTS, or ./_artifacts)")
	set.StringVar(&f.runDir, "rundir", "", "`directory` for each run's programs and kubeconfig (default: $KUBETEST2_RUN_DIR, or ./_rundir)")
	set.BoolVar(&f.runDirInArtifacts, "rundir-in-artifacts", false, "put that directory inside the artifacts")
	set.StringVar(&f.runID, "run-id", "", "`id` of the run, which names its cluster (default: $PROW_JOB_ID, or a random one)")
	set.StringVar(&f.repoRoot, "repo-root", ".", "Kubernetes source `tree`, for --build")
	set.StringVar(&f.release, "kubernetes-version", "", "Kubernetes `version`, or a marker such as ci/latest, also by its URL")
	set.StringVar(&f.targetBuildArch, "target-build-arch", "", "`platform` of the machines, such as linux/amd64; another than theirs is refused")
	set.BoolVar(&f.OverwriteLogsDir, "overwrite-logs-dir", false, "remove an earlier run's cluster-logs before collecting")
	set.StringSliceVar(&f.preTest, "pre-test-cmd", nil, "`command,argument,...` that must succeed before the test")
	set.StringSliceVar(&f.postTest, "post-test-cmd", nil, "`command,argument,...` to run after the test, even if that failed")
	f.bindVariables(set)
	bindIdle(set)
}

// Root is the absolute path of the tree to build.
func (f *Flags) Root() string {
	root, _ := filepath.Abs(f.repoRoot) // With no working folder, Run fails first.
	return root
}

// Release returns the version or marker that the cluster is to run, and where the command line says that its archives are.
// Either may be empty.
func (f *Flags) Release() (name, url string) {
	if !f.Build && !f.set.Changed("kubernetes") {
		name = cmp.Or(strings.TrimSpace(f.release), f.values()["KUBERNETES_RELEASE"])
	}
	return name, strings.TrimRight(f.values()["KUBERNETES_RELEASE_URL"], "/")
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
