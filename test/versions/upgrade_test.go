//go:build versions

package versions

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/test/harness"
	"github.com/kube-up/kube-up/test/operate/scenario"
)

// Each worker gets one replica, so that every drain evicts one.
const statefulSet = `
kind: StatefulSet
apiVersion: apps/v1
metadata: {name: db}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: ` + harness.Image + `, volumeMounts: [{name: data, mountPath: /data}]}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
`

// replica is one pod of the StatefulSet, with the file that it wrote under each version.
type replica struct {
	name  string
	uid   types.UID
	files map[string]string
}

func (r *replica) probe(t *testing.T, c *harness.Cluster, args ...string) (output string) {
	t.Helper()
	harness.Eventually(t, "a command in "+r.name, func() error {
		result := c.Kubectl(t, append([]string{"exec", r.name, "--", "/probe"}, args...)...)
		if output = result.Stdout; result.Status != 0 {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
	return output
}

// checkAndWrite wants a new pod, so that what it reads has come from the volume, and adds a file.
func (r *replica) checkAndWrite(t *testing.T, c *harness.Cluster, version string) {
	pod := c.AwaitPod(t, "default", r.name, corev1.PodRunning)
	if pod.UID == r.uid {
		t.Errorf("%s was not drained", r.name)
	}
	r.uid = pod.UID
	for path, want := range r.files {
		if got := r.probe(t, c, "read", path); got != want {
			t.Errorf("%s of %s holds %q, want %q", path, r.name, got, want)
		}
	}
	path := "/data/" + version
	r.files[path] = rand.Text()
	r.probe(t, c, "write", path, r.files[path])
}

func TestUpgradeThroughEveryMinor(t *testing.T) {
	pins := kubeversion.Pins()
	slices.Reverse(pins)
	c := harness.NewEnv(t).Up(t, "versions", "--nodes=2", "--kubernetes="+pins[0].Version)
	c.LoadWorkload(t)
	c.Apply(t, "default", statefulSet)
	replicas := []*replica{{name: "db-0", files: map[string]string{}}, {name: "db-1", files: map[string]string{}}}
	for i, pin := range pins {
		passed := t.Run(pin.Version, func(t *testing.T) {
			if i > 0 {
				t.Log(c.Must(t, "upgrade", fmt.Sprintf("--kubernetes=1.%d", pin.Minor())).Stderr)
			}
			scenario.CheckVersion(t, c, pin.Version)
			for _, r := range replicas {
				r.checkAndWrite(t, c, pin.Version)
			}
			c.Probe(t, c.Namespace(t))
		})
		if !passed {
			return
		}
	}
}
