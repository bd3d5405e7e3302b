package config

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNamesOfKubernetes(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.Mkdir("latest", 0o755); err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{
		"1.40": "1.40", "v1.37": "1.37", "v1.37.2": "1.37.2", "stable": "stable", "stable-1.36": "stable-1.36", "ci/latest": "ci/latest",
		"latest": filepath.Join(dir, "latest"),
	} {
		if err := os.WriteFile("cluster.yaml", []byte("kubernetes: "+given+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		for _, sources := range []Sources{{File: "cluster.yaml"}, {Override: func(s *Spec) { s.Kubernetes = given }}} {
			sources.DefaultKubernetes = "default"
			if loaded, err := Load(sources); err != nil || loaded.Spec.Kubernetes != want {
				t.Errorf("%s: got %s, %v", given, loaded.Spec.Kubernetes, err)
			}
		}
	}
	stored := Default()
	stored.Kubernetes = "1.33.4"
	for want, sources := range map[string]Sources{
		Default().Kubernetes: {}, "default": {DefaultKubernetes: "default"}, "1.33.4": {DefaultKubernetes: "default", Base: &stored},
	} {
		if loaded, err := Load(sources); err != nil || loaded.Spec.Kubernetes != want {
			t.Errorf("want %s, got %s, %v", want, loaded.Spec.Kubernetes, err)
		}
	}
}
