package config

import (
	"encoding/base64"
	"slices"
	"strings"
)

const kubernetesRegistry = "registry.k8s.io"

// kubeletRole is what variables say about the kubelets of the masters or of the workers.
type kubeletRole struct {
	placedPool
	flags []flag
}

func (t *translator) translateKubelets() {
	s := t.spec
	roles := []kubeletRole{{placedPool: placedPool{&s.Masters, "masters"}}, {placedPool: placedPool{&s.Nodes, "nodes"}}}
	for i, role := range roles {
		for _, f := range t.kubeletCommandLine(role.Pool == &s.Masters).settle() {
			switch f.name {
			case "node-labels":
				t.setLabels(role.placedPool, f.from.with(f.text))
			case "register-with-taints":
				t.setTaints(role.placedPool, f.from.with(f.text))
			default:
				roles[i].flags = append(roles[i].flags, f)
			}
		}
	}
	common := commonFlags(roles[0].flags, roles[1].flags)
	t.setArgs(&s.Kubelet.Args, "kubelet.args", common)
	written := slices.DeleteFunc(slices.Clone(common), func(f flag) bool { return !t.writes(f.from) })
	for _, role := range roles {
		role.KubeletArgs = withoutFlags(role.KubeletArgs, written)
		t.setArgs(&role.KubeletArgs, role.path+".kubeletArgs", slices.DeleteFunc(role.flags, func(f flag) bool {
			return slices.ContainsFunc(common, func(shared flag) bool { return shared.name == f.name })
		}))
	}
	t.translateKubeletConfig()
}

// commonFlags returns the flags that two lists give in just the same way.
func commonFlags(a, b []flag) (common []flag) {
	words := func(flags []flag) map[string]string {
		byName := map[string]string{}
		for _, f := range flags {
			byName[f.name] += f.String() + "\x00"
		}
		return byName
	}
	inA, inB := words(a), words(b)
	for _, f := range a {
		if inA[f.name] == inB[f.name] {
			common = append(common, f)
		}
	}
	return common
}

func (t *translator) kubeletCommandLine(master bool) *commandLine {
	roleArgs, roleLabels := "NODE_KUBELET_TEST_ARGS", "NON_MASTER_NODE_LABELS"
	if master {
		roleArgs, roleLabels = "MASTER_KUBELET_TEST_ARGS", "MASTER_NODE_LABELS"
	}
	c := t.commandLine().words(t.byProfile("KUBELET_TEST_LOG_LEVEL", "--v=2"))
	if role := t.get("KUBERNETES_MASTER"); role.layer != fromKubeEnv || t.isOn(role) == master {
		c.words(t.get("KUBELET_ARGS"))
	}
	maxPods := t.numberText(t.maxPods(), "")
	// KUBELET_ARGS already holds the outcome of a kube-env's MAX_PODS_PER_NODE.
	if maxPods.layer == fromKubeEnv && slices.ContainsFunc(c.flags, func(f flag) bool { return f.name == "max-pods" }) {
		maxPods = value{}
	}
	c.words(t.verbosity("KUBELET_TEST_LOG_LEVEL", ""), t.get("KUBELET_TEST_ARGS"),
		t.inTests("KUBELET_TEST_ARGS", "--serialize-image-pulls=false"), t.get("TEST_CLUSTER_API_CONTENT_TYPE")).
		set("cloud-provider", t.inTreeProvider()).
		set("rotate-certificates", t.get("ROTATE_CERTIFICATES").with("true")).
		set("max-pods", maxPods).
		words(t.get(roleArgs), t.inTests(roleArgs, "--kernel-memcg-notification=true"))
	if daemonSet := t.get("KUBE_PROXY_DAEMONSET"); t.isOn(daemonSet) && !master {
		c.set("node-labels", daemonSet.with("node.kubernetes.io/kube-proxy-ds-ready=true"))
	}
	c.set("node-labels", t.get("NODE_LABELS")).set("node-labels", t.get(roleLabels)).set("register-with-taints", t.get("NODE_TAINTS"))
	t.dropMachineFlags(c)
	return c
}

// dropMachineFlags removes the kubelet flags that describe the bash's machines rather than kube-up's.
func (t *translator) dropMachineFlags(c *commandLine) {
	layout := strings.Fields("bootstrap-kubeconfig cert-dir container-runtime-endpoint experimental-mounter-path " +
		"image-credential-provider-bin-dir image-credential-provider-config kubeconfig runtime-cgroups volume-plugin-dir")
	for _, f := range c.drop(func(f flag) bool {
		return slices.Contains(layout, f.name) || f.String() == "--cloud-provider=external" ||
			f.String() == "--resolv-conf=/run/systemd/resolve/resolv.conf" || f.String() == "--cgroup-driver=systemd" && !t.onGCE()
	}) {
		if f.from.name != "KUBELET_ARGS" && f.name != "cloud-provider" {
			t.warn("%s: %s has no effect, because kube-up sets it to suit the machine", f.from.name, f)
		}
	}
}

func (t *translator) setLabels(pool placedPool, labels value) {
	if !t.writes(labels) {
		return
	}
	for _, label := range list(labels.text) {
		key, text, _ := strings.Cut(label, "=")
		key = strings.TrimSpace(key)
		put(&pool.Labels, key, strings.TrimSpace(text))
		t.from[pool.path+".labels."+key] = labels.source()
	}
}

func (t *translator) setTaints(pool placedPool, taints value) {
	if !t.writes(taints) {
		return
	}
	// Masters get their own taint whatever the list says.
	pool.Taints = slices.DeleteFunc(list(taints.text), func(taint string) bool {
		return pool.Pool == &t.spec.Masters && strings.Replace(taint, "=:", ":", 1) == "node-role.kubernetes.io/control-plane:NoSchedule"
	})
	t.blame(pool.path+".taints", taints)
}

func (t *translator) translateKubeletConfig() {
	s := t.spec
	set := func(config *map[string]any, setting, field string, v value, content any) {
		if t.writes(v) {
			put(config, field, content)
			t.blame(setting+"."+field, v)
		}
	}
	forAll := func(field string, v value, content any) { set(&s.Kubelet.Config, "kubelet.config", field, v, content) }
	forWorkers := func(field string, v value, content any) {
		set(&s.Nodes.KubeletConfig, "nodes.kubeletConfig", field, v, content)
	}

	if eviction := t.get("EVICTION_HARD"); t.onGCE() || t.chose(eviction) {
		forAll("evictionHard", eviction, t.thresholds(eviction))
	}
	if t.isOn(t.get("ENABLE_MANIFEST_URL")) {
		address, headers := t.get("MANIFEST_URL"), t.get("MANIFEST_URL_HEADER")
		forAll("staticPodURL", address, address.text)
		forAll("staticPodURLHeader", headers, headerMap(headers.text))
	}
	debugging, masterDebugging := t.get("KUBELET_ENABLE_DEBUGGING_HANDLERS"), t.get("MASTER_KUBELET_ENABLE_DEBUGGING_HANDLERS")
	if t.profile == testProfile {
		masterDebugging = masterDebugging.or(debugging)
	}
	forWorkers("enableDebuggingHandlers", debugging, t.isOn(debugging))
	set(&s.Masters.KubeletConfig, "masters.kubeletConfig", "enableDebuggingHandlers", masterDebugging, t.isOn(masterDebugging))
	if hairpin := t.get("HAIRPIN_MODE"); slices.Contains([]string{"", "hairpin-veth", "promiscuous-bridge", "none"}, hairpin.text) {
		forWorkers("hairpinMode", hairpin, hairpin.text)
	} else {
		t.notes.ignore(hairpin.name, "the bash dropped an unknown mode too; use hairpin-veth, promiscuous-bridge or none")
	}
	grace, criticalGrace := t.get("SHUTDOWN_GRACE_PERIOD"), t.get("SHUTDOWN_GRACE_PERIOD_CRITICAL_PODS")
	forWorkers("shutdownGracePeriod", grace, grace.text)
	forWorkers("shutdownGracePeriodCriticalPods", criticalGrace, criticalGrace.text)
}

func (t *translator) thresholds(v value) map[string]any {
	thresholds := map[string]any{}
	for _, threshold := range list(v.text) {
		signal, limit, found := strings.Cut(threshold, "<")
		if !found {
			t.bad(v, "%q is not a threshold, such as memory.available<250Mi", threshold)
		}
		thresholds[strings.TrimSpace(signal)] = strings.TrimSpace(limit)
	}
	return thresholds
}

func headerMap(text string) map[string][]string {
	headers := map[string][]string{}
	for _, header := range list(text) {
		name, content, _ := strings.Cut(header, ":")
		headers[name] = append(headers[name], strings.TrimSpace(content))
	}
	return headers
}

func (t *translator) translateRuntime() {
	containerd := &t.spec.Containerd
	for _, fixed := range [][2]string{{"CONTAINER_RUNTIME_NAME", "containerd"}, {"CONTAINER_RUNTIME_ENDPOINT", containerdSocket}} {
		if v := t.get(fixed[0]); v.isSet() && v.text != fixed[1] {
			t.refuse(v, "kube-up runs only its own containerd; unset it, or use %s", fixed[1])
		}
	}
	t.setSwitch(&containerd.TestHandler, t.get("CONTAINER_RUNTIME_TEST_HANDLER"))
	t.setText(&containerd.SandboxImage, "containerd.sandboxImage", t.get("CONTAINERD_INFRA_CONTAINER"))
	t.setText(&containerd.LogLevel, "containerd.logLevel", t.get("CONTAINERD_LOG_LEVEL"))
	setNumber(t, &containerd.MaxLogLine, "containerd.maxLogLine", t.get("CONTAINERD_MAX_CONTAINER_LOG_LINE"))

	if registry := t.get("KUBE_ADDON_REGISTRY"); registry.isSet() && registry.text != kubernetesRegistry {
		host, folder, nested := strings.Cut(registry.text, "/")
		if nested {
			host += "/v2/" + folder
		}
		t.addMirror(registry.with(host))
	}
	if mirror := t.get("KUBERNETES_REGISTRY_PULL_THROUGH_HOST"); mirror.isSet() {
		t.logIn(t.addMirror(mirror))
	}
}

// registry returns the entry for a host, which it adds if need be.
func (t *translator) registry(host string, v value) *Registry {
	i := slices.IndexFunc(t.spec.Registries, func(r Registry) bool { return r.Host == host })
	if i < 0 {
		i = len(t.spec.Registries)
		t.spec.Registries = append(t.spec.Registries, Registry{Host: host})
	}
	t.blame(item("registries", i), v)
	return &t.spec.Registries[i]
}

// addMirror adds a mirror of Kubernetes' registry, and returns the mirror's host.
func (t *translator) addMirror(mirror value) value {
	if !strings.Contains(mirror.text, "://") {
		mirror.text = "https://" + mirror.text
	}
	registry := t.registry(kubernetesRegistry, mirror)
	registry.Mirrors = appendOnce(registry.Mirrors, mirror.text)
	return mirror.with(strings.Split(mirror.text, "/")[2])
}

func (t *translator) logIn(host value) {
	header := t.get("KUBERNETES_REGISTRY_PULL_THROUGH_BASIC_AUTH_TOKEN")
	if file := t.get("KUBERNETES_REGISTRY_PULL_THROUGH_BASIC_AUTH_TOKEN_PATH"); file.isSet() && !t.identifying {
		text, err := t.sources.text(file.text)
		if err != nil {
			t.refuse(file, "%s %v", file.text, err)
		}
		header = file.with(strings.TrimSpace(text))
	}
	if !header.isSet() {
		return
	}
	login, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(header.text, "Basic "))
	user, password, found := strings.Cut(string(login), ":")
	if err != nil || !found {
		t.bad(header, "is not a Basic authorization header, which is `Basic ` and USER:PASSWORD in base64")
		return
	}
	registry := t.registry(host.text, host)
	registry.Username, registry.Password = user, password
}
