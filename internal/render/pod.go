package render

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	// podProgramDir is outside /usr, which kube-proxy takes from its machine.
	podProgramDir = "/programs"
	logRunner     = "kube-log-runner"
	// fingerprintAnnotation makes the kubelet restart a pod whose programs or files changed.
	fingerprintAnnotation = "kube-up.dev/fingerprint"
	// startupSeconds allows for a start under emulation.
	startupSeconds = 900
	// defaultGraceSeconds is enough for a component that has nothing to save.
	defaultGraceSeconds = 5
)

// component describes one pod of ours.
type component struct {
	name string
	// section is where settings stands in the config file.
	section  string
	settings config.Component
	// command starts with the name of a program, or with a path inside image if that is set.
	command []string
	image   string
	flags   flags.List
	env     map[string]string
	mounts  []mount
	groups  []int64
	// health is nil for a component that serves no health check.
	health       *v1.ProbeHandler
	graceSeconds int64
	privileged   bool
	// gated makes the program wait for APIReadyFile.
	gated bool
}

// mount shows a path of the machine to a pod.
type mount struct {
	name, source, target string
	kind                 v1.HostPathType
	writable             bool
	// live is true where the component notices changed files by itself.
	live bool
}

func folder(name, dir string) mount {
	return mount{name: name, source: dir, target: dir, kind: v1.HostPathDirectory}
}

func optionalFolder(name, dir string) mount {
	return mount{name: name, source: dir, target: dir, kind: v1.HostPathDirectoryOrCreate}
}

func singleFile(name, file string) mount {
	return mount{name: name, source: file, target: file, kind: v1.HostPathFile}
}

func writable(m mount) mount {
	m.writable = true
	return m
}

// publicAuthorities lets a component verify servers outside the cluster.
func publicAuthorities() mount { return optionalFolder("public-authorities", "/etc/ssl/certs") }

func httpCheck(scheme v1.URIScheme, port int, path string) *v1.ProbeHandler {
	return &v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Scheme: scheme, Host: loopback, Port: intstr.FromInt(port), Path: path}}
}

// staticPod adds a component's log and its manifest. The files that it mounts must have been added.
func (r *renderer) staticPod(stage Stage, c component) {
	r.logFile(Joined, c.name, logOwner(c.settings))
	c.gated = stage == APIReady
	c.mounts = r.withUsersMounts(c)
	r.checkFlagFiles(c)
	template := r.podTemplate(c)
	pod := v1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Namespace = c.name, metav1.NamespaceSystem
	r.write(stage, path.Join(nodeconfig.ManifestDir, c.name+".manifest"), 0o600, r.yaml(pod))
}

func logOwner(settings config.Component) int64 { return cmp.Or(settings.LogOwner, settings.User) }

func (r *renderer) podTemplate(c component) v1.PodTemplateSpec {
	programs, command := []string{logRunner}, slices.Clone(c.command)
	if c.image == "" {
		programs = append(programs, command[0])
		command[0] = path.Join(podProgramDir, command[0])
	}
	container := r.container(c)
	container.Command = append([]string{path.Join(podProgramDir, logRunner), "--log-file=" + logPath(c.name), "--also-stdout=true"}, command...)

	mounts := append(slices.Clone(c.mounts), writable(singleFile("log", logPath(c.name))))
	if c.gated {
		container.Command = append([]string{path.Join(podProgramDir, nodeconfig.Self), "internal", "after", APIReadyFile}, container.Command...)
		gateDir := optionalFolder("gate", path.Dir(APIReadyFile))
		gateDir.live = true
		if mounts = append(mounts, gateDir); !slices.Contains(programs, nodeconfig.Self) {
			programs = append(programs, nodeconfig.Self)
		}
	}
	for _, program := range programs {
		mounts = append(mounts, mount{name: program, source: programPath(program), target: path.Join(podProgramDir, program), kind: v1.HostPathFile})
	}
	var volumes []v1.Volume
	var watched []string
	for _, m := range mounts {
		volumes = append(volumes, v1.Volume{Name: m.name, VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: m.source, Type: &m.kind}}})
		container.VolumeMounts = append(container.VolumeMounts, v1.VolumeMount{Name: m.name, MountPath: m.target, ReadOnly: !m.writable})
		if !m.live {
			watched = append(watched, m.source)
		}
	}

	labels := map[string]string{"component": c.name, "tier": "control-plane"}
	security := &v1.PodSecurityContext{RunAsUser: &c.settings.User, RunAsGroup: &c.settings.Group, SupplementalGroups: c.groups}
	if c.privileged {
		labels["tier"], labels["k8s-app"] = "node", c.name
	} else {
		security.SeccompProfile = &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault}
	}
	template := v1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec: v1.PodSpec{
			Containers: []v1.Container{container}, Volumes: volumes, SecurityContext: security,
			HostNetwork: true, EnableServiceLinks: new(false),
			// The kubelet orders static pods by the number, and the API server checks it against the class.
			PriorityClassName: "system-node-critical", Priority: new(int32(2000001000)),
			TerminationGracePeriodSeconds: new(cmp.Or(c.graceSeconds, defaultGraceSeconds)),
		},
	}
	// It covers the spec too, because the agent tells a changed pod by it.
	template.Annotations = map[string]string{fingerprintAnnotation: r.fingerprint(programs, []string{string(r.yaml(template.Spec))}, watched)}
	return template
}

func (r *renderer) container(c component) v1.Container {
	container := v1.Container{
		Name: c.name, Image: nodeconfig.BaseImage, ImagePullPolicy: v1.PullNever,
		Resources:       v1.ResourceRequirements{Requests: r.requests(c)},
		SecurityContext: &v1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &v1.Capabilities{Drop: []v1.Capability{"ALL"}}},
	}
	if c.image != "" {
		container.Image, container.ImagePullPolicy = c.image, v1.PullIfNotPresent
	}
	// root needs it to write another user's log, or to use another user's files.
	if logOwner(c.settings) != c.settings.User || c.settings.User == 0 && (len(c.settings.Volumes) > 0 || r.spec.Certificates.KubeadmPaths) {
		container.SecurityContext.Capabilities.Add = []v1.Capability{"DAC_OVERRIDE"}
	}
	if c.privileged {
		container.SecurityContext = &v1.SecurityContext{Privileged: new(true)}
	}
	for _, word := range c.flags.Words() {
		container.Args = append(container.Args, literal(word))
	}
	env := map[string]string{}
	maps.Copy(env, c.env)
	maps.Copy(env, c.settings.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		container.Env = append(container.Env, v1.EnvVar{Name: name, Value: literal(env[name])})
	}
	if c.health != nil {
		container.StartupProbe = &v1.Probe{ProbeHandler: *c.health, PeriodSeconds: 1, TimeoutSeconds: 15, FailureThreshold: startupSeconds}
		container.LivenessProbe = &v1.Probe{ProbeHandler: *c.health, PeriodSeconds: 10, TimeoutSeconds: 15, FailureThreshold: 8}
		container.LivenessProbe.InitialDelaySeconds = int32(c.settings.LivenessDelay)
	}
	return container
}

// leanHeap is the environment of upstream's control plane. Where memory is the host's, it trades some CPU for it.
func (r *renderer) leanHeap() map[string]string {
	if !r.Machine.Namespaced {
		return nil
	}
	return map[string]string{"GOGC": "50"}
}

func (r *renderer) requests(c component) v1.ResourceList {
	requests := v1.ResourceList{}
	for name, text := range map[v1.ResourceName]string{v1.ResourceCPU: c.settings.CPURequest, v1.ResourceMemory: c.settings.MemoryRequest} {
		if text != "" {
			quantity, err := resource.ParseQuantity(text)
			r.check("the "+string(name)+" request "+strconv.Quote(text)+" of "+c.name, err)
			requests[name] = quantity
		}
	}
	return requests
}

// literal protects text from the kubelet, which replaces $(NAME) and turns $$ into $.
func literal(text string) string {
	var escaped strings.Builder
	for i := range len(text) {
		if strings.HasPrefix(text[i:], "$(") || strings.HasPrefix(text[i:], "$$") {
			escaped.WriteByte('$')
		}
		escaped.WriteByte(text[i])
	}
	return escaped.String()
}

// groups sorts supplemental groups, and drops the 0 that stands for none.
func groups(ids ...int64) []int64 {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id int64) bool { return id == 0 })
}
