//go:build extended

package legacy

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/harness"
)

// installedTree is an unpacked release, with the bash's scripts replaced.
func installedTree(t *testing.T, e *harness.Env) string {
	members := map[string][]byte{}
	for name, program := range ownBuild(t) {
		members["kubernetes/server/bin/"+name] = program
	}
	var tarball bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&tarball, gzip.NoCompression)
	if _, err := zip.Write(harness.Tar(t, members)); err != nil || zip.Close() != nil {
		t.Fatal(err)
	}
	const tree = "a release/kubernetes"
	e.WriteFile(t, tree+"/server/kubernetes-server-linux-"+runtime.GOARCH+".tar.gz", tarball.String())
	e.WriteFile(t, tree+"/cluster/kube-up.sh", "the bash")
	e.WriteFile(t, tree+"/cluster/common.sh", "a helper")
	e.WriteFile(t, tree+"/cluster/env.sh", "NUM_NODES=2\nKUBE_NODE_LABELS=tree=$(basename \"$KUBE_ROOT\")\n")
	e.Must(t, "install-scripts", tree)
	wantText(t, "the tree", read(t, e.Dir, tree, "cluster/common.sh")+read(t, e.Dir, tree, "cluster/kube-up.sh.orig"), "a helper", "the bash")
	return filepath.Join(e.Dir, tree)
}

func TestKubetestOrder(t *testing.T) {
	t.Parallel()
	const name = "e2e-test-prow"
	e := scriptEnv(t, "PROJECT=boskos-1", "KUBE_GCE_ZONE=", "KUBE_GCE_INSTANCE_PREFIX=", "CLUSTER_IP_RANGE=", "NODE_ACCELERATORS=", "KUBECTL_PATH=",
		"KUBE_RUNTIME_CONFIG=", "KUBE_CONFIG_FILE=", "NUM_NODES=", "KUBE_ENABLE_NODE_LOGGING=false", "LOG_DUMP_EXTRA_FILES=cl2-*")
	tree := installedTree(t, e)
	script := func(name string, args ...string) harness.Result {
		return e.RunProgram(t, nil, filepath.Join(tree, name), args...)
	}
	script("hack/e2e-internal/e2e-down.sh").Expect(t, 0, "nothing to remove", "Done")
	script("hack/e2e-internal/e2e-status.sh").Expect(t, 1)
	script("cluster/log-dump/log-dump.sh").Expect(t, 0, "no logs were collected")

	t.Log(script("hack/e2e-internal/e2e-up.sh").Expect(t, 0, "Using the Kubernetes build in "+tree, "Cluster validation succeeded"))
	script("hack/e2e-internal/e2e-status.sh").Expect(t, 0, "Server Version: "+ownVersion)
	script("cluster/kubectl.sh", "config", "current-context").Expect(t, 0, "boskos-1_"+name)
	script("cluster/kubectl.sh", "get", "pod", "absent").Expect(t, 1, "NotFound")
	workers := strings.Fields(script("cluster/kubectl.sh", "get", "nodes", "-l", "tree=kubernetes,!node-role.kubernetes.io/control-plane",
		"-o", "jsonpath={.items[*].metadata.name}").Expect(t, 0).Stdout)
	if len(workers) != 2 {
		t.Fatalf("cluster/env.sh asks for two labelled workers, but there are %q", workers)
	}

	c := e.Connect(t, name)
	secrets := plantSecrets(t, c)
	c.Must(t, "exec", workers[0], "--", "sh", "-c", "echo measured > /var/log/cl2-result.json")
	script("cluster/log-dump/log-dump.sh").Expect(t, 0)
	checkDump(t, filepath.Join(e.Dir, "_artifacts"), name+"-master", workers, secrets)
	wantText(t, "the extra file", read(t, e.Dir, "_artifacts", workers[0], "cl2-result.json"), "measured")

	validate := func(allowed string) harness.Result {
		return e.RunProgram(t, nil, "env", "KUBE_CONFIG_FILE=config-test.sh", "ALLOWED_NOTREADY_NODES="+allowed, filepath.Join(tree, "cluster/validate-cluster.sh"))
	}
	c.Kubectl(t, "drain", workers[1], "--ignore-daemonsets", "--delete-emptydir-data").Expect(t, 0)
	validate("").Expect(t, 0)
	c.Must(t, "fault", "power-off", workers[1])
	validate("").Expect(t, 1, workers[1])
	validate("1").Expect(t, 2, workers[1])

	c.Must(t, "fault", "power-off", name+"-master")
	script("hack/e2e-internal/e2e-status.sh").Expect(t, 1)
	script("cluster/log-dump/log-dump.sh", "dead", "gs://bucket/path").Expect(t, 0, "nothing is uploaded")
	checkDump(t, filepath.Join(e.Dir, "dead"), name+"-master", workers, secrets)

	script("hack/e2e-internal/e2e-down.sh").Expect(t, 0, "Done")
	wantNoClusters(t, e)
	if kubeconfig := read(t, e.Kubeconfig); strings.Contains(kubeconfig, name) {
		t.Errorf("the context is left:\n%s", kubeconfig)
	}
}

// plantSecrets returns texts that no log may hold: a Secret, a token, and a line of each of the cluster's keys.
func plantSecrets(t *testing.T, c *harness.Cluster) []string {
	const password = "correct-horse-battery"
	c.Kubectl(t, "create", "secret", "generic", "planted", "--from-literal=password="+password).Expect(t, 0)
	token := strings.TrimSpace(c.Kubectl(t, "create", "token", "default").Expect(t, 0).Stdout)
	secrets := []string{password, base64.StdEncoding.EncodeToString([]byte(password)), token, "PRIVATE KEY-----"}
	// A key's first line is much the same in all of them.
	keys := regexp.MustCompile(`PRIVATE KEY-----\\n[\w+/]+\\n([\w+/]{64})`).FindAllStringSubmatch(read(t, c.Env.Home, "clusters", c.Name, "state.json"), -1)
	if len(keys) == 0 {
		t.Error("found no keys to look for")
	}
	for _, key := range keys {
		secrets = append(secrets, key[1])
	}
	for encoded := range strings.FieldsSeq(c.Kubectl(t, "get", "secrets", "-n", "kube-system", "-o", "jsonpath={.items[*].data.token-secret}").Expect(t, 0).Stdout) {
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		secrets = append(secrets, encoded, string(plain))
	}
	return secrets
}

func checkDump(t *testing.T, dir, master string, workers, secrets []string) {
	t.Helper()
	const everywhere = "serial-1 kubelet containerd kube-proxy "
	layout := map[string]string{master: everywhere + "kube-master-configuration kube-apiserver kube-apiserver-audit kube-scheduler " +
		"kube-controller-manager cloud-controller-manager etcd etcd-events kube-addon-manager konnectivity-server"}
	for _, worker := range workers {
		layout[worker] = everywhere + "kube-node-configuration konnectivity-agent-*"
	}
	for machine, names := range layout {
		for name := range strings.FieldsSeq(names) {
			if found, _ := fs.Glob(os.DirFS(dir), machine+"/"+name+".log"); len(found) == 0 {
				t.Errorf("%s has no %s/%s.log", dir, machine, name)
			}
		}
	}
	wantText(t, "the audit log", read(t, dir, master, "kube-apiserver-audit.log"), `"kind":"Event"`)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content := read(t, path)
		for _, secret := range secrets {
			if strings.Contains(content, secret) {
				t.Errorf("%s holds the secret %q", path, secret)
			}
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}
