//go:build linux

package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// exits leaves the files of a static pod that has started some times, and whose last run lasted so long.
type exits struct {
	name   string
	starts int
	lasted time.Duration
}

func (e exits) write(t *testing.T) staticPod {
	t.Helper()
	dir, started := filepath.Join(logDir, "pods", "kube-system_"+e.name+"-m_uid", e.name), time.Now().Add(-time.Minute)
	for path, changed := range map[string]time.Time{
		filepath.Join(dir, strconv.Itoa(e.starts-1)+".log"):                   started,
		filepath.Join(logDir, "containers", e.name+"-m_kube-system_c-id.log"): started,
		logPath(e.name): started.Add(e.lasted),
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644), os.Chtimes(path, changed, changed)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chtimes(dir, started, started); err != nil {
		t.Fatal(err)
	}
	return staticPod{name: e.name}
}

func TestSlowHostsExitsAreNoFailure(t *testing.T) {
	t.Cleanup(func() { logDir = nodeconfig.LogDir })
	const api, scheduler, quick, slow = "kube-apiserver", "kube-scheduler", time.Second, 20 * time.Second
	for name, c := range map[string]struct {
		pods   []exits
		failed string
	}{
		"two quick exits":               {[]exits{{api, 2, quick}}, ""},
		"three quick exits":             {[]exits{{api, 3, quick}}, api},
		"giving up on a slow start":     {[]exits{{api, 11, slow}}, ""},
		"never getting there":           {[]exits{{api, 12, slow}}, api},
		"a client of a sound server":    {[]exits{{api, 1, slow}, {scheduler, 3, quick}}, scheduler},
		"a client that lost its server": {[]exits{{api, 2, slow}, {scheduler, 5, quick}}, ""},
		"etcd is no client":             {[]exits{{api, 2, slow}, {"etcd", 3, quick}}, "etcd"},
	} {
		logDir = t.TempDir()
		var pods []staticPod
		for _, pod := range c.pods {
			pods = append(pods, pod.write(t))
		}
		failed := ""
		if failure := podFailure(pods, "m"); failure != nil {
			failed = failure.Component
		}
		if failed != c.failed {
			t.Errorf("%s: %q failed, not %q", name, failed, c.failed)
		}
	}
}
