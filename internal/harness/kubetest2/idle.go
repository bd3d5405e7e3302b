package kubetest2

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/internal/harness/legacy"
	"github.com/kube-up/kube-up/pkg/config"
)

// idleGroup is flags of the gce deployer that are accepted, and do nothing for one reason.
type idleGroup struct{ switches, others, reason string }

func idleFlags() []idleGroup {
	return []idleGroup{
		{"legacy-mode", "", "kube-up needs no tree's scripts, and builds only Kubernetes"},
		{"", "boskos-location boskos-resource-type boskos-acquire-timeout-seconds boskos-heartbeat-interval-seconds", "kube-up leases no project"},
		{"enable-compute-api", "", "kube-up enables no API; on GCE, run gcloud services enable compute.googleapis.com first"},
		{"", "strategy", "kube-up always builds with make"},
		{"update-latest", "stage image-location", "kube-up makes no images of a build, and publishes none of it"},
		{
			"add_dir_header alsologtostderr legacy_stderr_threshold_behavior logtostderr one_output skip_headers skip_log_headers",
			"alsologtostderrthreshold log_backtrace_at log_dir log_file log_file_max_size stderrthreshold vmodule",
			"of klog's flags only -v counts, and progress always goes to standard error",
		},
	}
}

func bindIdle(set *pflag.FlagSet) {
	for _, group := range idleFlags() {
		for name := range strings.FieldsSeq(group.switches) {
			set.Bool(name, false, group.reason)
			set.Lookup(name).Hidden = true
		}
		for name := range strings.FieldsSeq(group.others) {
			set.String(name, "", group.reason)
			set.Lookup(name).Hidden = true
		}
	}
}

// Warnings has a line for the flags, and the scripts' variables, that do nothing. Loading the settings reports the others.
func (f *Flags) Warnings(loaded config.Loaded, testerArgs []string) (lines []string) {
	add := func(names []string, reason string) {
		if len(names) > 0 {
			lines = append(lines, strings.Join(names, ", ")+": ignored: "+reason)
		}
	}
	for _, group := range idleFlags() {
		add(f.given(strings.Fields(group.switches+" "+group.others)...), group.reason)
	}
	if f.Build {
		add(f.given("kubernetes-version"), "the cluster runs what --build makes")
	} else {
		idle := f.given("repo-root")
		if f.targetsMachines(loaded.Spec) {
			idle = append(idle, f.given("target-build-arch")...)
		}
		add(idle, "only a build needs it")
	}
	if !f.Up {
		unused := f.given("from")
		if !f.Build {
			unused = f.given("from", "kubernetes-version")
		}
		add(unused, "only --up needs it")
	}
	for _, pair := range variableFlags() {
		if flag := f.set.Lookup(pair[0]); flag.Changed && flag.Value.String() != "" && f.values()[pair[1]] != strings.TrimSpace(flag.Value.String()) {
			add(f.given(pair[0]), pair[1]+" is given too, and wins")
		}
	}
	if name, _ := f.Release(); f.Up && !f.Build && name == "" && !f.set.Changed("kubernetes") && loaded.Script["KUBERNETES_RELEASE"] != "" {
		add([]string{"KUBERNETES_RELEASE"}, "in the environment it steers only the cluster/ scripts; give --kubernetes-version")
	}
	var idle []string
	for _, name := range f.envNames() {
		_, steersScripts := loaded.Script[name]
		namesRelease := !f.Build && (name == "KUBERNETES_RELEASE_URL" || name == "KUBERNETES_RELEASE" && f.release == "" && !f.set.Changed("kubernetes"))
		if steersScripts && !namesRelease && name != keepNodes && !slices.Contains(legacy.TuningVariables(), name) {
			idle = append(idle, name)
		}
	}
	add(idle, "it steers the cluster/ scripts, and none runs")
	if loaded.Spec.Provider == config.ProviderLocal && asksForGCE(testerArgs) {
		lines = append(lines, "the tester is told that the provider is gce, and the cluster is local: specs that use gcloud or SSH will fail; "+
			"give the tester --provider=skeleton")
	}
	return lines
}

// given returns those of the flags that the command line has.
func (f *Flags) given(names ...string) (flags []string) {
	for _, name := range names {
		if f.set.Changed(name) {
			flags = append(flags, "--"+name)
		}
	}
	return flags
}

// asksForGCE also looks into --test-args.
func asksForGCE(testerArgs []string) bool {
	text := strings.ReplaceAll(strings.Join(testerArgs, " ")+" ", "-provider ", "-provider=")
	return strings.Contains(text, "-provider=gce ")
}
