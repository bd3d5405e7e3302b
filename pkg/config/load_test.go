package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

func TestPrecedence(t *testing.T) {
	base := load(t, Sources{Set: []string{"NUM_NODES=4"}}).Spec
	file, envFile := write(t, "nodes: {count: 5}"), write(t, "NUM_NODES=6")
	environ, set := []string{"NUM_NODES=7"}, []string{"NUM_NODES=8"}
	for want, sources := range map[int]Sources{
		2: {Environ: []string{"NUM_NODES="}},
		3: {Legacy: true, File: write(t, "name: a")},
		4: {Base: &base, Legacy: true},
		5: {Base: &base, Legacy: true, File: file, Environ: environ},
		6: {File: file, EnvFile: envFile, Environ: environ},
		7: {EnvFile: envFile, Environ: environ},
		8: {EnvFile: envFile, Environ: environ, Set: set},
		9: {Set: set, Override: func(s *Spec) { s.Nodes.Count = 9 }},
	} {
		if got := load(t, sources).Spec.Nodes.Count; got != want {
			t.Errorf("%+v: got %d workers, want %d", sources, got, want)
		}
	}
}

func TestStoredSettingsStay(t *testing.T) {
	first := Sources{Legacy: true, Environ: lines("KUBE_CONFIG_FILE=config-test.sh;KUBE_PROXY_MODE=nftables;TEST_CLUSTER_LOG_LEVEL=--v=1;" +
		"APISERVER_TEST_ARGS=--event-ttl=2h;KUBE_ENABLE_CLUSTER_DNS=false;HEAPSTER_MACHINE_TYPE=e2-small")}
	base := load(t, first).Spec
	want := load(t, first).Spec
	want.Scheduler.Args = []string{"--profiling", "--v=1"}
	got := load(t, Sources{Base: &base, Legacy: true, Environ: lines("KUBE_CONFIG_FILE=config-test.sh;SCHEDULER_TEST_ARGS=--profiling")}).Spec
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(load(t, first).Spec, base); diff != "" {
		t.Errorf("Load changed its base: %s", diff)
	}
}

func utf16File(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func savedForms(clean string) []string {
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	return []string{
		windows, "\ufeff" + windows, utf16File(windows, binary.LittleEndian), utf16File(clean, binary.BigEndian),
		"\ufeff\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r"),
		strings.TrimSpace(clean), "# note\n\n" + strings.ReplaceAll(clean, "\n", "  # why\n\n"), strings.ReplaceAll(clean, "false", "False"),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, format := range []struct {
		source func(string) Sources
		clean  string
		others []string
	}{
		{func(path string) Sources { return Sources{File: path} }, "nodes:\n  count: 1\naddons:\n  enabled:\n    coredns: false\n", []string{
			"---\nname:\nprovider: ''\nnetwork: null\npools: []\nnodes: {count: '1',}\naddons: {enabled: {coredns: no, storage-class: }}\n---\n",
			"masters: &one {count: 1}\nnodes: {<<: *one}\naddons: {enabled: {coredns: 'FALSE'}}",
		}},
		{func(path string) Sources { return Sources{EnvFile: path} }, "NUM_NODES=1\nKUBE_ENABLE_CLUSTER_DNS=false\n", []string{
			"\ufeffNUM_NODES=1\n\ufeffKUBE_ENABLE_CLUSTER_DNS=false\n",
			"#!/bin/sh\nset -a\n  export NUM_NODES = \"1\" ;\nKUBE_ENABLE_CLUSTER_DNS=false,\nexport KUBE_ENABLE_CLUSTER_DNS\nKUBE_PROXY_MODE=\nNODE_SIZE=''\n",
		}},
		{func(path string) Sources { return Sources{KubeEnv: path} }, "NUM_NODES: '1'\nENABLE_CLUSTER_DNS: 'false'\n", []string{
			"NUM_NODES: '9'\nNUM_NODES:   1\nCUSTOM_NETD_YAML: |\n\nNODE_SIZE: ''\nKUBE_PROXY_MODE:\n", `{"NUM_NODES": 1}`,
		}},
	} {
		want := load(t, format.source(write(t, format.clean))).Spec
		if want.Nodes.Count != 1 || want.Addons.Enabled[AddonCoreDNS] {
			t.Fatalf("%q was misread: %+v", format.clean, want)
		}
		for _, text := range append(savedForms(format.clean), format.others...) {
			if diff := cmp.Diff(want, load(t, format.source(write(t, text))).Spec); diff != "" {
				t.Errorf("%q: %s", text, diff)
			}
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	for text, says := range map[string]string{
		bomb: "aliases", "a: &a [*a]": "aliases", strings.Repeat("#", 4<<20+1): "4 MiB", "a: 1\n---\nb: 2": "second", "a: [": "not valid YAML", "a: \xe9": "UTF-8",
		"a:\n\tb: 1": "tab", "```\na: 1": "fence", "a: 1\nb:\u00a02\nc: 3": "no-break",
	} {
		path := write(t, text)
		for _, sources := range []Sources{{File: path}, {KubeEnv: path}} {
			if got := problemsOf(t, sources).Error(); !strings.Contains(got, says) || !strings.Contains(got, path) {
				t.Errorf("want the path and %q, got %s", says, got)
			}
		}
	}
}

func TestEmptyFilesGetAWarning(t *testing.T) {
	if warnings := load(t, Sources{File: write(t, ""), EnvFile: write(t, "\n")}).Warnings; mentions(warnings, "holds no") != 2 {
		t.Errorf("got %q", warnings)
	}
}

func TestRelativePaths(t *testing.T) {
	file := write(t, "kubernetes: .\naddons: {dirs: [mine]}")
	dir := filepath.Dir(file)
	must(t, os.Mkdir(filepath.Join(dir, "mine"), 0o700))
	working := t.TempDir()
	t.Chdir(working)
	spec := load(t, Sources{File: file, Override: func(s *Spec) { s.Addons.Dirs = append(s.Addons.Dirs, ".", working) }}).Spec
	if spec.Kubernetes != dir || !slices.Equal(spec.Addons.Dirs, []string{filepath.Join(dir, "mine"), working}) {
		t.Errorf("got %s and %v", spec.Kubernetes, spec.Addons.Dirs)
	}
}

func TestPrintedFileFollowsFlags(t *testing.T) {
	data, err := Marshal(load(t, Sources{}).Spec)
	must(t, err)
	flags := func(s *Spec) { s.Name, s.Provider = "other", ProviderGCE }
	if diff := cmp.Diff(load(t, Sources{Override: flags}).Spec, load(t, Sources{File: write(t, string(data)), Override: flags}).Spec); diff != "" {
		t.Error(diff)
	}
}

func TestIdentify(t *testing.T) {
	got, err := Identify(Sources{Legacy: true, Environ: lines("KUBE_CONFIG_FILE=config-test.sh;USER=Jo.Doe;PROJECT=p;NUM_NODES=x;CLUSTER_IP_RANGE=y")})
	must(t, err)
	want := Spec{Version: FormatVersion, Name: "e2e-test-jo-doe", Prefix: "e2e-test-jo-doe", Provider: ProviderGCE, GCE: GCE{Project: "p"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got, err := Identify(Sources{File: write(t, "name: a\nnodez: 1\nmasters: {count: 2}")}); err != nil || got.Name != "a" {
		t.Errorf("got %q, %v", got.Name, err)
	}
	for _, sources := range []Sources{
		{File: write(t, "nam: a")}, {File: write(t, "name: ../a")}, {File: write(t, "name: [")},
		{EnvFile: write(t, "KUBE_GCE_INSTANCE_PREFIX='a")}, {Environ: []string{"KUBE_CONFIG_FILE=mine.sh"}},
	} {
		if got, err := Identify(sources); err == nil {
			t.Errorf("%+v: guessed the cluster %q", sources, got.Name)
		}
	}
}

func TestARefusedVariableIsNotCalledIgnored(t *testing.T) {
	for _, pair := range []string{"KUBE_CONFIG_FILE=mine.sh", "NUM_NODES=x", "KUBERNETES_PROVIDER=aws"} {
		if loaded, err := Load(Sources{Set: []string{pair}}); err == nil || len(loaded.Warnings) > 0 {
			t.Errorf("%s: got the error %v and the warnings %q", pair, err, loaded.Warnings)
		}
	}
}
