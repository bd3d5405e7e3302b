//go:build linux

package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
)

const (
	// failingStarts is how many times a static pod may start, once its manifest is in place, before it has failed.
	failingStarts = 3
	// On a slow host sound components exit too: they lose their leases, or give up on their own start. That takes
	// them at least timedOutRun, and they get slowFailingStarts.
	timedOutRun       = 10 * time.Second
	slowFailingStarts = 12
	// failureMemory is how long after its last start a pod that has failed still counts as failing.
	failureMemory = 6 * time.Minute
	// startDelay is how much older than its process a container's log may be.
	startDelay = 3 * time.Second
)

// starts counts the pod's starts by the kubelet's log files, which are named by restart count. That needs no
// API server.
func (p staticPod) starts(node string) map[string]int {
	starts := map[string]int{}
	paths, _ := filepath.Glob(filepath.Join(logDir, "pods", "kube-system_"+p.name+"-"+node+"_*", "*", "*.log"))
	for _, path := range paths {
		if restarts, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".log")); err == nil {
			starts[filepath.Dir(path)] = max(starts[filepath.Dir(path)], restarts+1)
		}
	}
	return starts
}

// lastRun is the time from the pod's last start, when the kubelet linked its log, to its last words.
func (p staticPod) lastRun(node string) time.Duration {
	var started time.Time
	links, _ := filepath.Glob(filepath.Join(logDir, "containers", p.name+"-"+node+"_kube-system_*.log"))
	for _, link := range links {
		if info, err := os.Lstat(link); err == nil && info.ModTime().After(started) {
			started = info.ModTime()
		}
	}
	info, err := os.Stat(logPath(p.name))
	if err != nil || started.IsZero() {
		return 0
	}
	return info.ModTime().Sub(started)
}

func (p staticPod) restarted(node string) bool {
	for dir, starts := range p.starts(node) {
		if starts-p.earlierStarts[dir] > 1 {
			return true
		}
	}
	return false
}

// podFailure returns the first of a machine's static pods that keeps exiting.
func podFailure(pods []staticPod, node string) *agentapi.Problem {
	const apiServer = "kube-apiserver"
	apiRestarted := slices.ContainsFunc(pods, func(p staticPod) bool { return p.name == apiServer && p.restarted(node) })
	for _, pod := range pods {
		allowed := failingStarts
		// The API server's clients exit at once while it is away.
		if lostAPI := apiRestarted && pod.name != apiServer && !strings.HasPrefix(pod.name, "etcd"); lostAPI || pod.lastRun(node) >= timedOutRun {
			allowed = slowFailingStarts
		}
		if failure := pod.failure(node, allowed); failure != nil {
			return failure
		}
	}
	return nil
}

func (p staticPod) failure(node string, allowed int) *agentapi.Problem {
	for dir, starts := range p.starts(node) {
		count := starts - p.earlierStarts[dir]
		// The last start may be the one that works.
		if count >= allowed && changedWithin(dir, failureMemory) && !changedWithin(dir, startDelay) && len(p.processes()) == 0 {
			return &agentapi.Problem{Component: p.name, Message: fmt.Sprintf("keeps exiting (started %d times)", count)}
		}
	}
	return nil
}

func changedWithin(path string, period time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < period
}

// forgetStarts makes earlier exits no reason for the driver's next wait to fail.
func (a *agent) forgetStarts() {
	a.containerd.forgetExits()
	a.kubelet.forgetExits()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pods = slices.Clone(a.pods)
	for i, pod := range a.pods {
		a.pods[i].earlierStarts = pod.starts(a.machine.Name)
	}
}
