package config

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// namedPipe returns a pipe that gives the text once. With no text it has no writer.
func namedPipe(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	if text != "" {
		go func() { _ = os.WriteFile(path, []byte(text), 0) }()
	}
	return path
}

func TestPathsInAPipeStartFromTheWorkingFolder(t *testing.T) {
	working := t.TempDir()
	t.Chdir(working)
	if dirs := load(t, Sources{File: namedPipe(t, "addons: {dirs: [.]}")}).Spec.Addons.Dirs; !slices.Equal(dirs, []string{working}) {
		t.Errorf("got %v", dirs)
	}
}

func TestATokenMayComeFromAPipe(t *testing.T) {
	token := namedPipe(t, "Basic "+base64.StdEncoding.EncodeToString([]byte("me:secret")))
	// A profile beside a config file has the variables translated twice.
	sources := Sources{Legacy: true, File: write(t, "name: a"), Set: []string{
		"KUBERNETES_REGISTRY_PULL_THROUGH_HOST=mirror.example", "KUBERNETES_REGISTRY_PULL_THROUGH_BASIC_AUTH_TOKEN_PATH=" + token,
	}}
	_, err := Identify(sources)
	must(t, err)
	registries := load(t, sources).Spec.Registries
	if !slices.ContainsFunc(registries, func(r Registry) bool { return r.Password == "secret" }) {
		t.Errorf("got %+v", registries)
	}
}

func TestPipesThatCannotServeAreRefused(t *testing.T) {
	pipe := namedPipe(t, "")
	for want, sources := range map[string]Sources{
		"both --config and --env-file":   {File: "-", EnvFile: "/dev/stdin"},
		"both --kube-env and --env-file": {KubeEnv: pipe, EnvFile: pipe},
		"kubernetes (--kubernetes)":      {Override: func(s *Spec) { s.Kubernetes = pipe }},
		"NODE_EXTRA_METADATA":            {Legacy: true, Set: []string{"NODE_EXTRA_METADATA=user-data=" + pipe}},
	} {
		if got := problemsOf(t, sources).Error(); !strings.Contains(got, want) || !strings.Contains(got, "only once") {
			t.Errorf("want %q, got %s", want, got)
		}
	}
}

func TestAByteOrderMarkInAVariableIsDropped(t *testing.T) {
	if got := load(t, Sources{Environ: []string{"NUM_NODES=\ufeff4"}}).Spec.Nodes.Count; got != 4 {
		t.Errorf("got %d workers", got)
	}
}
