//go:build extended && linux

package apps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/wire/imagearchive/imagetest"
	"github.com/kube-up/kube-up/test/harness"
)

// manyFiles make each stage of a load last long enough to be met.
const manyFiles = 10_000

func crowdedArchive(t *testing.T, env *harness.Env, mark string) string {
	crowd := imagetest.Files{"mark": []byte(mark)}
	for i := range manyFiles {
		crowd[fmt.Sprintf("%s/%d", mark, i)] = nil
	}
	image := harness.Workload(t, nil)
	image.Layers = append(image.Layers, crowd)
	return env.WriteFile(t, mark+".tar", string(imagetest.DockerLegacy(image, "crowded:1").Tar()))
}

// interruptLoad starts a load, and interferes as soon as a path in the cluster's folder matches.
func interruptLoad(t *testing.T, c *harness.Cluster, archive, pattern string, interfere func()) error {
	t.Helper()
	load := c.Env.Command(t.Context(), c.Env.Binary, "load", "--name", c.Name, archive)
	check(t, load.Start())
	ended := make(chan error, 1)
	go func() { ended <- load.Wait() }()
	for {
		if found, _ := filepath.Glob(folderOf(c, pattern)); found != nil {
			interfere()
			return <-ended
		}
		select {
		case err := <-ended:
			t.Fatalf("the load ended with %v, and there never was a %s", err, pattern)
		case <-time.After(time.Millisecond):
		}
	}
}

func folderOf(c *harness.Cluster, path string) string {
	return filepath.Join(c.Env.Home, "clusters", c.Name, "local", path)
}

func wantWhole(t *testing.T, c *harness.Cluster, node, mark string) {
	t.Helper()
	newSpace(t, c).finds(mark, node, map[string]string{"crowded:1": mark})
	trees, _ := filepath.Glob(folderOf(c, "machines/*/disk/lib/containerd/*overlayfs/snapshots/*/fs/"+mark))
	for _, tree := range trees {
		if entries, err := os.ReadDir(tree); len(entries) != manyFiles {
			t.Errorf("%s has %d files: %v", tree, len(entries), err)
		}
	}
	const imagesOf = "machines/*/disk/lib/kube-up/images/"
	for _, pattern := range []string{"lending/*", imagesOf + "borrowed", imagesOf + "pending", imagesOf + "upload-*"} {
		if left, _ := filepath.Glob(folderOf(c, pattern)); left != nil {
			t.Errorf("left behind: %q", left)
		}
	}
}

func TestLongKillsWhileLayersAreShared(t *testing.T) {
	env := harness.NewEnv(t)
	c := env.Up(t, "one", "--nodes=1")
	const master, node = "machines/one-master/process.json", "machines/one-minion-1/process.json"
	const images, lent = "machines/one-master/disk/lib/kube-up/images/", "lending/one-minion-1/unpacked-*/fs/"
	for _, kill := range []struct{ mark, victim, when string }{
		{"keeping", master, images + "pending/*/fs/keeping"},
		{"lending", "supervisor.json", lent + "lending"},
		{"borrowing", node, "machines/one-minion-1/disk/lib/kube-up/images/borrowed/unpacked-*"},
	} {
		archive := crowdedArchive(t, env, kill.mark)
		var victim machine.Holder
		check(t, files.ReadJSON(folderOf(c, kill.victim), &victim))
		err := interruptLoad(t, c, archive, kill.when, func() { check(t, syscall.Kill(victim.PID, syscall.SIGKILL)) })
		t.Logf("the load that was %s: %v", kill.mark, err)
		c.Must(t, "start")
		c.Must(t, "load", archive)
		wantWhole(t, c, "one-minion-1", kill.mark)
	}
	env.WantUnpackedOnce(t, "borrowing/0", 2)

	other := env.Up(t, "two", "--nodes=0")
	archive, loaded := crowdedArchive(t, env, "together"), make(chan error)
	for _, name := range []string{"one", "one", "two"} {
		go func() { loaded <- env.Command(t.Context(), env.Binary, "load", "--name", name, archive).Run() }()
	}
	check(t, errors.Join(<-loaded, <-loaded, <-loaded))
	wantWhole(t, c, "one-minion-1", "together")
	wantWhole(t, other, "two-master", "together")

	archive = crowdedArchive(t, env, "orphaned")
	c.Must(t, "load", archive)
	check(t, interruptLoad(t, other, archive, "lending/two-master/unpacked-*/fs/orphaned", func() {
		check(t, os.RemoveAll(folderOf(c, images)))
		c.Must(t, "down")
	}))
	wantWhole(t, other, "two-master", "orphaned")
}
