package addonmanager

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-up/kube-up/internal/parse/manifest"
)

func parseOne(t *testing.T, text string) manifest.Object {
	t.Helper()
	objects, err := manifest.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func TestUnready(t *testing.T) {
	for _, test := range []struct{ kind, spec, status, want string }{
		{"Deployment", "replicas: 1", "observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1", "waiting for its controller"},
		{"Deployment", "replicas: 2", "observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 1", ""},
		{"Deployment", "replicas: 1", "observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1", "no up-to-date pod is available"},
		{"Deployment", "replicas: 0", "observedGeneration: 2", ""},
		{"Deployment", "replicas: 1", `observedGeneration: 2, conditions: [{type: ReplicaFailure, status: "True", message: quota}]`, "cannot create pods: quota"},
		{"DaemonSet", "", "observedGeneration: 2, desiredNumberScheduled: 3, numberAvailable: 2, updatedNumberScheduled: 3", "2 of 3 pods are available"},
		{"DaemonSet", "", "observedGeneration: 2, desiredNumberScheduled: 3, numberAvailable: 3, updatedNumberScheduled: 1", "1 of 3 pods are up to date"},
		{"DaemonSet", "updateStrategy: {type: OnDelete}", "observedGeneration: 2, desiredNumberScheduled: 3, numberAvailable: 3", ""},
		{"StatefulSet", "replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", "observedGeneration: 2, availableReplicas: 3, updatedReplicas: 1", ""},
		{"StatefulSet", "replicas: 3", "observedGeneration: 2", "0 of 3 pods are available"},
	} {
		object := parseOne(t, "{apiVersion: apps/v1, kind: "+test.kind+", metadata: {name: a, generation: 2}, spec: {"+test.spec+"}, status: {"+test.status+"}}")
		if got := unready(object.Unstructured); got != test.want {
			t.Errorf("%v: got %q", test, got)
		}
	}
}

func TestRequestLeavesOutWhatOthersOwn(t *testing.T) {
	const labels = "labels: {" + OriginLabel + ": installed}"
	for given, want := range map[string]string{
		"{apiVersion: v1, kind: Secret, metadata: {name: a, uid: x, resourceVersion: '1'}, stringData: {k: v}, status: {}}":  "{apiVersion: v1, kind: Secret, metadata: {name: a, " + labels + "}, data: {k: dg==}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}, aggregationRule: {}, rules: []}": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, " + labels + "}, aggregationRule: {}}",
	} {
		if got := request(parseOne(t, given), "", installed); fingerprint(got) != fingerprint(parseOne(t, want).Unstructured) || got.GetResourceVersion() != "" {
			t.Errorf("got %v, want %s", got.Object, want)
		}
	}
}

func TestReadFolder(t *testing.T) {
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
	dir := t.TempDir()
	for name, text := range map[string]string{
		RevisionFile: "r1\n", "dns/a.yaml": object, "user/app/deep/a.yaml": object, "user/twice.yaml": object, "user/bad.yaml": "{",
	} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	f := readFolder(dir)
	if got := f.objects[parseOne(t, object).ID()].File; got != "user/app/deep/a.yaml" || f.revision != "r1" {
		t.Errorf("got the object of %s, and revision %q", got, f.revision)
	}
	for addon, broken := range map[string]bool{"dns": false, "user/app": false, "user/twice.yaml": true, "user/bad.yaml": true} {
		if problem, found := f.addons[addon]; !found || (problem != nil) != broken {
			t.Errorf("%s: found %v, problem %v", addon, found, problem)
		}
	}
	if !readFolder(filepath.Join(dir, "absent")).broken() {
		t.Error("a missing folder must not count as an empty one")
	}
}
