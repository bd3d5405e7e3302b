//go:build soak && linux

package soak

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-up/kube-up/internal/base/files"
	"github.com/kube-up/kube-up/test/harness"
)

// atOnce runs one command for each of the clusters at the same time. All must succeed.
func atOnce(t *testing.T, e *harness.Env, names []string, args ...string) {
	t.Helper()
	results := make([]harness.Result, len(names))
	var all sync.WaitGroup
	for i, name := range names {
		all.Go(func() { results[i] = e.Run(t, append([]string{"--name=" + name}, args...)...) })
	}
	all.Wait()
	for _, result := range results {
		result.Expect(t, 0)
	}
}

func TestParallelCreates(t *testing.T) {
	e, names := harness.NewEnv(t), []string{"same", "same", "same", "same-2"}
	expectContexts := func(want int) {
		t.Helper()
		kubeconfig, err := clientcmd.LoadFromFile(e.Kubeconfig)
		check(t, err)
		if len(kubeconfig.Contexts) != want {
			t.Fatalf("the kubeconfig has the contexts %v, and should have %d", kubeconfig.Contexts, want)
		}
	}
	atOnce(t, e, names, "up", "--nodes=0")
	expectContexts(2)
	subjects := []*subject{{Cluster: e.Connect(t, "same")}, {Cluster: e.Connect(t, "same-2")}}
	for _, s := range subjects {
		s.expectNodes(t, 0)
		if supervisors := s.supervisors(); len(supervisors) != 1 {
			t.Errorf("%s has the supervisors %v", s.Name, supervisors)
		}
	}
	atOnce(t, e, names, "down")
	expectContexts(0)
	for _, s := range subjects {
		s.expectNothingLeft(t)
	}
}

// fillDisk takes all the free space of a folder's file system, and returns a function that gives it back.
func fillDisk(t *testing.T, dir string) (free func()) {
	t.Helper()
	file, err := os.CreateTemp(dir, "filler")
	check(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, unix.ENOSPC) {
		t.Fatal(err)
	}
	return func() { check(t, os.Remove(file.Name())) }
}

func TestFullDisk(t *testing.T) {
	s := newSubject(harness.NewEnv(t), "full")
	home := s.Env.Home
	check(t, os.Mkdir(home, 0o755))
	check(t, unix.Mount("tmpfs", home, "tmpfs", 0, "size=2g,mode=755"))
	t.Cleanup(func() {
		s.Run(t, "down")
		check(t, unix.Unmount(home, unix.MNT_DETACH))
	})
	failsForSpace := func(args ...string) {
		t.Helper()
		result := s.Run(t, args...)
		if text := strings.ToLower(result.Stderr); result.Status == 0 || !strings.Contains(text, "no space") && !strings.Contains(text, "free") {
			t.Errorf("want a failure that names the full disk, but %s", result)
		}
	}
	free := fillDisk(t, home)
	failsForSpace("up", "--nodes=0")
	free()
	s.up(t, "--nodes=0")
	s.whileWriting(t, func() {
		free = fillDisk(t, home)
		failsForSpace("snapshot", "copy")
		failsForSpace("up", "--nodes=1")
		free()
		s.up(t, "--nodes=0")
	})
	s.expectNodes(t, 0)
	fillDisk(t, home)
	s.down(t)
}

// damage replaces files with their first bytes. It does not write into them, since they may be links to shared ones.
func damage(t *testing.T, paths ...string) {
	t.Helper()
	if len(paths) == 0 {
		t.Fatal("there is no file to damage")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(t, errors.Join(err, os.Remove(path), os.WriteFile(path, data[:len(data)/2], 0o600)))
	}
}

func TestDamagedFiles(t *testing.T) {
	s := newSubject(harness.NewEnv(t), "damaged")
	cache := s.Env.CopyCache(t)
	glob := func(elements ...string) []string {
		paths, _ := filepath.Glob(filepath.Join(elements...))
		return paths
	}
	// The plugins are the quickest to obtain again.
	entries := glob(cache, "index", "linux-"+runtime.GOARCH, "cni@*.json")
	damage(t, entries...)
	s.Must(t, "fetch")
	for _, path := range entries {
		var entry struct{ Blobs []struct{ SHA256 string } }
		if files.ReadJSON(path, &entry) == nil {
			for _, blob := range entry.Blobs {
				damage(t, filepath.Join(cache, "blobs", blob.SHA256))
			}
		}
	}
	s.up(t, "--nodes=0")

	state := filepath.Join(s.dir(), "state.json")
	sound, err := os.ReadFile(state)
	check(t, err)
	s.whileWriting(t, func() {
		damage(t, state)
		s.Run(t, "up").Expect(t, 1, state+" is damaged", "kube-up down")
		s.Must(t, "list").Expect(t, 0, "damaged")
		check(t, os.WriteFile(state, sound, 0o600))
		s.up(t)
	})
	damage(t, append(glob(s.dir(), "local", "*.json"), state)...)
	s.down(t)
}
