//go:build linux

package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/kube-up/kube-up/internal/render"
)

func TestDaemonRespawnsAndRestartsOnlyOnChange(t *testing.T) {
	dir := t.TempDir()
	program := func(fingerprint string) render.Daemon {
		// It exits the first time that it is ever run.
		const script = `echo "$0"; mkdir "$1/ran" 2>/dev/null && exit 1; exec sleep 1000`
		return render.Daemon{Name: "test", Args: []string{"/bin/sh", "-c", script, fingerprint, dir}, Log: filepath.Join(dir, "log"), Fingerprint: fingerprint}
	}
	d := &daemon{}
	defer d.stop()
	for _, step := range [][2]string{{"a", "a\na\n"}, {"a", "a\na\n"}, {"b", "a\na\nb\n"}} {
		d.ensure(t.Context(), program(step[0]))
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			if string(log) == step[1] {
				break
			}
			if !strings.HasPrefix(step[1], string(log)) || time.Now().After(deadline) {
				t.Fatalf("its starts are %q, want %q", log, step[1])
			}
		}
	}
}

func TestDaemonFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &daemon{}
		exit := func(times int) (delay time.Duration) {
			for range times {
				d.noteStart()
				delay = d.noteExit("kubelet", errors.New("exit status 1"))
			}
			return delay
		}
		failing := func(when string, want bool) {
			if _, failure := d.state(); (failure != nil) != want {
				t.Errorf("%s, the failure is %v", when, failure)
			}
		}
		exit(failingExits - 1)
		failing("after a few exits", false)
		if delay := exit(100); delay != maxRespawnDelay {
			t.Errorf("the delay is %s", delay)
		}
		failing("after many", true)
		d.forgetExits()
		exit(1)
		failing("after new settings", false)
		exit(failingExits)
		time.Sleep(2 * stableRun)
		failing("after a long run", false)
	})
}

func TestUnitStopsAndStartsDaemon(t *testing.T) {
	defer func(dir string) { unitDir = dir }(unitDir)
	unitDir = t.TempDir()
	log, stop := filepath.Join(unitDir, "log"), filepath.Join(unitDir, "test.stop")
	const script = `trap 'echo stopped; exit' INT; echo started; while sleep 0.01; do :; done`
	d := &daemon{}
	defer d.stop()
	d.ensure(t.Context(), render.Daemon{Name: "test", Args: []string{"/bin/sh", "-c", script}, Log: log})
	read := func() string {
		data, _ := os.ReadFile(log)
		return string(data)
	}
	for round := range 2 {
		earlier := strings.Repeat("started\nstopped\n", round)
		for deadline := time.Now().Add(time.Minute); read() != earlier+"started\n"; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("in round %d its log is %q", round, read())
			}
		}
		lock := flock.New(filepath.Join(unitDir, "test.lock"))
		expect(t, "stopping", errors.Join(os.WriteFile(stop, nil, 0o644), lock.Lock(), lock.Unlock()), "")
		if got := read(); got != earlier+"started\nstopped\n" {
			t.Fatalf("once the lock is free, its log is %q", got)
		}
		expect(t, "starting", os.Remove(stop), "")
	}
	if d.stop(); d.quickExits > 0 {
		t.Errorf("%d exits were counted", d.quickExits)
	}
}
