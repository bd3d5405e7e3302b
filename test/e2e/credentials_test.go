//go:build extended

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-up/kube-up/internal/wire/pki"
	"github.com/kube-up/kube-up/test/harness"
)

// Every address here is inside the test's own cluster.
const (
	gateway     = "10.128.0.1"
	metadataURL = "http://" + gateway + "/computeMetadata/v1/"
	cloudURL    = "http://" + gateway + ":81/instances"
	podToken    = "/var/run/secrets/kubernetes.io/serviceaccount/token"
)

func addressOf(t *testing.T, c *harness.Cluster, machine string) string {
	return must(c.Client.CoreV1().Nodes().Get(t.Context(), machine, get))(t).Status.Addresses[0].Address
}

func masterAgent(t *testing.T, c *harness.Cluster) string {
	return "https://" + addressOf(t, c, firstMaster) + ":10990/v1/"
}

// podOn starts a pod, and returns a function that has it ask for a URL.
func podOn(t *testing.T, c *harness.Cluster, machine string, hostNetwork bool) func(...string) harness.Result {
	namespace, pod := c.Namespace(t), newPod("asker")
	pod.Spec.NodeName, pod.Spec.HostNetwork = machine, hostNetwork
	must(c.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, create))(t)
	c.AwaitPod(t, namespace, pod.Name, corev1.PodRunning)
	return func(args ...string) harness.Result {
		return c.Kubectl(t, append([]string{"exec", "--namespace", namespace, pod.Name, "--", "/probe", "ask"}, args...)...)
	}
}

func refusedByComponents(t *testing.T, c *harness.Cluster, ask func(...string) harness.Result) {
	masterAddress, workerAddress := addressOf(t, c, firstMaster), addressOf(t, c, firstWorker)
	ask("https://10.0.0.1/version").Expect(t, 0, "200 OK")
	ask("https://10.0.0.1/api/v1/namespaces/kube-system/secrets", podToken).Expect(t, 0, "403 Forbidden")
	ask("https://"+workerAddress+":10250/pods").Expect(t, 0, "401 Unauthorized")
	ask("https://"+workerAddress+":10250/pods", podToken).Expect(t, 0, "403 Forbidden")
	ask("http://"+workerAddress+":10255/pods").Expect(t, 0, "connection refused")
	for _, url := range []string{"https://" + masterAddress + ":2379/version", "https://" + masterAddress + ":2380/members", masterAgent(t, c) + "status"} {
		ask(url).Expect(t, 0, "no answer")
	}
	for _, port := range []string{"10257", "10258", "10259"} {
		ask("https://"+masterAddress+":"+port+"/metrics", podToken).Expect(t, 0, "403 Forbidden")
	}
}

func testOrdinaryPod(t *testing.T, c *harness.Cluster) {
	for _, machine := range []string{firstMaster, firstWorker} {
		ask := podOn(t, c, machine, false)
		ask(metadataURL+"instance/name").Expect(t, 0, "connection refused")
		ask(cloudURL).Expect(t, 0, "connection refused")
		if machine == firstWorker {
			refusedByComponents(t, c, ask)
		}
	}
}

// curlAgent calls the master's agent from the worker, with a certificate and key.
func curlAgent(t *testing.T, c *harness.Cluster, pair pki.KeyPair, path string, args ...string) harness.Result {
	const script = `file=$(mktemp); cat >"$file"; curl -sS --insecure --max-time 60 --cert "$file" -w ' %{http_code}' "$@"`
	command := append([]string{"exec", "--name", c.Name, firstWorker, "--", "sh", "-c", script, "curl", masterAgent(t, c) + path}, args...)
	return c.Env.RunProgram(t, strings.NewReader(pair.Cert+pair.Key), c.Env.Binary, command...)
}

type agentStore struct {
	Config  struct{ ClusterID string }
	Secrets struct {
		BootstrapToken string
		Certificates   map[string]pki.KeyPair
		Roots          *pki.Roots
	}
}

func storeOf(t *testing.T, c *harness.Cluster, machine string) (store agentStore) {
	check(t, json.Unmarshal([]byte(shell(t, c, machine, "cat /var/lib/kube-up/agent.json")), &store))
	return store
}

func testHostNetworkPod(t *testing.T, c *harness.Cluster) {
	ask := podOn(t, c, firstWorker, true)
	refusedByComponents(t, c, ask)
	ask(cloudURL).Expect(t, 0, "403 Forbidden")

	// It gets its machine's identity token, which has been spent on the agent's key.
	store := storeOf(t, c, firstWorker)
	answer := ask(metadataURL+"instance/service-accounts/default/identity?format=full&audience=kube-up:join:"+store.Config.ClusterID).Expect(t, 0, "200 OK")
	join := must(json.Marshal(map[string]string{"identityToken": strings.TrimPrefix(answer.Stdout, "200 OK\n")}))(t)
	curlAgent(t, c, store.Secrets.Certificates["agent-api"], "join", "--data", string(join)).Expect(t, 0, "has already joined, with another key")
}

func testWorkerCredentials(t *testing.T, c *harness.Cluster) {
	ctx, core := t.Context(), asKubelet(t, c, firstWorker).CoreV1()
	must(c.Client.CoreV1().Secrets("default").Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "unused"}}, create))(t)
	label := func(node, key string) error {
		_, err := core.Nodes().Patch(ctx, node, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:""}}}`, key), metav1.PatchOptions{})
		return err
	}
	only := func(_ any, err error) error { return err }
	check(t, label(firstWorker, "mine"))
	for what, err := range map[string]error{
		"read a Secret that none of its pods uses": only(core.Secrets("default").Get(ctx, "unused", get)),
		"list Secrets":          only(core.Secrets("kube-system").List(ctx, all)),
		"create a pod":          only(core.Pods("default").Create(ctx, newPod("mine"), create)),
		"change another Node":   label(firstMaster, "mine"),
		"call itself a master":  label(firstWorker, "node-role.kubernetes.io/control-plane"),
		"forget that it joined": core.ConfigMaps("kube-system").DeleteCollection(ctx, metav1.DeleteOptions{}, all),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("a kubelet must be forbidden to %s, but got %v", what, err)
		}
	}

	store := storeOf(t, c, firstWorker)
	if store.Secrets.Roots != nil {
		t.Error("a worker holds the authorities' keys")
	}
	own := store.Secrets.Certificates["agent-api"]
	curlAgent(t, c, own, "images").Expect(t, 0, harness.Image, " 200")
	for _, call := range [][]string{{"status"}, {"backup"}, {"exec", "-d{}"}, {"apply", "-d{}"}, {"images", "-d{}"}, {"tunnel", "-d{}"}} {
		curlAgent(t, c, own, call[0], call[1:]...).Expect(t, 0, " 403")
	}
	kubelet := shell(t, c, firstWorker, "cat "+kubeletClientFile)
	curlAgent(t, c, pki.KeyPair{Cert: kubelet}, "images").Expect(t, 0, " 403")
	shell(t, c, firstWorker, fmt.Sprintf("! curl -s --insecure --max-time 60 --cert %s https://%s:2379/version", kubeletClientFile, addressOf(t, c, firstMaster)))
}

func testHostUser(t *testing.T, c *harness.Cluster) {
	asUser := func(args ...string) harness.Result {
		return c.Env.RunProgram(t, nil, "setpriv", append([]string{"--reuid=54321", "--regid=54321", "--clear-groups", "--"}, args...)...)
	}
	check(t, os.Chmod(c.Env.Dir, 0o755))
	used := footprintOf(t, c.Env, c.Name)
	asUser("ls", filepath.Dir(used.dir)).Expect(t, 0, c.Name)
	asUser("ls", used.dir).Expect(t, 2, "Permission denied")
	asUser("cat", c.Env.Kubeconfig).Expect(t, 1, "Permission denied")
	asUser("curl", "-sS", "--insecure", c.Config.Host+"/api/v1/secrets").Expect(t, 0, "Forbidden")
	// No process shows its machine's files, its environment or its network.
	const script = `for p; do test -r $p/root/ && echo $p/root; head -c1 $p/environ && echo $p/environ; readlink $p/ns/net; done 2>/dev/null; true`
	equal(t, "what a host user can open", asUser(append([]string{"sh", "-c", script, "sh"}, used.processes...)...).Expect(t, 0).Stdout, "")
}

func testNoSecretShows(t *testing.T, c *harness.Cluster) {
	token := storeOf(t, c, firstWorker).Secrets.BootstrapToken
	key := strings.Split(string(c.Config.KeyData), "\n")[1]
	secret := regexp.MustCompile(strings.Join([]string{
		"PRIVATE KEY", `eyJ[\w-]{10,}\.[\w-]{10,}\.`, registryPassword, token[7:], regexp.QuoteMeta(key),
		regexp.QuoteMeta(base64.StdEncoding.EncodeToString(c.Config.KeyData)[:80]),
	}, "|"))
	search := func(where, text string) {
		if found := secret.FindString(text); found != "" {
			t.Errorf("%s shows a secret that starts with %.12q", where, found)
		}
	}
	for _, machine := range []string{firstMaster, firstWorker} {
		search("the metadata of "+machine, c.Must(t, "exec", machine, "--", "curl", "-sS", "-H", "Metadata-Flavor: Google", metadataURL+"?recursive=true").
			Expect(t, 0, "kube-up-config", "registry.example.test").Stdout)
	}
	for _, process := range footprintOf(t, c.Env, c.Name).processes {
		command, _ := os.ReadFile(process + "/cmdline")
		environ, _ := os.ReadFile(process + "/environ")
		search("the process "+string(command), string(command)+string(environ))
	}
	search("the pods' specs", c.Kubectl(t, "get", "pods,configmaps", "-A", "-o", "yaml").Expect(t, 0).Stdout)

	// Even a program that logs its credentials does not get them collected.
	shell(t, c, firstWorker, "(cat "+kubeletClientFile+" /var/lib/kube-proxy/kubeconfig; echo 'Bearer "+token+"'; echo the end) >/var/log/careless.log")
	dir := t.TempDir()
	c.Must(t, "logs", dir)
	if log := read(t, filepath.Join(dir, firstWorker, "careless.log")); !strings.HasSuffix(log, "the end\n") || !strings.Contains(log, "client-key-data: [redacted]") {
		t.Error("careless.log was not collected whole, less its keys")
	}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			search(path, read(t, path))
		}
		return err
	}))
}
