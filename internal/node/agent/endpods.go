//go:build linux

package agent

import (
	"context"
	"fmt"
	"log"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubelettypes "k8s.io/kubelet/pkg/types"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// The kubelet's own graceful shutdown needs systemd, and leaves every pod Failed. So the agent ends the containers
// itself, as the kubelet would, and Kubernetes sees no more than a reboot.

const (
	// The kubelet notes on each container what it takes to end it without the API.
	graceAnnotation   = "io.kubernetes.pod.terminationGracePeriod"
	preStopAnnotation = "io.kubernetes.container.preStopHandler"
	portsAnnotation   = "io.kubernetes.container.ports"

	// leastGrace is what a container gets after its signal, however long its hook took.
	leastGrace       = 2 * time.Second
	criticalPriority = 2_000_000_000
	killedStatus     = 137
	// runtimeTimeout outwaits a containerd that is just starting.
	runtimeTimeout = 20 * time.Second
)

// runningPod is a pod as the runtime has it.
type runningPod struct {
	name       string
	containers []*cri.Container
	// spec is nil if the API did not give it.
	spec *corev1.PodSpec
}

// endPods returns once the stage's pods have ended.
func (a *agent) endPods(ctx context.Context, s *stage) {
	_, conn, err := dialContainerd(ctx)
	if err != nil {
		s.fail(err)
		return
	}
	defer conn.Close()
	runtime := cri.NewRuntimeServiceClient(conn)
	pods, err := listRunningPods(ctx, runtime)
	if err != nil {
		s.fail(fmt.Errorf("listing the containers: %w", err))
		return
	}
	if len(pods) > 0 {
		if err := a.addSpecs(ctx, pods); err != nil {
			log.Printf("ending the pods without knowing their priorities and sidecars: %v", err)
		}
	}
	ender{stage: s, runtime: runtime, address: a.machine.Address.String(), hostMounts: a.store.get().Config.Spec.Local.Mounts}.endAll(ctx, pods)
}

// listRunningPods leaves out kube-up's own, which have nothing to save and serve the others until the power goes.
func listRunningPods(ctx context.Context, runtime cri.RuntimeServiceClient) (pods map[string]*runningPod, err error) {
	ctx, cancel := context.WithTimeout(ctx, runtimeTimeout)
	defer cancel()
	var list *cri.ListContainersResponse
	running := &cri.ContainerFilter{State: &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}}
	err = retry(ctx, apiPollInterval, logError, func() (err error) {
		list, err = runtime.ListContainers(ctx, &cri.ListContainersRequest{Filter: running})
		return err
	})
	pods = map[string]*runningPod{}
	for _, container := range list.GetContainers() {
		namespace := container.Labels[kubelettypes.KubernetesPodNamespaceLabel]
		if namespace == metav1.NamespaceSystem && container.Image.GetUserSpecifiedImage() == nodeconfig.BaseImage {
			continue
		}
		name := namespace + "/" + container.Labels[kubelettypes.KubernetesPodNameLabel]
		if pods[name] == nil {
			pods[name] = &runningPod{name: name}
		}
		pods[name].containers = append(pods[name].containers, container)
	}
	return pods, err
}

func (a *agent) addSpecs(ctx context.Context, pods map[string]*runningPod) error {
	ctx, cancel := context.WithTimeout(ctx, ownNodeTimeout)
	defer cancel()
	asKubelet, err := clientcmd.BuildConfigFromFlags("", kubeletKubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(asKubelet)
	if err != nil {
		return err
	}
	here := fields.OneTermEqualSelector("spec.nodeName", a.machine.Name).String()
	list, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: here, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	for _, listed := range list.Items {
		if pod := pods[listed.Namespace+"/"+listed.Name]; pod != nil {
			pod.spec = &listed.Spec
		}
	}
	return nil
}

func (p *runningPod) isCritical() bool {
	if p.spec == nil || p.spec.Priority == nil {
		return strings.HasPrefix(p.name, metav1.NamespaceSystem+"/")
	}
	return *p.spec.Priority >= criticalPriority
}

// sidecarRank is 0 for a container that is signalled at once. Sidecars follow, the one that started last first.
func (p *runningPod) sidecarRank(container *cri.Container) int {
	if p.spec == nil {
		return 0
	}
	for i, init := range p.spec.InitContainers {
		if init.Name == container.Metadata.GetName() && init.RestartPolicy != nil && *init.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			return len(p.spec.InitContainers) - i
		}
	}
	return 0
}

func (p *runningPod) runsToCompletion(container *cri.Container) bool {
	if p.spec == nil || p.spec.RestartPolicy != corev1.RestartPolicyAlways {
		return true
	}
	isIt := func(init corev1.Container) bool { return init.Name == container.Metadata.GetName() }
	return slices.ContainsFunc(p.spec.InitContainers, isIt) && p.sidecarRank(container) == 0
}

// ender ends the pods of one stage.
type ender struct {
	*stage
	runtime cri.RuntimeServiceClient
	// address is the machine's, and so that of the pods on its network.
	address    string
	hostMounts []config.Mount
}

func (e ender) endAll(ctx context.Context, pods map[string]*runningPod) {
	maps.DeleteFunc(pods, func(_ string, pod *runningPod) bool { return pod.isCritical() && !e.Critical })
	e.update(func(ending *agentapi.Ending) { ending.Running = slices.Sorted(maps.Keys(pods)) })
	var all sync.WaitGroup
	for _, pod := range pods {
		all.Go(func() {
			e.endPod(ctx, pod)
			e.update(func(ending *agentapi.Ending) {
				ending.Running = slices.DeleteFunc(ending.Running, func(name string) bool { return name == pod.name })
			})
		})
	}
	all.Wait()
}

func (e ender) endPod(ctx context.Context, pod *runningPod) {
	grace := e.Limit
	if seconds, err := strconv.ParseFloat(pod.containers[0].Annotations[graceAnnotation], 64); err == nil && seconds < grace.Seconds() {
		grace = time.Duration(seconds) * time.Second
	}
	inGrace, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	deadline, _ := inGrace.Deadline()
	ended := make([]chan struct{}, len(pod.containers))
	for i := range ended {
		ended[i] = make(chan struct{})
	}
	for i, container := range pod.containers {
		go func() {
			defer close(ended[i])
			if err := e.preStop(inGrace, container); err != nil && inGrace.Err() == nil {
				e.fail(fmt.Errorf("the preStop hook of %s in pod %s: %w", container.Metadata.GetName(), pod.name, err))
			}
			for j, other := range pod.containers {
				if pod.sidecarRank(other) < pod.sidecarRank(container) {
					select {
					case <-ended[j]:
					case <-inGrace.Done():
					}
				}
			}
			if err := e.endContainer(ctx, pod, container, max(time.Until(deadline), leastGrace), grace > 0); err != nil {
				e.fail(fmt.Errorf("ending %s in pod %s: %w", container.Metadata.GetName(), pod.name, err))
			}
		}()
	}
	for _, done := range ended {
		<-done
	}
}

func (e ender) endContainer(ctx context.Context, pod *runningPod, container *cri.Container, grace time.Duration, wantsGrace bool) error {
	ctx, cancel := context.WithTimeout(ctx, grace+runtimeTimeout)
	defer cancel()
	if _, err := e.runtime.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: container.Id, Timeout: int64(math.Ceil(grace.Seconds()))}); err != nil {
		return err
	}
	answer, err := e.runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: container.Id})
	if err != nil {
		return err
	}
	e.update(func(ending *agentapi.Ending) {
		if answer.Status.ExitCode == killedStatus && wantsGrace && !slices.Contains(ending.Killed, pod.name) {
			ending.Killed = append(ending.Killed, pod.name)
		}
		for _, mount := range answer.Status.Mounts {
			if !mount.Readonly && e.isVolatile(mount.HostPath) {
				ending.Volatile = append(ending.Volatile, mount.HostPath)
			}
		}
	})
	// The next kubelet would take this exit for work that is done, and complete a Job that was only interrupted.
	if answer.Status.ExitCode == 0 && pod.runsToCompletion(container) {
		_, err = e.runtime.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: container.Id})
	}
	return err
}

// isVolatile finds the folders that Container-Optimized OS keeps in memory, as did the first release's local machines.
func (e ender) isVolatile(path string) bool {
	expected := []string{"/run", "/tmp", "/dev", "/sys", "/var"}
	for _, mount := range e.hostMounts {
		expected = append(expected, mount.Machine)
	}
	var holder unix.Statfs_t
	return !slices.ContainsFunc(expected, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }) &&
		unix.Statfs(path, &holder) == nil && holder.Type == unix.TMPFS_MAGIC
}
