package render

import (
	v1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/internal/parse/manifest"
	"github.com/kube-up/kube-up/internal/render/flags"
)

const schedulerPort = 10259

func (r *renderer) scheduler() {
	settings := r.spec.Scheduler.Component
	keys := r.keyDir(schedulerName, settings)
	generated := controllerFlags(keys, schedulerPort)
	generated.Defaults["feature-gates"] = flags.Pairs(r.spec.FeatureGates)
	if r.spec.Scheduler.Config != "" {
		r.schedulerConfig(keys, generated)
	}
	r.staticPod(APIReady, component{
		name: schedulerName, section: "scheduler", settings: settings, command: []string{schedulerName},
		flags:  r.merge(generated, flags.Layer{Setting: "scheduler.args", Words: settings.Args}),
		env:    r.leanHeap(),
		mounts: []mount{keys.mount()},
		health: httpCheck(v1.URISchemeHTTPS, schedulerPort, "/healthz"),
	})
}

// schedulerConfig adds the user's config file. Once it has one, the scheduler ignores the flags that the file covers.
func (r *renderer) schedulerConfig(keys keyDir, generated flags.Generated) {
	var fields map[string]any
	r.check("scheduler.config", manifest.Unmarshal([]byte(r.spec.Scheduler.Config), &fields))
	fields = overlay(fields, map[string]any{"clientConnection": map[string]any{"kubeconfig": generated.Fixed["kubeconfig"]}})
	generated.Fixed["config"] = keys.file("config", r.yaml(fields))
	given := flags.Parse(r.spec.Scheduler.Args)
	for _, name := range []string{"contention-profiling", "kube-api-burst", "kube-api-content-type", "kube-api-qps", "profiling"} {
		delete(generated.Defaults, name)
		if _, ok := given.Get(name); ok {
			r.warnings = append(r.warnings, "scheduler.args: --"+name+" is overridden by scheduler.config")
		}
	}
}
