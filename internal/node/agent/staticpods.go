//go:build linux

package agent

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/internal/parse/manifest"
	"github.com/kube-up/kube-up/internal/render"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// podStops is how the agent, when it and not the kubelet ends a static pod, does so and how long it waits.
var podStops = []struct {
	signal syscall.Signal
	wait   time.Duration
}{{syscall.SIGTERM, 5 * time.Second}, {syscall.SIGKILL, time.Minute}}

// processes finds the pod's first process by its arguments, which needs neither the kubelet nor containerd.
func (p staticPod) processes() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if args, _ := os.ReadFile(path); bytes.Contains(args, []byte("/kube-log-runner\x00--log-file="+logPath(p.name)+"\x00")) {
			pid, _ := strconv.Atoi(strings.Split(path, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

// checkReplaced does not ask the mirror pod, which can lag by minutes after the API server has restarted.
func (p staticPod) checkReplaced() error {
	running := p.processes()
	if len(running) == 0 || slices.ContainsFunc(running, func(pid int) bool { return slices.Contains(p.outdated, pid) }) {
		return errors.New("it has not restarted yet")
	}
	return nil
}

func (p staticPod) same(other staticPod) bool {
	return p.name == other.name && maps.Equal(p.annotations, other.annotations)
}

// kubeletMayBeStuck reports whether pods change on a master whose API server may never have answered its kubelet.
// Such a kubelet removes no pod, and starts none in the place of one that it knows.
func (r *round) kubeletMayBeStuck(earlier []staticPod) bool {
	started, _ := r.kubelet.state()
	return r.config.IsMaster() && started.After(r.converged) && !slices.EqualFunc(earlier, r.watchedPods(), staticPod.same)
}

// etcdChanges reports whether etcd must restart. Its API server then has to stop too: it would hang without etcd, and
// the kubelet would wait a minute for it to answer before starting the next etcd.
func (r *round) etcdChanges(earlier []staticPod) bool {
	return slices.ContainsFunc(earlier, func(old staticPod) bool {
		return old.name == mainEtcd().Name && !slices.ContainsFunc(r.watchedPods(), old.same)
	})
}

// selfChanges reports whether a master has another kube-up, which all its controllers run. A kubelet would take ten
// seconds more to replace them than to start afresh.
func (r *round) selfChanges() bool {
	self, _ := os.Readlink(program(nodeconfig.Self))
	return r.config.IsMaster() && self != r.selfProgram
}

// stopReplacedPods ends the static pods that the next kubelet would not know as its own: it would start their
// successors beside them, on the same ports and into a back-off. Another kubelet program knows none of them.
func (r *round) stopReplacedPods(earlier []staticPod) error {
	kubelet, _ := os.Readlink(program("kubelet"))
	keepSame := kubelet == r.kubeletProgram && !r.etcdChanges(earlier)
	r.kubeletProgram = kubelet
	r.selfProgram, _ = os.Readlink(program(nodeconfig.Self))
	replaced := slices.DeleteFunc(slices.Clone(earlier), func(old staticPod) bool {
		return keepSame && slices.ContainsFunc(r.watchedPods(), old.same)
	})
	stopPods(replaced)
	if len(earlier) == 0 {
		return nil
	}
	// The kubelet must not start the controllers again from their old manifests.
	err := putFiles(r.output, render.APIReady)
	if len(replaced) < len(earlier) {
		return errors.Join(err, putFiles(r.output, render.APIOpen))
	}
	// As at a boot, the other pods now wait for the new API server.
	for _, file := range r.output.Files {
		if file.Stage == render.APIOpen {
			err = errors.Join(err, root.Remove(file.Path))
		}
	}
	return errors.Join(err, root.Remove(render.APIReadyFile))
}

// adoptStaticPods takes up the pods that an earlier agent left running, so that the first round replaces those that
// it renders differently, as any later round would.
func (a *agent) adoptStaticPods() {
	var pods []staticPod
	paths, _ := filepath.Glob(filepath.Join(nodeconfig.ManifestDir, "*.manifest"))
	for _, path := range paths {
		var written corev1.Pod
		if data, err := os.ReadFile(path); err == nil && slices.Contains(a.store.get().Written, path) && manifest.Unmarshal(data, &written) == nil {
			pod := staticPod{name: written.Name, annotations: written.Annotations}
			pod.earlierStarts = pod.starts(a.machine.Name)
			pods = append(pods, pod)
		}
	}
	if len(processesOf(pods)) > 0 {
		a.pods = pods
		a.kubeletProgram, _ = os.Readlink(program("kubelet"))
	}
}

func stopPods(pods []staticPod) {
	for _, stop := range podStops {
		for _, pid := range processesOf(pods) {
			_ = syscall.Kill(pid, stop.signal)
		}
		for deadline := time.Now().Add(stop.wait); len(processesOf(pods)) > 0 && time.Now().Before(deadline); {
			time.Sleep(apiPollInterval)
		}
	}
}

func processesOf(pods []staticPod) (pids []int) {
	for _, pod := range pods {
		pids = append(pids, pod.processes()...)
	}
	return pids
}

func (a *agent) watchedPods() []staticPod {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pods
}
