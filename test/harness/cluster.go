package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-up/kube-up/internal/driver/health"
	"github.com/kube-up/kube-up/pkg/cluster"
)

// Cluster is a cluster of an Env.
type Cluster struct {
	Env    *Env
	Name   string
	Config *rest.Config
	Client kubernetes.Interface
}

// Up runs kube-up up for the named cluster, and connects to it.
func (e *Env) Up(t testing.TB, name string, args ...string) *Cluster {
	t.Helper()
	e.Must(t, append([]string{"up", "--name", name}, args...)...)
	return e.Connect(t, name)
}

// Connect returns a cluster that exists, with its current credentials.
func (e *Env) Connect(t testing.TB, name string) *Cluster {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(e.Must(t, "kubeconfig", "--name", name).Stdout))
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	return &Cluster{Env: e, Name: name, Config: config, Client: kubernetes.NewForConfigOrDie(config)}
}

// Run runs a kube-up command on the cluster.
func (c *Cluster) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return c.Env.Run(t, append([]string{"--name=" + c.Name}, args...)...)
}

// Must is Run for a command that must succeed.
func (c *Cluster) Must(t testing.TB, args ...string) Result {
	t.Helper()
	return c.Run(t, args...).Expect(t, 0)
}

// Kubectl runs kube-up kubectl.
func (c *Cluster) Kubectl(t testing.TB, args ...string) Result {
	t.Helper()
	return c.Run(t, append([]string{"kubectl", "--"}, args...)...)
}

// Apply applies manifests with kubectl.
func (c *Cluster) Apply(t testing.TB, namespace, manifests string) {
	t.Helper()
	c.Env.RunProgram(t, strings.NewReader(manifests), c.Env.Binary, "kubectl", "--name", c.Name, "--", "apply", "--namespace", namespace, "-f", "-").Expect(t, 0)
}

// Status returns what kube-up status prints as JSON.
func (c *Cluster) Status(t testing.TB) (status cluster.Status) {
	t.Helper()
	if err := json.Unmarshal([]byte(c.Must(t, "status", "-o", "json").Stdout), &status); err != nil {
		t.Fatal(err)
	}
	return status
}

// Namespace makes a namespace in which pods can be created at once.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	namespace, err := c.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	Eventually(t, "the default service account", func() error {
		_, err := c.Client.CoreV1().ServiceAccounts(namespace.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return namespace.Name
}

// AwaitPod waits until a pod has succeeded or, if the phase is Running, is ready.
func (c *Cluster) AwaitPod(t testing.TB, namespace, name string, phase corev1.PodPhase) (pod *corev1.Pod) {
	t.Helper()
	Eventually(t, fmt.Sprintf("pod %s/%s to be %s", namespace, name, phase), func() (err error) {
		if pod, err = c.Client.CoreV1().Pods(namespace).Get(context.Background(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		if pod.Status.Phase == corev1.PodFailed && phase != corev1.PodFailed {
			t.Fatalf("pod %s failed: %s", name, c.Kubectl(t, "logs", "--namespace", namespace, name))
		}
		if pod.Status.Phase != phase || phase == corev1.PodRunning && !health.IsReady(pod) {
			return fmt.Errorf("its status is %s", pod.Status.String())
		}
		return nil
	})
	return pod
}
