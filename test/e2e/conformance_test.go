//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/test/harness"
)

// testConformance kills a run of the stand-in for e2e.test on a cluster that exists, and resumes it.
func testConformance(t *testing.T, c *harness.Cluster) {
	e, notes, artifacts := *c.Env, t.TempDir(), t.TempDir()
	e.Environ = append(slices.Clone(e.Environ), "KUBERNETES_RELEASE_URL="+harness.ServeStandIn(t), "KUBE_UP_CACHE="+t.TempDir())
	run := []string{"test", "--conformance", "--name", c.Name, "--artifacts", artifacts}
	e.Run(t, append(run, "--nodes=3")...).Expect(t, 2, "nodes.count", "tested as it is")

	check(t, os.WriteFile(filepath.Join(notes, "rolls.fail"), nil, 0o644))
	e.KillAtSpec(t, notes, "reaches", append(run, "--label-filter=Cluster || Conformance", "--focus=reaches|rolls|reboot", "--", "--notes="+notes)...)
	equal(t, "the killed spec's namespace", must(c.Client.CoreV1().Namespaces().Get(t.Context(), "stand-in", get))(t).Status.Phase, corev1.NamespaceActive)

	e.Run(t, append(run, "--resume")...).Expect(t, 1, "Resuming: 1 of 4", "Failed:\n  [sig-apps] Deployment rolls [Conformance]\n", "2 passed, 1 failed, 0 skipped, 1 left out")
	for _, name := range []string{"e2e.log", "junit_01.xml", "junit_runner.xml", "cluster-logs/" + master + "/kubelet.log"} {
		equal(t, name+" is empty", read(t, filepath.Join(artifacts, name)) == "", false)
	}
}
