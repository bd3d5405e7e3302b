//go:build extended && linux

package apps

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/internal/driver"
	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/test/harness"
)

const (
	pipedImage   = "example.test/piped:dev"
	dockerImage  = "built-here:dev"
	pulledImage  = "docker.io/library/pulled:7"
	shortImage   = "site_front:v1"
	removedImage = "removed:1"
)

// standInDocker knows one image.
const standInDocker = `#!/bin/sh
[ "$*" = "save -- ` + dockerImage + `" ] || { echo "Error: No such image" >&2; exit 1; }
exec cat saved.tar
`

// markedImage is the workload with a file /mark that holds the text.
func markedImage(t testing.TB, text string) imagetest.Image {
	return harness.Workload(t, imagetest.Files{"mark": []byte(text)})
}

// marked returns a docker save archive of a markedImage.
func marked(t testing.TB, image, text string) []byte {
	return harness.WorkloadArchive(t, image, imagetest.Files{"mark": []byte(text)})
}

func readsMark(name, node, image string) pod {
	return pod{name: name, node: node, image: image, args: []string{"read", "/mark"}}
}

// finds runs one pod on a node, with a container for each reference, and compares their marks.
func (s space) finds(name, node string, marks map[string]string) {
	s.t.Helper()
	references := slices.Sorted(maps.Keys(marks))
	s.create(pod{name: name, node: node, edit: func(spec *corev1.PodSpec) {
		spec.Containers = nil
		for i, reference := range references {
			container := corev1.Container{Name: fmt.Sprint("c", i), Image: reference, ImagePullPolicy: corev1.PullNever, Args: []string{"read", "/mark"}}
			spec.Containers = append(spec.Containers, container)
		}
	}})
	s.c.AwaitPod(s.t, s.name, name, corev1.PodSucceeded)
	for i, reference := range references {
		log, err := s.c.Client.CoreV1().Pods(s.name).GetLogs(name, &corev1.PodLogOptions{Container: fmt.Sprint("c", i)}).DoRaw(s.t.Context())
		if check(s.t, err); string(log) != marks[reference] {
			s.t.Errorf("on %s, %s has the mark %q, not %q", node, reference, log, marks[reference])
		}
	}
}

func listedImages(t *testing.T, c *harness.Cluster) map[string]driver.Image {
	t.Helper()
	var list []driver.Image
	check(t, json.Unmarshal([]byte(c.Must(t, "images", "-o", "json").Stdout), &list))
	byName := map[string]driver.Image{}
	for _, image := range list {
		byName[image.Name] = image
	}
	return byName
}

// freedMark begins the marks of the images that a test replaces or removes.
const freedMark = "to be freed: "

// tracesOfFreed lists the files with such a mark in a machine's archives, and in its containerd's blobs and snapshots.
func tracesOfFreed(t *testing.T, c *harness.Cluster, machine string) string {
	t.Helper()
	// Other images come and go meanwhile, so grep may miss files that it has listed.
	const search = `grep -rlsF -- "$0" "$1/images" /var/lib/containerd/io.containerd.content.v1.content; grep -rlsF --include=mark -- "$0" /var/lib/containerd; true`
	return c.Must(t, "exec", machine, "--", "sh", "-c", search, freedMark, nodeconfig.AgentDir).Stdout
}

func wantFreed(t *testing.T, c *harness.Cluster, machines ...string) {
	t.Helper()
	for _, machine := range machines {
		if left := tracesOfFreed(t, c, machine); left != "" {
			t.Errorf("%s still has\n%s", machine, left)
		}
	}
}

// testLoad leaves its images for testImagesOnALaterNode.
func testLoad(t *testing.T, c *harness.Cluster) {
	s, env := newSpace(t, c), c.Env
	write := func(name string, content []byte) string { return env.WriteFile(t, name, string(content)) }
	pipe := func(archive []byte) {
		env.RunProgram(t, bytes.NewReader(archive), env.Binary, "load", "--name", c.Name, "-").Expect(t, 0, pipedImage)
	}
	pipe(marked(t, pipedImage, freedMark+"first"))
	pipe(imagetest.Gzip(marked(t, pipedImage, "second")))

	write("saved.tar", marked(t, dockerImage, "from docker"))
	docker := write("stand-ins/docker", []byte(standInDocker))
	check(t, os.Chmod(docker, 0o755))
	check(t, os.Symlink("/bin/cat", filepath.Join(filepath.Dir(docker), "cat")))
	load := func(args ...string) harness.Result {
		return env.RunProgram(t, nil, "env", append([]string{"PATH=" + filepath.Dir(docker), env.Binary, "load", "--name", c.Name}, args...)...)
	}
	load("unknown:dev").Expect(t, 1, "unknown:dev", "No such image")

	pulled, index, manifest := imagetest.DockerContainerd(markedImage(t, "pulled"), pulledImage)
	env.RunProgram(t, nil, "skopeo", "--insecure-policy", "copy", "docker-archive:saved.tar", "oci:layout:"+shortImage).Expect(t, 0)
	good := []string{dockerImage, write("pulled.tar", pulled.Tar()), "layout", write("removed.tar", marked(t, removedImage, freedMark+"removed"))}
	foreign := write("foreign.tar", imagetest.Buildx("example.test/foreign:1", imagetest.Marked("").For("linux/s390x")).Tar())
	load("removed.tar", foreign).Expect(t, 2, "foreign.tar", "example.test/foreign:1", "linux/s390x")
	c.Run(t, "images", "remove", removedImage).Expect(t, 2, "was not loaded")
	load(good...).Expect(t, 0, dockerImage, pulledImage, shortImage, removedImage)
	s.finds("all", worker, map[string]string{
		pipedImage: "second", shortImage: "from docker", "pulled@" + index: "pulled", pulledImage + "@" + manifest: "pulled",
	})

	if held := tracesOfFreed(t, c, "apps-master"); strings.Count(held, "\n") != 4 {
		t.Errorf("want one layer, plain and unpacked, in the agent's store and in containerd's, but the master has\n%s", held)
	}
	c.Must(t, "images", "remove", removedImage)
	listed := listedImages(t, c)
	if got := listed[pulledImage]; got.Digest != index || got.Size < 1<<20 || listed["docker.io/library/"+removedImage].Name != "" {
		t.Errorf("images lists %+v", listed)
	}
	c.Must(t, "images").Expect(t, 0, "SIZE", pipedImage, " MiB ", index)
	wantFreed(t, c, "apps-master", worker)
}

func testImagesOnALaterNode(t *testing.T, c *harness.Cluster) {
	byDigest := "pulled@" + listedImages(t, c)[pulledImage].Digest
	newSpace(t, c).finds("later", laterWorker, map[string]string{pipedImage: "second", dockerImage: "from docker", byDigest: "pulled"})
	wantFreed(t, c, laterWorker)
}
