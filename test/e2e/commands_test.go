//go:build e2e

package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/internal/driver/components"
	"github.com/kube-up/kube-up/pkg/cluster"
	"github.com/kube-up/kube-up/test/harness"
)

func testKubectlStreams(t *testing.T, c *harness.Cluster) {
	c.Kubectl(t, "logs", "web").Expect(t, 0, "serving")
	c.Kubectl(t, "exec", "web", "--", "/probe", "read", "/etc/hostname").Expect(t, 0, "web")
	c.Kubectl(t, "exec", "web", "--", "/probe", "read", "/absent").Expect(t, 1, "no such file")

	forward := c.Env.Command(t.Context(), c.Env.Binary, "kubectl", "--", "port-forward", "web", ":8080")
	output := must(forward.StdoutPipe())(t)
	check(t, forward.Start())
	t.Cleanup(func() { _ = forward.Wait() })
	var address string
	must(fmt.Sscanf(must(bufio.NewReader(output).ReadString('\n'))(t), "Forwarding from %s", &address))(t)
	response := must(http.Get("http://" + address))(t)
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))(t)); !strings.HasPrefix(body, "served by web") {
		t.Errorf("the forwarded port answered %q", body)
	}
}

func testListAndStatus(t *testing.T, c *harness.Cluster) {
	c.Must(t, "validate").Expect(t, 0, "is usable")
	var list []cluster.Summary
	check(t, json.Unmarshal([]byte(c.Must(t, "list", "-o", "json").Stdout), &list))
	equal(t, "clusters", len(list), 1)
	equal(t, "the list", list[0], cluster.Summary{
		Name: c.Name, Provider: "local", Kubernetes: harness.Kubernetes(), Masters: 1, Workers: 2, State: "running", Created: list[0].Created,
	})
	c.Must(t, "status").Expect(t, 0, c.Config.Host, master, worker, victim, "coredns")
	harness.Eventually(t, "a status with no problems", func() error {
		if status := c.Status(t); !status.Usable {
			return fmt.Errorf("it has %q", status.Problems)
		}
		return nil
	})
	c.Must(t, "config", "--stored").Expect(t, 0, "--terminated-pod-gc-threshold=3")
}

func testCache(t *testing.T, c *harness.Cluster) {
	var caches []components.Contents
	check(t, json.Unmarshal([]byte(c.Must(t, "cache", "-o", "json").Stdout), &caches))
	if !slices.ContainsFunc(caches[0].Components, func(stored components.Stored) bool {
		return stored.Name == "kubernetes" && stored.Version == harness.Kubernetes() && stored.Size > 100<<20 && slices.Contains(stored.UsedBy, "cluster "+c.Name)
	}) {
		t.Errorf("the cluster's Kubernetes is not in use in %+v", caches)
	}
}

func testExec(t *testing.T, c *harness.Cluster) {
	equal(t, "the host name", shell(t, c, worker, "uname -n"), worker)
	result := c.Run(t, "exec", master, "--", "sh", "-c", `echo "$0"; echo err >&2; exit 7`, `a "b" $c`).Expect(t, 7)
	equal(t, "the two streams", [2]string{result.Stdout, result.Stderr}, [2]string{"a \"b\" $c\n", "err\n"})
	c.Run(t, "exec", master, "--", "no-such-program").Expect(t, 127)

	input := make([]byte, 3<<20)
	must(rand.Read(input))(t)
	for _, where := range []string{worker, "--network"} {
		echoed := c.Env.RunProgram(t, strings.NewReader(string(input)), c.Env.Binary, "exec", where, "--", "cat")
		equal(t, "binary input comes back from "+where, echoed.Status == 0 && echoed.Stdout == string(input), true)
	}
	c.Run(t, "exec", "--network", "--", "sh", "-c", "exit 9").Expect(t, 9)
	pod := must(c.Client.CoreV1().Pods("default").Get(t.Context(), "web", get))(t)
	service := must(c.Client.CoreV1().Services("default").Get(t.Context(), "web", get))(t)
	for _, address := range []string{pod.Status.PodIP + ":8080", service.Spec.ClusterIP} {
		c.Must(t, "exec", "--network", "--", "curl", "-sS", "--max-time", "60", "http://"+address).Expect(t, 0, "served by web")
	}
}

func testLoad(t *testing.T, c *harness.Cluster) {
	const image = "example.test/reloaded:1"
	namespace := c.Namespace(t)
	for _, release := range []string{"old", "new"} {
		archive := harness.WorkloadArchive(t, image, map[string][]byte{"release": []byte(release)})
		c.Env.RunProgram(t, strings.NewReader(string(archive)), c.Env.Binary, "load", "-").Expect(t, 0, image)
		pod := newPod(release)
		pod.Spec.Containers[0].Image = image
		must(c.Client.CoreV1().Pods(namespace).Create(t.Context(), pod, create))(t)
		c.AwaitPod(t, namespace, release, corev1.PodRunning)
		equal(t, "the image's content", c.Kubectl(t, "exec", "--namespace", namespace, release, "--", "/probe", "read", "/release").Stdout, release)
	}
	c.Run(t, "load", c.Env.WriteFile(t, "junk.tar", "not an archive")).Expect(t, 2, "junk.tar")
}

func testLogs(t *testing.T, c *harness.Cluster) {
	dir := t.TempDir()
	c.Must(t, "logs", dir)
	for _, name := range []string{master + "/kube-apiserver.log", master + "/etcd.log", master + "/serial-1.log", worker + "/kubelet.log", victim + "/kube-proxy.log"} {
		if read(t, filepath.Join(dir, name)) == "" {
			t.Errorf("%s is empty", name)
		}
	}
	for name, want := range map[string]string{"nftables.log": "table ", "images-containerd.log": "DIGEST"} {
		if report := read(t, filepath.Join(dir, worker, name)); !strings.Contains(report, want) {
			t.Errorf("%s lacks %q:\n%s", name, want, report)
		}
	}
	equal(t, "logs of the pod web", len(must(filepath.Glob(dir+"/*/pods/default_web_*/server/0.log"))(t)), 1)
}
