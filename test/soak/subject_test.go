//go:build (extended || soak) && linux

package soak

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/test/harness"
)

// subject is a cluster under test, which may not exist, and the writes that it has acknowledged.
type subject struct {
	*harness.Cluster
	acknowledged []string
}

func newSubject(e *harness.Env, name string) *subject {
	return &subject{Cluster: &harness.Cluster{Env: e, Name: name}}
}

func (s *subject) dir() string { return filepath.Join(s.Env.Home, "clusters", s.Name) }

// up brings the cluster to the settings, and connects to it.
func (s *subject) up(t *testing.T, args ...string) {
	t.Helper()
	s.Cluster = s.Env.Up(t, s.Name, args...)
}

// down removes the cluster, and checks that nothing is left.
func (s *subject) down(t *testing.T) {
	t.Helper()
	s.Must(t, "down")
	s.acknowledged = nil
	s.expectNothingLeft(t)
}

// expectNothingLeft covers namespaces, links and firewall rules too: only a process or a mount can keep them.
func (s *subject) expectNothingLeft(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "down to have left nothing", func() error {
		left, _ := filepath.Glob(s.dir() + ".*")
		if _, err := os.Lstat(s.dir()); err == nil {
			left = append(left, s.dir())
		}
		if group, err := machine.FindGroup(filepath.Join(s.dir(), "local")); err != nil || group.Exists() {
			left = append(left, "its cgroups")
		}
		for _, file := range []string{"cmdline", "mountinfo"} {
			// The start of a mount's source is missing where the folder is on a file system of its own.
			for _, pid := range processesWith(file, strings.TrimPrefix(s.dir(), filepath.Dir(s.Env.Dir))+"/") {
				left = append(left, fmt.Sprintf("the %s of process %d", file, pid))
			}
		}
		if kubeconfig, _ := os.ReadFile(s.Env.Kubeconfig); strings.Contains(string(kubeconfig), "name: kube-up-"+s.Name+"\n") {
			left = append(left, "its kubeconfig entry")
		}
		if len(left) > 0 {
			return fmt.Errorf("it left %q", left)
		}
		return nil
	})
}

func (s *subject) write(ctx context.Context) (name string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "write-"}}
	if object, err = s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx, object, metav1.CreateOptions{}); err != nil {
		return "", err
	}
	return object.Name, nil
}

// mustWrite makes one write, and returns its name.
func (s *subject) mustWrite(t *testing.T) (name string) {
	t.Helper()
	harness.Eventually(t, "a write", func() (err error) {
		name, err = s.write(t.Context())
		return err
	})
	return name
}

// whileWriting keeps a client writing during some work, and then checks that all acknowledged writes are there.
func (s *subject) whileWriting(t *testing.T, work func()) {
	t.Helper()
	s.acknowledged = append(s.acknowledged, s.mustWrite(t))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	writer, written := subject{Cluster: s.Cluster}, make(chan []string, 1)
	go func() {
		var names []string
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if name, err := writer.write(ctx); err == nil {
				names = append(names, name)
			}
		}
		written <- names
	}()
	work()
	stop()
	s.acknowledged = append(append(s.acknowledged, <-written...), s.mustWrite(t))
	s.expectWrites(t)
}

// expectWrites checks for the acknowledged writes, and returns the names of all that the cluster holds.
func (s *subject) expectWrites(t *testing.T) (held []string) {
	t.Helper()
	var list *corev1.ConfigMapList
	harness.Eventually(t, "the written objects", func() (err error) {
		list, err = s.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
		return err
	})
	for _, object := range list.Items {
		held = append(held, object.Name)
	}
	for _, name := range s.acknowledged {
		if !slices.Contains(held, name) {
			t.Fatalf("the acknowledged write %s is lost", name)
		}
	}
	t.Logf("all %d acknowledged writes are there", len(s.acknowledged))
	return held
}

// expectNodes checks that the cluster is usable, with one open Node for each machine, and returns the Nodes.
func (s *subject) expectNodes(t *testing.T, workers int) []corev1.Node {
	t.Helper()
	var nodes *corev1.NodeList
	harness.Eventually(t, "the cluster to have converged", func() (err error) {
		if status := s.Status(t); !status.Usable || len(status.Machines) != 1+workers {
			return fmt.Errorf("it has %d machines, and the problems %q", len(status.Machines), status.Problems)
		}
		if nodes, err = s.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); err != nil {
			return err
		}
		if len(nodes.Items) != 1+workers || slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.Unschedulable }) {
			return fmt.Errorf("its Nodes are %s", s.Kubectl(t, "get", "nodes").Stdout)
		}
		return nil
	})
	return nodes.Items
}

func procFile(pid int, name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(data)
}

// processesWith finds the live processes that have a text in one of their files in /proc.
func processesWith(file, text string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && procFile(pid, "cmdline") != "" && strings.Contains(procFile(pid, file), text) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (s *subject) supervisors() []int {
	return processesWith("cmdline", "\x00supervisor\x00"+s.dir()+"/")
}

// A victim is a process of a cluster: the end of the name of its cgroup, and a pattern for its command line.
type victim struct{ name, cgroup, command string }

var (
	supervisor       = victim{"supervisor", "supervisor", `\x00supervisor\x00`}
	etcd             = victim{"etcd", "-master", `^[^\x00]*/etcd\x00`}
	masterAgent      = victim{"master's agent", "-master", `\x00internal\x00agent\x00`}
	masterContainerd = victim{"master's containerd", "-master", `^[^\x00]*/containerd\x00`}
	workerAgent      = victim{"worker's agent", `-minion-\d+`, masterAgent.command}
	workerContainerd = victim{"worker's containerd", `-minion-\d+`, masterContainerd.command}
)

// find returns a process in the cluster's own cgroup, once there is one.
func (s *subject) find(t *testing.T, v victim) (process *os.Process) {
	t.Helper()
	supervisors := s.supervisors()
	if len(supervisors) != 1 {
		t.Fatalf("the cluster has the supervisors %v", supervisors)
	}
	group := regexp.MustCompile(`kube-up\.[0-9a-f]+/`).FindString(procFile(supervisors[0], "cgroup"))
	if group == "" {
		t.Fatal("the supervisor has no cgroup of its own")
	}
	place, command := regexp.MustCompile(regexp.QuoteMeta(group)+`[^/\n]*`+v.cgroup+`[/\n]`), regexp.MustCompile(v.command)
	harness.Eventually(t, "the "+v.name, func() (err error) {
		for _, pid := range processesWith("cgroup", group) {
			// The handle pins the process, so the id cannot pass to another between the check and a signal.
			if process, err = os.FindProcess(pid); err == nil && place.MatchString(procFile(pid, "cgroup")) && command.MatchString(procFile(pid, "cmdline")) {
				return nil
			}
		}
		return os.ErrNotExist
	})
	return process
}

// killProcess sends a process SIGKILL, and waits for its end.
func (s *subject) killProcess(t *testing.T, v victim) {
	t.Helper()
	process := s.find(t, v)
	check(t, process.Kill())
	harness.Eventually(t, "the process to end", func() error {
		if stat := procFile(process.Pid, "stat"); stat != "" && !strings.Contains(stat, ") Z ") {
			return fmt.Errorf("its state is %s", stat)
		}
		return nil
	})
	t.Logf("killed: the %s", v.name)
}
