//go:build extended && linux

package apps

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/test/harness"
)

const (
	addonsMaster = "addons-master"
	// brokenManifest repeats a key on its fourth line.
	brokenManifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nmetadata: {name: b}\n"
)

// TestAddons changes one cluster step by step, so each step builds on those before it.
func TestAddons(t *testing.T) {
	t.Parallel()
	env := harness.NewEnv(t)
	dir := filepath.Join(env.Dir, "addons")
	check(t, os.CopyFS(dir, os.DirFS("testdata/addons")))
	config := env.WriteFile(t, "config.yaml", "konnectivity: {enabled: true, mode: grpc}\nkubeProxy: {runAs: daemonset}\n")
	c := env.Up(t, "addons", "--nodes=1", "--config", config, "--addons", dir)
	c.LoadWorkload(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T, *harness.Cluster)
	}{
		{"Formats", testFormats},
		{"Drift", testDrift},
		{"KubeProxyAsDaemonSet", func(t *testing.T, c *harness.Cluster) { testKubeProxy(t, c, "DaemonSet") }},
		{"Mesh", testMesh},
		{"KonnectivityGRPC", func(t *testing.T, c *harness.Cluster) { testTunnel(t, c, "grpc") }},
		{"BrokenFilePrunesNothing", testBrokenFilePrunesNothing},
		{"FailingAddonBlocksNoOther", testFailingAddonBlocksNoOther},
		{"ChangedFolder", testChangedFolder},
		{"Commands", testCommands},
		{"ChangedSettings", testChangedSettings},
		{"KonnectivityHTTPConnect", func(t *testing.T, c *harness.Cluster) { testTunnel(t, c, "http-connect") }},
		{"MeshIsPruned", testMeshIsPruned},
		// This is last, since its mirror pods can take a minute to appear.
		{"KubeProxyAsStaticPod", func(t *testing.T, c *harness.Cluster) { testKubeProxy(t, c, "Node") }},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, c) })
	}
}

func removeAddonFile(t *testing.T, c *harness.Cluster, name string) {
	check(t, os.RemoveAll(filepath.Join(c.Env.Dir, "addons", name)))
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: team}\ndata: {value: %s}\n", name, value)
}

// holds says why a ConfigMap of the namespace team does not have the value.
func holds(t *testing.T, c *harness.Cluster, name, value string) error {
	found, err := c.Client.CoreV1().ConfigMaps("team").Get(t.Context(), name, metav1.GetOptions{})
	if err == nil && found.Data["value"] != value {
		err = fmt.Errorf("the ConfigMap %s holds %v, want %s", name, found.Data, value)
	}
	return err
}

func addonStatus(t *testing.T, c *harness.Cluster, name string) addons.AddonStatus {
	all := c.Status(t).Addons
	if at := slices.IndexFunc(all, func(addon addons.AddonStatus) bool { return addon.Name == name }); at >= 0 {
		return all[at]
	}
	return addons.AddonStatus{}
}

func managerLog(t *testing.T, c *harness.Cluster, words ...string) {
	t.Helper()
	log := c.Must(t, "exec", addonsMaster, "--", "cat", "/var/log/kube-addon-manager.log").Stdout
	for line := range strings.Lines(log) {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return
		}
	}
	t.Errorf("no line of the manager's log has %q:\n%s", words, log)
}

func testFormats(t *testing.T, c *harness.Cluster) {
	for _, name := range []string{"unlabelled", "reconciled", "ensured", "listed"} {
		check(t, holds(t, c, name, "original"))
	}
	c.Kubectl(t, "get", "priorityclass", "listed", "-o=jsonpath={.metadata.managedFields[*]['manager','operation']}").Expect(t, 0, "kube-up-addons Apply")
	c.Must(t, "status").Expect(t, 0, "user/settings", "user/team.yml", "coredns", "storage-class")
}

func testDrift(t *testing.T, c *harness.Cluster) {
	s := space{t, c, "team"}
	s.kubectl("delete", "--wait=false", "configmap", "listed", "ensured").Expect(t, 0)
	for _, name := range []string{"listed", "ensured"} {
		harness.Eventually(t, name+" to come back", func() error { return holds(t, c, name, "original") })
	}
	s.kubectl("patch", "configmap", "ensured", "unlabelled", "reconciled", `--patch={"data":{"value":"edited"}}`).Expect(t, 0)
	for _, name := range []string{"unlabelled", "reconciled"} {
		harness.Eventually(t, name+" to be repaired", func() error { return holds(t, c, name, "original") })
	}
	check(t, holds(t, c, "ensured", "edited"))
}

// testBrokenFilePrunesNothing spoils a file on the master, where up never lets one get.
func testBrokenFilePrunesNothing(t *testing.T, c *harness.Cluster) {
	file := nodeconfig.AddonDir + "/user/settings/documents.yaml"
	write := func(content string) {
		c.Env.RunProgram(t, strings.NewReader(content), c.Env.Binary, "exec", "--name", c.Name, addonsMaster, "--",
			"sh", "-c", `cat >/etc/new && chown --reference="$0" /etc/new && mv /etc/new "$0"`, file).Expect(t, 0)
	}
	original := c.Must(t, "exec", addonsMaster, "--", "cat", file).Stdout
	before, err := c.Client.CoreV1().ConfigMaps("team").Get(t.Context(), "unlabelled", metav1.GetOptions{})
	check(t, err)

	write(brokenManifest)
	untilResult(t, 0, "documents.yaml:4", func() harness.Result { return c.Run(t, "status") })
	write(original)
	c.Must(t, "validate")
	after, err := c.Client.CoreV1().ConfigMaps("team").Get(t.Context(), "unlabelled", metav1.GetOptions{})
	if err != nil || after.UID != before.UID {
		t.Errorf("the ConfigMap did not last: %v", err)
	}
}

func testFailingAddonBlocksNoOther(t *testing.T, c *harness.Cluster) {
	c.Env.WriteFile(t, "addons/a-typo.yaml", strings.Replace(configMap("typo", "x"), "\ndata:", "\ndada:", 1))
	c.Env.WriteFile(t, "addons/b-invalid.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: invalid}\nspec: {ports: [{port: 70000}]}\n")
	c.Env.WriteFile(t, "addons/sound.yaml", configMap("sound", "applied"))
	defer removeAddonFile(t, c, "a-typo.yaml")
	defer removeAddonFile(t, c, "b-invalid.yaml")

	c.Run(t, "up").Expect(t, 1, "cannot become usable", ".yaml:1")
	// up gives up at the first rejection, which may come before the sound addon's turn.
	harness.Eventually(t, "the sound addon", func() error {
		if sound := addonStatus(t, c, "user/sound.yaml"); !sound.Healthy {
			return fmt.Errorf("it is %+v", sound)
		}
		return holds(t, c, "sound", "applied")
	})
	for name, cause := range map[string]string{"user/a-typo.yaml": "dada", "user/b-invalid.yaml": "70000"} {
		harness.Eventually(t, name+" to be rejected", func() error {
			if status := addonStatus(t, c, name); !status.Rejected || !strings.Contains(status.Message, name+":1") || !strings.Contains(status.Message, cause) {
				return fmt.Errorf("it is %+v", status)
			}
			return nil
		})
	}
}

func testChangedFolder(t *testing.T, c *harness.Cluster) {
	c.Apply(t, "team", strings.Replace(configMap("bystander", "mine"), "{name", "{labels: {addonmanager.kubernetes.io/mode: Reconcile}, name", 1))
	c.Env.WriteFile(t, "addons/settings/documents.yaml", configMap("unlabelled", "changed"))
	removeAddonFile(t, c, "settings/nested")
	c.Must(t, "up")

	check(t, holds(t, c, "unlabelled", "changed"))
	check(t, holds(t, c, "ensured", "edited"))
	check(t, holds(t, c, "bystander", "mine"))
	check(t, gone(c.Client.CoreV1().ConfigMaps("team").Get(t.Context(), "reconciled", metav1.GetOptions{})))
	check(t, gone(c.Client.SchedulingV1().PriorityClasses().Get(t.Context(), "listed", metav1.GetOptions{})))
	managerLog(t, c, "pruned", "PriorityClass", "no manifest defines it")
	managerLog(t, c, "repaired", "unlabelled", "changed or deleted")
}

func testCommands(t *testing.T, c *harness.Cluster) {
	type row struct {
		Name, Health string
		Enabled      bool
	}
	wantListed := func(wanted ...row) {
		t.Helper()
		var rows []row
		check(t, json.Unmarshal([]byte(c.Must(t, "addons", "list", "-o", "json").Stdout), &rows))
		for _, want := range wanted {
			if !slices.Contains(rows, want) {
				t.Errorf("want %v among %v", want, rows)
			}
		}
	}
	limits := c.Client.CoreV1().LimitRanges("default")
	c.Must(t, "addons", "enable", "limit-range")
	_, err := limits.Get(t.Context(), "limits", metav1.GetOptions{})
	check(t, err)
	wantListed(row{"limit-range", "healthy", true}, row{"user/settings", "healthy", true}, row{"metrics-server", "", false})
	c.Must(t, "addons", "render", "--addons=addons").Expect(t, 0, "name: unlabelled", "name: coredns")
	c.Must(t, "addons", "render", "limit-range").Expect(t, 0, "kind: LimitRange")

	c.Must(t, "addons", "disable", "limit-range")
	check(t, gone(limits.Get(t.Context(), "limits", metav1.GetOptions{})))
	wantListed(row{"limit-range", "", false})
	c.Run(t, "addons", "enable", "dashboard").Expect(t, 2, "dashboard", "metrics-server")
}

func testKubeProxy(t *testing.T, c *harness.Cluster, owner string) {
	wantKubeProxies(t, c, owner)
	c.Probe(t, c.Namespace(t))
}

// wantKubeProxies waits until each of the two nodes has one kube-proxy, whose owner is of the kind.
func wantKubeProxies(t *testing.T, c *harness.Cluster, owner string) {
	harness.Eventually(t, "kube-proxy to belong to a "+owner, func() error {
		pods, err := c.Client.CoreV1().Pods("kube-system").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var owners []string
		for _, pod := range pods.Items {
			if strings.HasPrefix(pod.Name, "kube-proxy") {
				owners = append(owners, pod.OwnerReferences[0].Kind)
			}
		}
		if !slices.Equal(owners, []string{owner, owner}) {
			return fmt.Errorf("the owners are %v", owners)
		}
		return nil
	})
}

func testChangedSettings(t *testing.T, c *harness.Cluster) {
	c.Must(t, "up", "--config", c.Env.WriteFile(t, "changes.yaml", "konnectivity: {mode: http-connect}\nkubeProxy: {runAs: static-pod}\n"))
}
