//go:build extended

package operate

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
	"github.com/kube-up/kube-up/test/operate/scenario"
)

// TestLongConformance takes a run of the stand-in for e2e.test, on clusters of its own, through a kill, a timeout and a retry.
func TestLongConformance(t *testing.T) {
	e, build := harness.NewEnv(t), scenario.LinkedBuild(t, harness.Kubernetes())
	harness.BuildStandIn(t, build)
	failure := e.WriteFile(t, "notes/rolls.fail", "")
	notes, images := filepath.Dir(failure), e.WriteFile(t, "images.tar", string(harness.WorkloadArchive(t, harness.Image, nil)))
	e.KillAtSpec(t, notes, "scales", "test", "--conformance", "--kubernetes", build, "--load", images, "--skip=stop", "--", "--notes="+notes)
	e.Must(t, "list").Expect(t, 0, "test-")

	hang := e.WriteFile(t, "notes/scales.hang", "")
	e.Run(t, "test", "--conformance", "--resume", "--timeout=3s").Expect(t, 124, "which the earlier run left", "Load "+harness.Image, "2 passed, 1 failed, 0 skipped, 1 left out, 1 not run")
	for _, order := range []string{failure, hang} {
		if err := os.Remove(order); err != nil {
			t.Fatal(err)
		}
	}
	e.Run(t, "test", "--conformance", "--resume", "--retry-failed").Expect(t, 0, "Resuming: 2 of 5", "4 passed (1 only when run again), 0 failed")
	if logs, _ := filepath.Glob(filepath.Join(e.Dir, "_artifacts/cluster-logs*/kubernetes-master/kubelet.log")); len(logs) != 3 {
		t.Errorf("want the logs of three clusters, got %q", logs)
	}
	if left, _ := os.ReadDir(filepath.Join(e.Home, "clusters")); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
