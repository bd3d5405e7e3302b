//go:build extended

package e2e

import (
	"bufio"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-up/kube-up/test/harness"
)

const (
	firstMaster = "first-master"
	firstWorker = "first-minion-1"

	// registryPassword is a secret setting, which must stay out of all that the tests search.
	registryPassword = "hunter2-of-the-registry"
	goodSettings     = "version: 1\nnodes: {count: 1}\nregistries: [{host: registry.example.test, username: me, password: " + registryPassword + "}]\n"
)

// TestMendedCluster makes its cluster by way of a failure, and then shares it.
func TestMendedCluster(t *testing.T) {
	t.Parallel()
	e := harness.NewEnv(t)
	// Only the API server itself reads the file.
	broken := e.WriteFile(t, "broken.yaml", goodSettings+"apiServer: {args: [--token-auth-file=/short.csv], files: [{path: /short.csv, content: one-column}]}\n")
	failed := e.Run(t, "up", "--name=first", "--config", broken)
	failed.Expect(t, 1, firstMaster+": kube-apiserver: keeps exiting", "Last lines of kube-apiserver on "+firstMaster, "/short.csv", "kube-up logs --name first", "kube-up up --name first")
	equal(t, "standard output", failed.Stdout, "")
	e.Must(t, "list").Expect(t, 0, "incomplete")
	e.Must(t, "logs", "--name=first", "failed")
	if log := read(t, filepath.Join(e.Dir, "failed", firstMaster, "kube-apiserver.log")); !strings.Contains(log, "/short.csv") {
		t.Errorf("the collected log does not give the cause:\n%s", log)
	}

	c := e.Up(t, "first", "--timeout=2m", "--config", e.WriteFile(t, "good.yaml", goodSettings+"apiServer: {args: [], files: []}\n"))
	c.LoadWorkload(t)
	c.Probe(t, "default")
	subtests{
		"ordinary pod":       testOrdinaryPod,
		"host-network pod":   testHostNetworkPod,
		"worker credentials": testWorkerCredentials,
		"host user":          testHostUser,
		"beside the Go API":  testBesideTheGoAPI,
	}.together(t, "shared", c)
	// The tests above put tokens on command lines themselves.
	t.Run("no secret shows", func(t *testing.T) { testNoSecretShows(t, c) })
}

func testBesideTheGoAPI(t *testing.T, first *harness.Cluster) {
	e, path := first.Env, filepath.Join(t.TempDir(), "apiuser")
	e.RunProgram(t, nil, "env", "CGO_ENABLED=0", "go", "-C", must(filepath.Abs("testdata/apiuser"))(t), "build", "-buildvcs=false", "-ldflags=-s", "-o", path).Expect(t, 0)
	program := e.Command(t.Context(), "env", "KUBE_UP_BINARY="+e.Binary, path, "second")
	program.Stderr = t.Output()
	proceed, lines := must(program.StdinPipe())(t), bufio.NewReader(must(program.StdoutPipe())(t))
	check(t, program.Start())
	t.Cleanup(func() { _ = program.Wait() })
	for _, want := range []string{"refused: true", "progress: true", "state: running", "second-master", "exit: 3", "up"} {
		equal(t, "the program's output", must(lines.ReadString('\n'))(t), want+"\n")
	}

	second := e.Connect(t, "second")
	e.Must(t, "list").Expect(t, 0, "first ", "second ")
	equal(t, "contexts", len(must(clientcmd.LoadFromFile(e.Kubeconfig))(t).Contexts), 2)
	equal(t, "the second cluster's nodes", second.Kubectl(t, "get", "nodes", "-o", "name").Stdout, "node/second-master\n")
	equal(t, "the masters' addresses", second.Status(t).Machines[0].Address, first.Status(t).Machines[0].Address)
	if _, err := as(t, second, "", string(first.Config.CertData)+string(first.Config.KeyData)).CoreV1().Nodes().List(t.Context(), all); err == nil {
		t.Error("one cluster accepts the other's administrator")
	}
	second.LoadWorkload(t)
	second.Probe(t, "default")
	e.WantUnpackedOnce(t, "probe", 3)

	used := footprintOf(t, e, "second")
	check(t, proceed.Close())
	equal(t, "the program's output", string(must(io.ReadAll(lines))(t)), "removed: true\n")
	used.isGone(t)
	if contexts := must(clientcmd.LoadFromFile(e.Kubeconfig))(t).Contexts; len(contexts) != 1 || contexts["kube-up-first"] == nil {
		t.Errorf("the contexts left are %v", contexts)
	}
	first.Must(t, "validate")
	// It shared its image's files with the cluster that has gone.
	first.Probe(t, first.Namespace(t))
}
