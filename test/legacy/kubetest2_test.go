//go:build extended

package legacy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
)

func TestKubetest2(t *testing.T) {
	t.Parallel()
	e := harness.NewEnv(t)
	deployer, artifacts, runDir := installKubetest2(t, e), filepath.Join(e.Dir, "_artifacts"), filepath.Join(e.Dir, "_rundir/run-1")
	// All runs share the artifacts, as they do in a job.
	deploy := func(args ...string) harness.Result {
		return e.RunProgram(t, nil, deployer, append([]string{";", "-v=2", ";", "--legacy-mode", "--run-id", "run-1"}, args...)...)
	}
	deploy("--up", "--down", "--env", "KUBE_ENABLE_CLUSTER_AUTOSCALER=true").Expect(t, 2, "KUBE_ENABLE_CLUSTER_AUTOSCALER (--env)")
	wantSteps(t, artifacts, "Up! DumpClusterLogs Down")

	server := serveBuilds(t, e, ownVersion)
	deploy("--up", "--kubernetes-version", server.url+"/ci/latest.txt").Expect(t, 1, server.url+"/ci/v1.35.0-alpha.1.7%2B0123456789abcd/kubernetes-server-")

	deploy("--up", "--num-nodes", "0", "--gcp-project", "boskos-1", "--env", "KUBE_NODE_LABELS=a=1,b=2").Expect(t, 0, "--gcp-project (PROJECT): ignored")
	wantSteps(t, artifacts, "Up")
	e.Run(t, "test", "--name", "kt2-run-1", "--", "true").Expect(t, 2, "the test would remove it")

	deploy("--pre-test-cmd=kubectl,label,nodes,--all,run=$KUBETEST2_RUN_ID", "--test", "exec", "--", "kubectl", "get", "nodes", "-l", "a=1,b=2,run=run-1").
		Expect(t, 0, "kubernetes-master   Ready")
	wantSteps(t, artifacts, "IsUp PreTestCmd Test DumpClusterLogs")
	if values := metadata(t, artifacts); !strings.HasPrefix(values["job-version"], "v1.") || values["job-version"] != values["revision"] {
		t.Errorf("after a tester with no version, metadata.json holds %v", values)
	}

	ginkgo := writeProgram(t, e, "ginkgo", "#!/bin/sh\necho \"$@\"; kubectl; exit 3\n")
	server.publishTests(t, ginkgo, ginkgo, writeProgram(t, e, "kubectl", "#!/bin/sh\necho downloaded kubectl\n"))
	stale := e.WriteFile(t, "_artifacts/cluster-logs/stale.log", "")
	// The post-test command shows that the cluster's own kubectl is unharmed.
	deploy("--down", "--overwrite-logs-dir", "--post-test-cmd="+e.Binary+",kubectl,--,version", "--test=ginkgo", "--",
		";", "--test-package-url", server.url, "--test-package-dir=ci",
	).Expect(t, 255, "--kubeconfig="+runDir+"/kubetest2-kubeconfig", "downloaded kubectl", "Server Version")
	wantSteps(t, artifacts, "IsUp Test! PostTestCmd DumpClusterLogs Down")
	if values := metadata(t, artifacts); values["tester-version"] != "7" || values["job-version"] != ownVersion || values["deployer-version"] == "" {
		t.Errorf("metadata.json holds %v", values)
	}
	if _, err := os.Stat(stale); err == nil {
		t.Error("an earlier run's log is left")
	}
	wantText(t, "the API server's log", read(t, artifacts, "cluster-logs/kubernetes-master/kube-apiserver.log"), "Serving securely")
	wantNoClusters(t, e)
}
