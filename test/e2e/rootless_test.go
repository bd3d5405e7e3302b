//go:build extended

package e2e

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kballard/go-shellquote"
	corev1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/test/harness"
)

const firstSubordinate = 1_900_000_000

// delegateCgroups does what an administrator does where there is no systemd: the user's commands start in cgroups that
// are the user's. On v1 these lie below the test's own.
func delegateCgroups(t *testing.T, user account) {
	name, login := "delegated-"+filepath.Base(filepath.Dir(user.Dir)), ""
	var dirs []string
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		dirs = []string{"/sys/fs/cgroup/" + name}
	}
	for _, own := range regexp.MustCompile(`(?m)^\d+:([a-z_,]+):(.*)$`).FindAllStringSubmatch(read(t, "/proc/self/cgroup"), -1) {
		dirs = append(dirs, filepath.Join("/sys/fs/cgroup", own[1], own[2], name))
	}
	for _, dir := range dirs {
		start := filepath.Join(dir, "login")
		for _, made := range []string{dir, start} {
			check(t, os.Mkdir(made, 0o755))
			for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
				if value, err := os.ReadFile(filepath.Join(made, "..", file)); err == nil {
					_ = os.WriteFile(filepath.Join(made, file), value, 0)
				}
			}
			t.Cleanup(func() { check(t, os.Remove(made)) })
		}
		if controllers, err := os.ReadFile(dir + "/cgroup.controllers"); err == nil {
			check(t, os.WriteFile(dir+"/cgroup.subtree_control", []byte("+"+strings.Join(strings.Fields(string(controllers)), " +")), 0))
		}
		check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Chown(path, userID, userID))
		}))
		login += "echo $$ >" + shellquote.Join(start+"/cgroup.procs") + "\n"
	}
	check(t, os.WriteFile(user.login, []byte(login), 0))
}

const rootlessWorkload = `
kind: PersistentVolumeClaim
apiVersion: v1
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
kind: Service
apiVersion: v1
metadata: {name: keeper}
spec: {type: LoadBalancer, selector: {role: keeper}, ports: [{port: 80, targetPort: 8080}]}
---
kind: Pod
apiVersion: v1
metadata: {name: keeper, labels: {role: keeper}}
spec:
  securityContext: {runAsUser: 1234, runAsGroup: 1234}
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  containers: [{name: c, image: ` + harness.Image + `, volumeMounts: [{name: data, mountPath: /data}], resources: {limits: {memory: 64Mi}}}]
`

func TestRootless(t *testing.T) {
	t.Parallel()
	root := harness.NewEnv(t)
	root.Home = filepath.Join(root.Dir, "tester/state")
	root.Environ = append(root.Environ, "KUBE_UP_HOME="+root.Home)
	user := newAccount(t, root, root.Home, "")

	user.Run(t, "doctor").Expect(t, 1, "Running rootless", "usermod --add-subuids 100000-165535 tester", "usermod --add-subgids", "not delegated to you")
	user.Run(t, "up", "--rootless").Expect(t, 2, "/etc/subuid gives tester 0 ids")
	root.Run(t, "up", "--rootless").Expect(t, 2, "is for an ordinary user")
	for _, file := range []string{"subuid", "subgid"} {
		check(t, os.WriteFile(filepath.Join(user.etc, file), fmt.Appendf(nil, "other:100000:65536\ntester:%d:65536\n", firstSubordinate), 0o644))
	}
	user.Run(t, "up").Expect(t, 1, "not delegated to you")
	delegateCgroups(t, user)
	// Root's, since the user's view of /etc has gone by then. The cgroups must be empty before they go.
	t.Cleanup(func() { _, _ = root.Must(t, "down"), root.Must(t, "down", "--name", "copy") })
	user.Must(t, "doctor")
	disks := user.WriteFile(t, "disks.yaml", "addons: {enabled: {disks: true}}\nlocal: {apiPort: 443}\n")
	user.Run(t, "up", "--config", disks).Expect(t, 1, "addons.enabled.disks: a rootless cluster can have no block devices", "local.apiPort", "from 1024 up")

	said := user.Must(t, "up", "--nodes", "1").Stderr
	equal(t, "the lines that say rootless in "+said, strings.Count(said, "rootless"), 1)
	// From here on, any sudo would be seen.
	sudo := root.WriteFile(t, "trap/sudo", "#!/bin/sh\necho \"$@\" >>\"$HOME/sudo-calls\"\nexit 1\n")
	check(t, os.Chmod(sudo, 0o755))
	user.Environ = append(user.Environ, "PATH="+filepath.Dir(sudo)+":/usr/bin:/bin")
	c := user.Connect(t, "kubernetes")
	used := footprintOf(t, root, c.Name)
	for _, process := range used.processes {
		if status, _ := os.ReadFile(process + "/status"); strings.Contains(string(status), "\nUid:\t0\t") {
			t.Errorf("a process of the cluster is root's:\n%s", status)
		}
	}
	c.LoadWorkload(t)
	c.Apply(t, "default", rootlessWorkload)
	c.Probe(t, "default")
	c.AwaitPod(t, "default", "keeper", corev1.PodRunning)
	c.Kubectl(t, "exec", "keeper", "--", "/probe", "write", "/data/mark", "kept").Expect(t, 0)
	equal(t, "the host's owner of the pod's file", owner(t, findFile(t, used.dir, "mark")), firstSubordinate+1234-1)
	equal(t, "exec --network", c.Must(t, "exec", "--network", "--", "id", "-u").Stdout, strconv.Itoa(userID)+"\n")
	root.Run(t, "stop").Expect(t, 2, "is rootless")

	// The next command finds the user namespace through the machines.
	check(t, syscall.Kill(must(strconv.Atoi(filepath.Base(used.supervisor)))(t), syscall.SIGKILL))
	servesWhatItKept(t, c)
	c.Must(t, "stop", "--now")
	equal(t, "the processes of a stopped cluster", fmt.Sprint(processesWith("environ", "KUBE_UP_USER_NAMESPACE="+strconv.Itoa(userID))), "[]")
	c.Must(t, "snapshot", "base")
	c.Must(t, "start")
	servesWhatItKept(t, c)
	c.Must(t, "down")
	used.isGone(t)

	clone := user.Up(t, "copy", "--from", "base")
	servesWhatItKept(t, clone)
	root.WantUnpackedOnce(t, "probe", 4)
	user.Must(t, "list").Expect(t, 0, "copy", "running")
	user.Must(t, "--rootless", "cache").Expect(t, 0, "cluster copy")
	ownedByUser(t, filepath.Join(user.Dir, ".kube"))
	clone.Must(t, "down")
	user.Must(t, "snapshot", "delete", "base")
	equal(t, "what is left", fmt.Sprint(must(filepath.Glob(user.Home+"/*/*"))(t)), "[]")
	if calls, err := os.ReadFile(filepath.Join(user.Dir, "sudo-calls")); err == nil {
		t.Errorf("sudo was run with: %s", calls)
	}
}

func findFile(t *testing.T, dir, name string) (found string) {
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == name {
			found = path
		}
		return nil
	}))
	return found
}

// servesWhatItKept reaches the pod keeper from the host, through its load balancer.
func servesWhatItKept(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Eventually(t, "the load balancer", func() error {
		port := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(c.Must(t, "ports").Stdout)
		if port == "" {
			return errors.New("it has no port")
		}
		response, err := http.Get("http://" + port)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if answer, _ := io.ReadAll(response.Body); !strings.Contains(string(answer), "served by keeper") {
			return fmt.Errorf("it said %q", answer)
		}
		return nil
	})
	c.Kubectl(t, "exec", "keeper", "--", "/probe", "read", "/data/mark").Expect(t, 0, "kept")
}
