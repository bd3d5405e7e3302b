package scenario

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/config"
	"github.com/kube-up/kube-up/test/harness"
)

// The versions that the upgrade goes between.
const (
	OldVersion = "1.33.4"
	NewVersion = "1.34.3"
)

// The Service has no disruption budget. Its pods outlast their endpoints, as those of any such Service must.
// No controller owns the client, so it stays where it is.
const replicatedManifest = `
kind: Service
apiVersion: v1
metadata: {name: replicated}
spec: {selector: {app: replicated}, ports: [{port: 80, targetPort: 8080}]}
---
kind: Deployment
apiVersion: apps/v1
metadata: {name: replicated}
spec:
  replicas: 2
  selector: {matchLabels: {app: replicated}}
  template:
    metadata: {labels: {app: replicated}}
    spec:
      containers:
      - name: server
        image: ` + harness.Image + `
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10}
        lifecycle: {preStop: {sleep: {seconds: 5}}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: replicated}}}}
`

const callerManifest = `
kind: Pod
apiVersion: v1
metadata: {name: caller}
spec:
  containers:
  - name: caller
    image: ` + harness.Image + `
    args: [keep-calling, "http://$(REPLICATED_SERVICE_HOST)", /calls/log]
    volumeMounts: [{name: calls, mountPath: /calls}]
  volumes: [{name: calls, emptyDir: {}}]
`

// Serve starts a Service with a replica on each of two workers, and a pod that calls it without pause.
// The function that it returns fails the test if a call has failed.
func Serve(t testing.TB, c *harness.Cluster) (check func(testing.TB)) {
	c.Apply(t, namespace, replicatedManifest)
	awaitOn(t, c, "replicated", Workers(t, c)...)
	c.Apply(t, namespace, callerManifest)
	answered := 0
	check = func(t testing.TB) {
		t.Helper()
		harness.Eventually(t, "more calls to be answered", func() error {
			result := c.Kubectl(t, "exec", "caller", "--", "/probe", "read", "/calls/log")
			if _, failure, failed := strings.Cut(result.Stdout, "failed"); failed {
				t.Fatalf("a call to the Service failed%s", strings.ReplaceAll(failure, "ok\n", ""))
			}
			count := strings.Count(result.Stdout, "ok\n")
			if count <= answered {
				return fmt.Errorf("%d were: %s", count, result.Stderr)
			}
			answered = count
			return nil
		})
		t.Logf("all %d calls were answered", answered)
	}
	check(t)
	return check
}

// CheckVersion looks at the API server, every kubelet and the stored version, and wants no Node left cordoned.
func CheckVersion(t testing.TB, c *harness.Cluster, want string) {
	t.Helper()
	c.Kubectl(t, "get", "--raw", "/version").Expect(t, 0, `"v`+want)
	for name, node := range Nodes(t, c) {
		if got := node.Status.NodeInfo.KubeletVersion; !strings.HasPrefix(got, "v"+want) || node.Spec.Unschedulable {
			t.Errorf("%s runs %s (cordoned: %t), want %s", name, got, node.Spec.Unschedulable, want)
		}
	}
	if status := AwaitUsable(t, c); status.Kubernetes != want {
		t.Errorf("status says %s, want %s", status.Kubernetes, want)
	}
}

// FailUpgrade shows, on a cluster of OldVersion, that a broken build is taken back.
func FailUpgrade(t testing.TB, c *harness.Cluster) {
	result := c.Run(t, "upgrade", "--kubernetes="+brokenBuild(t))
	t.Log(result.Stderr)
	result.Expect(t, 1, "kube-apiserver", "keeps exiting", "ok   Put "+Masters(t, c)[0]+" back")
	CheckVersion(t, c, OldVersion)
	c.Run(t, "up", "--dry-run", "--kubernetes="+OldVersion).Expect(t, 0, "No settings would change")
}

// brokenBuild returns a folder of NewVersion's programs, whose kube-apiserver is the scheduler.
func brokenBuild(t testing.TB) string {
	t.Helper()
	dir := LinkedBuild(t, NewVersion)
	server := filepath.Join(dir, "kube-apiserver")
	if err := errors.Join(os.Remove(server), os.Symlink("kube-scheduler", server)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// LinkedBuild returns a folder of a version's programs, as a developer's build would be.
func LinkedBuild(t testing.TB, version string) string {
	t.Helper()
	spec := config.Default()
	spec.Kubernetes = version
	options, err := components.OptionsFromEnv(components.ForThisHost)
	if err != nil {
		t.Fatal(err)
	}
	set, err := components.Obtain(t.Context(), options, spec)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, program := range set.Programs {
		if err := os.Symlink(program.Path, filepath.Join(dir, program.Name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Upgrade takes a cluster with two workers from OldVersion to NewVersion. The command is killed once, between the
// masters and the workers.
func Upgrade(t testing.TB, c *harness.Cluster) {
	master, workers := Masters(t, c)[0], Workers(t, c)
	before, err := readyPods(t.Context(), c, "replicated")
	if err != nil {
		t.Fatal(err)
	}
	KillAt(t, c, "Drain "+workers[0]+".*pod", "upgrade", "--kubernetes="+NewVersion)
	nodes := Nodes(t, c)
	if first, last := nodes[master].Status.NodeInfo.KubeletVersion, nodes[workers[1]].Status.NodeInfo.KubeletVersion; first == last {
		t.Errorf("half way, the master and the last worker both run %s", first)
	}
	if _, err := os.Stat(filepath.Join(c.Env.Home, "clusters", c.Name, "before-"+NewVersion+".backup")); err != nil {
		t.Error(err)
	}
	run(t, c, "upgrade", "--kubernetes="+NewVersion)
	CheckVersion(t, c, NewVersion)
	for _, pod := range before {
		c.Kubectl(t, "get", "pod", pod.Name).Expect(t, 1, "NotFound")
	}
}
