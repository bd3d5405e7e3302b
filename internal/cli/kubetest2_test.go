package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
)

// bareHost leaves the deployer no tester, tree, project or variable, and fails the test if it writes a file or makes a
// request. It returns the address of the server that stands for the network.
func bareHost(t *testing.T) string {
	dir := t.TempDir()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was requested", r.URL)
		http.NotFound(w, r)
	}))
	t.Chdir(dir)
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
	}
	for name, value := range map[string]string{
		"HOME": dir, "PATH": dir, "KUBE_UP_HOME": dir + "/home", "KUBECONFIG": dir + "/kubeconfig", "KUBE_UP_CACHE": dir + "/cache",
		"KUBE_UP_ISOLATED": "1", "KUBE_UP_SOURCES": "conda,go", "KUBE_UP_MIRROR": server.URL,
	} {
		t.Setenv(name, value)
	}
	t.Cleanup(func() {
		server.Close()
		if made, _ := os.ReadDir(dir); len(made) > 0 {
			t.Errorf("%v was created", made)
		}
	})
	return server.URL
}

func runDeployer(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	status = (&app{stdin: strings.NewReader(""), stdout: &out, stderr: &errOut}).run(t.Context(), append([]string{deployerName}, args...))
	return status, out.String(), errOut.String()
}

// wantDeployer runs a line. Each text must appear exactly once, or with a leading ! never.
func wantDeployer(t *testing.T, line string, wantStatus int, texts ...string) {
	t.Helper()
	args, err := shellquote.Split(line)
	if err != nil {
		t.Fatal(err)
	}
	status, stdout, stderr := runDeployer(t, args...)
	if status != wantStatus || status != 0 && stdout != "" {
		t.Errorf("%s: want status %d, got %d\n%s%s", line, wantStatus, status, stdout, stderr)
	}
	for _, text := range texts {
		text, banned := strings.CutPrefix(text, "!")
		if count := strings.Count(stdout+stderr, text); banned && count != 0 || !banned && count != 1 {
			t.Errorf("%s: %q appears %d times in\n%s%s", line, text, count, stdout, stderr)
		}
	}
}

func TestDeployerDryRun(t *testing.T) {
	server := bareHost(t)
	for line, texts := range map[string][]string{
		"": {"Settings:", "Steps:", "!  Up ", "!warning"},
		"; --up ; '' --down --run-id a --test exec ; -- echo '$KUBETEST2_RUN_ID' ;":                                   {"bring up cluster kt2-a on the provider local", `run echo a \;`, "remove cluster kt2-a", "!would refuse"},
		"--test ginkgo --pre-test-cmd=a,b --post-test-cmd=c -- --focus-regex=x":                                       {"IsUp", "run a b", "run c\n", "run kubetest2-tester-ginkgo --focus-regex=x", "--test: kubetest2-tester-ginkgo is not on PATH"},
		"--up --num-nodes 7 --feature-gates AllBeta=true --node-size e2-standard-4":                                   {"7 workers", "\n  featureGates:\n    AllBeta: true", "machineType: e2-standard-4"},
		"--up --kubernetes-version " + server + "/ci/latest.txt":                                                      {"kubernetes: " + server + "/ci/latest.txt", "!Using Kubernetes"},
		"--up --kubernetes-version https://dl.k8s.io/ci/latest-1.36.txt":                                              {"and Kubernetes https://dl.k8s.io/ci/latest-1.36.txt"},
		"--up --kubernetes ci/latest-1.99":                                                                            {"kubernetes: ci/latest-1.99"},
		"--up --env KUBERNETES_RELEASE=v1.35.1":                                                                       {"kubernetes: v1.35.1", "!warning"},
		"--up --build --repo-root /absent --kubernetes-version v1.35.1":                                               {"kubernetes: /absent", "--kubernetes-version: ignored", "/absent has no Makefile"},
		"--up --build --repo-root /src/cloud-provider-gcp":                                                            {"is cloud-provider-gcp"},
		"--down --from base --kubernetes-version v1.35.1":                                                             {"--from, --kubernetes-version: ignored"},
		"--up --num-nodes 2 --env NUM_NODES=5":                                                                        {"--num-nodes: ignored: NUM_NODES is given too", "5 workers"},
		"--up --set NUM_WINDOWS_NODES=2":                                                                              {"would refuse", "no Windows nodes"},
		"--up --from base":                                                                                            {"snapshot base"},
		"--up --env KUBE_CLUSTER_INITIALIZATION_TIMEOUT=900":                                                          {"within 40m0s", "!warning"},
		"--up --env OVERRIDE_CONTEXT=a,KUBECTL_PATH=/b":                                                               {"KUBECTL_PATH, OVERRIDE_CONTEXT: ignored"},
		"--up --gcp-zone us-west1-a --gcp-project p":                                                                  {"--gcp-zone (KUBE_GCE_ZONE), --gcp-project (PROJECT): ignored"},
		"--up --test exec -- e2e.test --provider gce":                                                                 {"--provider=skeleton"},
		"--up --provider gce":                                                                                         {"e2eFirewalls: true", "--gcp-project", "!would refuse"},
		"--up --provider gce --legacy-mode":                                                                           {"--gcp-project: the job expects a project"},
		"--up --provider gce --env KUBE_IMAGE_FAMILY=cos-1-lts":                                                       {"!warning"},
		"--up --provider gce --node-accelerators type=a100,count=2":                                                   {"a100: 2", "!would refuse"},
		"--up --provider gce --target-build-arch linux/arm64 --master-size t2a-standard-2 --node-size t2a-standard-2": {"!would refuse"},
	} {
		wantDeployer(t, "--dry-run "+line, 0, texts...)
	}
}

func TestDeployerDryRunHidesSecrets(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(file, []byte("registries:\n- {host: example.test, username: me, password: sesame}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	bareHost(t)
	wantDeployer(t, "--dry-run --up --config "+file, 0, "example.test", "!sesame")
}

func TestIdleFlagsSaySoOnce(t *testing.T) {
	bareHost(t)
	flags := strings.Fields(`--legacy-mode --boskos-location=http://boskos --boskos-resource-type=gpu-project --boskos-acquire-timeout-seconds=1
		--boskos-heartbeat-interval-seconds=1 --enable-compute-api --enable-pod-security-policy --strategy=make --stage=gs://b/ci --image-location=r
		--update-latest --repo-root=/src --node-scopes=a --node-service-account=a --create-custom-network --add_dir_header --alsologtostderr=true
		--log_backtrace_at=a.go:1 --log_dir=logs --log_file_max_size=1 --logtostderr=false --one_output --skip_headers --skip_log_headers
		--stderrthreshold=INFO --vmodule=a=1 --target-build-arch=linux/` + runtime.GOARCH)
	texts := []string{"!would refuse"}
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		texts = append(texts, name)
	}
	wantDeployer(t, "--dry-run --up "+strings.Join(append(flags, flags...), " "), 0, texts...)
}

func TestDeployerRefusesWhatWouldChangeTheTest(t *testing.T) {
	tree := t.TempDir()
	for name, content := range map[string]string{"go.mod": "module k8s.io/cloud-provider-gcp\n", "Makefile": ""} {
		if err := os.WriteFile(filepath.Join(tree, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	bareHost(t)
	for line, text := range map[string]string{
		"--node-accelerators type=a100,count=2":            "--node-accelerators (NODE_ACCELERATORS)",
		"--ingress-gce-image example.test/glbc":            "--ingress-gce-image",
		"--env NUM_WINDOWS_NODES=3":                        "NUM_WINDOWS_NODES",
		"--env KUBE_COS_INSTALL_CONTAINERD_VERSION=v2.1.5": "KUBE_COS_INSTALL_CONTAINERD_VERSION",
		"--down --env KUBE_DELETE_NODES=false":             "KUBE_DELETE_NODES",
		"--target-build-arch linux/s390x":                  "--target-build-arch",
		"--build --repo-root " + tree:                      "is cloud-provider-gcp",
		"--test ginkgo":                                    "kubetest2-tester-ginkgo is not on PATH",
	} {
		wantDeployer(t, "--up "+line, exitUsage, text)
		wantDeployer(t, "--dry-run --up "+line, 0, "A real run would refuse", text)
	}
	wantDeployer(t, "--dry-run --up --env NUM_WINDOWS_NODES=0", 0, "!would refuse")
}

func TestDeployerMistakes(t *testing.T) {
	bareHost(t)
	for line, text := range map[string]string{
		"--up true":            "true is before it",
		"--up -- kubectl":      "--test",
		"--test exec -- ;":     "needs a command",
		"--num-nodes many":     "NUM_NODES (--num-nodes)",
		"--cloud-provider gce": "CLOUD_PROVIDER_FLAG (--cloud-provider)",
		"--env KUBE_ENABLE_CLUSTER_AUTOSCALER=true": "KUBE_ENABLE_CLUSTER_AUTOSCALER (--env)",
		"--env NUM_NODES":                           "--env: ",
		"--env LOG_DUMP_SYSTEMD_JOURNAL=maybe":      "LOG_DUMP_SYSTEMD_JOURNAL",
		"--kubernetes-version v1.20.0":              "(--kubernetes-version)",
		"--kubernetes-version gs://b/ci/latest.txt": "--kubernetes-version",
		"--build --kubernetes 1.35":                 "none of the others",
		"--timeout -1s":                             "--timeout",
	} {
		wantDeployer(t, "--dry-run "+line, exitUsage, text)
	}
}
