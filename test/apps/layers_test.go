//go:build extended && linux

package apps

import (
	"archive/tar"
	"bytes"
	"runtime"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
	"github.com/kube-up/kube-up/test/harness"
)

const layeredImage = "example.test/layered:1"

// layerOf gives each regular file its name for content.
func layerOf(t *testing.T, headers ...tar.Header) []byte {
	var layer bytes.Buffer
	members := tar.NewWriter(&layer)
	for _, header := range headers {
		if header.Mode == 0 {
			header.Mode = 0o755
		}
		if header.Typeflag == 0 && !strings.HasSuffix(header.Name, "/") {
			header.Size = int64(len(header.Name))
		}
		check(t, members.WriteHeader(&header))
		_, err := members.Write([]byte(header.Name)[:header.Size])
		check(t, err)
	}
	check(t, members.Close())
	return layer.Bytes()
}

// layeredArchive holds the workload under two layers with every kind of entry.
func layeredArchive(t *testing.T) []byte {
	layers := [][]byte{harness.Workload(t, nil).Layers[0].Tar(), layerOf(t,
		tar.Header{Name: "etc/crontab", Mode: 0o644},
		tar.Header{Name: "odd/deleted"},
		tar.Header{Name: "odd/emptied/old"},
		tar.Header{Name: "odd/own/", Mode: 0o2750, Uid: 7, Gid: 8},
		tar.Header{Name: "odd/own/setuid", Mode: 0o4711, Uid: 7, Gid: 8},
		tar.Header{Name: "odd/twin", Typeflag: tar.TypeLink, Linkname: "odd/own/setuid", Mode: 0o4711, Uid: 7, Gid: 8},
		tar.Header{Name: "odd/outside", Typeflag: tar.TypeSymlink, Linkname: "/etc"},
		tar.Header{Name: "odd/null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3},
		tar.Header{Name: "odd/pipe", Typeflag: tar.TypeFifo},
		tar.Header{Name: "odd/written"},
	), layerOf(t,
		tar.Header{Name: "odd/.wh.deleted"},
		tar.Header{Name: "odd/emptied/.wh..wh..opq"},
		tar.Header{Name: "odd/emptied/new"},
	)}
	files := imagetest.Files{}
	var descriptors []imagetest.Object
	var diffIDs []string
	for _, layer := range layers {
		descriptors = append(descriptors, files.Blob("application/vnd.oci.image.layer.v1.tar", layer))
		diffIDs = append(diffIDs, imagetest.Digest(layer))
	}
	config := imagetest.JSON(imagetest.Object{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": imagetest.Object{"Entrypoint": []string{"/probe"}}, "rootfs": imagetest.Object{"type": "layers", "diff_ids": diffIDs},
	})
	return files.Layout(imagetest.Named(files.Manifest(files.Blob("application/vnd.oci.image.config.v1+json", config), descriptors...), layeredImage)).Tar()
}

const layeredListing = `emptied drwxr-xr-x 0:0
emptied/new -rwxr-xr-x 0:0
null crwxr-xr-x 0:0
outside lrwxrwxrwx 0:0
own drwxr-s--- 7:8
own/setuid -rws--x--x 7:8
pipe prwxr-xr-x 0:0
twin -rws--x--x 7:8
written -rwxr-xr-x 0:0
twins
links of crontab: 1
odd/written`

// wantLayered looks at a new container's files from its machine, and then has it overwrite one.
func (s space) wantLayered(name, node string) {
	s.t.Helper()
	const list = `cd "/run/containerd/io.containerd.runtime.v2.task/k8s.io/$0/rootfs/odd" && find . -mindepth 1 -printf '%P %M %U:%G\n' | LC_ALL=C sort &&
		[ twin -ef own/setuid ] && echo twins && stat -c 'links of crontab: %h' ../etc/crontab && cat written`
	id := s.start(pod{name: name, node: node, image: layeredImage})[0].Status.ContainerStatuses[0].ContainerID
	if got := s.c.Must(s.t, "exec", node, "--", "sh", "-c", list, strings.TrimPrefix(id, "containerd://")).Stdout; got != layeredListing {
		s.t.Errorf("on %s, a container has\n%s\nand not\n%s", node, got, layeredListing)
	}
	s.exec(name, "write", "/odd/written", "by "+name).Expect(s.t, 0)
}

// testSharedLayers leaves its image for testSharedLayersOnALaterNode.
func testSharedLayers(t *testing.T, c *harness.Cluster) {
	c.Must(t, "load", c.Env.WriteFile(t, "layered.tar", string(layeredArchive(t))))
	c.Env.WantUnpackedOnce(t, "odd/emptied/new", 3)
	newSpace(t, c).wantLayered("first", worker)
	// The master's containerd made the files, and nobody depends on it.
	const drop = `ctr -n k8s.io images list | awk -v name="$0" '$1 == name { digest = $3 } { all[$1] = $3 } END { for (n in all) if (all[n] == digest) print n }' |
		xargs ctr -n k8s.io images delete --sync`
	c.Must(t, "exec", "apps-master", "--", "sh", "-c", drop, layeredImage)
	c.Env.WantUnpackedOnce(t, "odd/emptied/new", 2)
}

func testSharedLayersOnALaterNode(t *testing.T, c *harness.Cluster) {
	newSpace(t, c).wantLayered("later", laterWorker)
	c.Env.WantUnpackedOnce(t, "odd/emptied/new", 3)
}
