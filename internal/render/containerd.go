package render

import (
	"cmp"

	"github.com/pelletier/go-toml/v2"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-up/kube-up/internal/parse/containerdpatch"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

// ContainerdConfigPath is where a machine has containerd's config.
const ContainerdConfigPath = "/etc/containerd/config.toml"

// table is a TOML table or a JSON object.
type table = map[string]any

func (r *renderer) containerd() {
	r.cniTemplate()
	r.write(Boot, ContainerdConfigPath, 0o644, r.toml(r.patched(r.containerdConfig())))
	r.registries()
	r.out.Containerd = r.daemon(Boot, "containerd", []string{"--config=" + ContainerdConfigPath}, nil, ContainerdConfigPath)
}

func (r *renderer) toml(value any) []byte {
	data, err := toml.Marshal(value)
	r.check("writing TOML", err)
	return data
}

func (r *renderer) containerdConfig() table {
	snapshotter, unused := "overlayfs", "native"
	if !r.Machine.Overlay {
		snapshotter, unused = unused, snapshotter
	}
	config := table{
		"version":          r.containerdConfigVersion(),
		"debug":            table{"level": cmp.Or(r.spec.Containerd.LogLevel, "info")},
		"required_plugins": []string{"io.containerd.grpc.v1.cri"},
		"disabled_plugins": append(unusedContainerdPlugins(), "io.containerd.snapshotter.v1."+unused),
		"plugins": table{
			"io.containerd.cri.v1.images": table{
				"snapshotter":   snapshotter,
				"pinned_images": table{"sandbox": cmp.Or(r.spec.Containerd.SandboxImage, nodeconfig.BaseImage)},
				"registry":      table{"config_path": registryDir},
			},
			"io.containerd.cri.v1.runtime":          r.criRuntime(),
			"io.containerd.monitor.task.v1.cgroups": table{"no_prometheus": true},
			"io.containerd.transfer.v1.local":       table{"unpack_config": []table{{"platform": "linux", "snapshotter": snapshotter}}},
		},
	}
	if !r.Machine.Namespaced {
		config["oom_score"] = -999
	}
	return config
}

// patched merges containerd.patch in. A handler that it adds for runc gets the options that runc needs here.
func (r *renderer) patched(config table) table {
	patch, err := containerdpatch.Parse(r.spec.Containerd.Patch)
	r.check("containerd.patch", err)
	handlers := patch.Runtimes()
	for name := range handlers {
		if handler := containerdpatch.At(handlers, name); handler["runtime_type"] == runcType {
			handlers[name] = containerdpatch.Merge(r.runcHandler(), handler)
		}
	}
	return containerdpatch.Merge(config, patch)
}

// containerdConfigVersion follows the program, since a cluster keeps the containerd that it was made with.
func (r *renderer) containerdConfigVersion() int {
	have, err := version.ParseGeneric(r.program("containerd").Version)
	if err == nil && have.LessThan(version.MajorMinor(2, 3)) {
		return 3
	}
	return 4
}

// unusedContainerdPlugins leaves the image verifier on: the transfer service does not load without one.
func unusedContainerdPlugins() []string {
	return []string{
		"io.containerd.differ.v1.erofs",
		"io.containerd.internal.v1.opt",
		"io.containerd.internal.v1.tracing",
		"io.containerd.monitor.container.v1.restart",
		"io.containerd.mount-handler.v1.erofs",
		"io.containerd.snapshotter.v1.blockfile",
		"io.containerd.snapshotter.v1.btrfs",
		"io.containerd.snapshotter.v1.devmapper",
		"io.containerd.snapshotter.v1.erofs",
		"io.containerd.snapshotter.v1.zfs",
		"io.containerd.tracing.processor.v1.otlp",
	}
}

const runcType = "io.containerd.runc.v2"

func (r *renderer) runcHandler() table {
	return table{"runtime_type": runcType, "options": table{"BinaryName": programPath("runc"), "SystemdCgroup": r.Machine.Systemd}}
}

func (r *renderer) criRuntime() table {
	runc := r.runcHandler()
	runtimes := table{"runc": runc}
	if r.spec.Containerd.TestHandler {
		runtimes["test-handler"] = runc
	}
	runtime := table{
		"containerd":             table{"default_runtime_name": "runc", "runtimes": runtimes},
		"cni":                    r.cniSettings(),
		"disable_apparmor":       r.Machine.Namespaced,
		"restrict_oom_score_adj": r.Machine.KeptOOMScore != nil,
	}
	if r.Machine.Namespaced && r.containerdConfigVersion() > 3 {
		// Asking every container each second doubles what an idle machine costs its host. The kubelet asks every ten.
		runtime["stats_collect_period"] = "10s"
	}
	if limit := r.spec.Containerd.MaxLogLine; limit != 0 {
		runtime["max_container_log_line_size"] = limit
	}
	return runtime
}
