package render

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/addons"
	"github.com/kube-up/kube-up/pkg/config"
)

const protocolsPath = "/home/kubernetes/kube-proxy-protocols"

// kubeProxy adds what this machine needs of kube-proxy.
func (r *renderer) kubeProxy() {
	settings := r.spec.KubeProxy
	if settings.RunAs != config.RunAsNone {
		// Without names, nft lists protocols by number, and a restarted kube-proxy deletes every Service as a leftover.
		r.write(Boot, protocolsPath, 0o644, []byte("tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n"))
	}
	if settings.RunAs == config.RunAsDaemonSet {
		r.logFile(Joined, kubeProxyName, logOwner(settings.Component))
		r.withUsersMounts(component{name: kubeProxyName, section: nodeconfig.KubeProxySection, settings: settings.Component})
	}
	if _, joined := r.Secrets.Certificates[kubeProxyName]; !joined || settings.RunAs != config.RunAsStaticPod {
		return
	}
	keys := r.keyDir(kubeProxyName, settings.Component)
	pod := r.kubeProxyComponent(keys.kubeconfig(), r.Machine.Name)
	pod.mounts = append(pod.mounts, keys.mount())
	stage := Joined
	if r.Config.IsMaster() {
		stage = APIOpen
	}
	r.staticPod(stage, pod)
}

// kubeProxyDaemonSet runs the same pod under a service account.
func (r *renderer) kubeProxyDaemonSet() {
	if r.spec.KubeProxy.RunAs != config.RunAsDaemonSet {
		return
	}
	pod := r.kubeProxyComponent("", "")
	// The API's Service address works only once kube-proxy does.
	pod.env["KUBERNETES_SERVICE_HOST"] = r.Config.Cloud.InternalEndpoint.String()
	pod.env["KUBERNETES_SERVICE_PORT"] = fmt.Sprint(nodeconfig.APIPort(r.spec))
	pod.mounts = r.withUsersMounts(pod)
	r.checkFlagFiles(pod)
	template := r.podTemplate(pod)
	template.Spec.ServiceAccountName = kubeProxyName
	template.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
	container := &template.Spec.Containers[0]
	container.Args = append(container.Args, "--hostname-override=$(NODE_NAME)")
	container.Env = append(container.Env, v1.EnvVar{
		Name: "NODE_NAME", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "spec.nodeName"}},
	})

	meta := reconciled(metav1.NamespaceSystem, kubeProxyName)
	r.bootstrapObjects(kubeProxyName,
		v1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: meta},
		clusterBinding(systemUser(kubeProxyName), "system:node-proxier", serviceAccount(kubeProxyName)))
	daemonSet := appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "DaemonSet"}, ObjectMeta: meta,
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": kubeProxyName}}, Template: template,
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type:          appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("10%"))},
			},
		},
	}
	r.addon(addons.Manifest{Path: kubeProxyName + "/daemonset.yaml", Data: r.yaml(daemonSet)})
}

func (r *renderer) kubeProxyComponent(kubeconfig, node string) component {
	settings := r.spec.KubeProxy
	generated := flags.Generated{
		Fixed: map[string]string{"kubeconfig": kubeconfig, "hostname-override": node},
		Defaults: map[string]string{
			"cluster-cidr":  strings.Join(r.network.PodRanges(), ","),
			"feature-gates": flags.Pairs(r.spec.FeatureGates),
			"oom-score-adj": "-998",
			"proxy-mode":    settings.Mode,
		},
	}
	if kept := r.Machine.KeptOOMScore; kept != nil {
		generated.Defaults["oom-score-adj"] = fmt.Sprint(*kept)
	}
	if settings.Mode == "nftables" {
		generated.Defaults["conntrack-tcp-be-liberal"] = "true"
	}
	if r.Machine.Namespaced {
		// The table's size belongs to the host. The other settings that kube-proxy writes are the machine's own.
		generated.Fixed["conntrack-max-per-core"] = "0"
		// A local cluster has few rules, so a changed Service need not wait a second for others to join it.
		generated.Defaults["iptables-min-sync-period"] = "50ms"
	}
	// It runs the machine's nft and iptables, which match the kernel and the rules that others write.
	mounts := []mount{
		optionalFolder("usr", "/usr"), optionalFolder("bin", "/bin"), optionalFolder("sbin", "/sbin"),
		optionalFolder("lib", "/lib"), optionalFolder("lib64", "/lib64"), optionalFolder("alternatives", "/etc/alternatives"),
		{name: "protocols", source: protocolsPath, target: "/etc/protocols", kind: v1.HostPathFile},
		{name: "xtables-lock", source: "/run/xtables.lock", target: "/run/xtables.lock", kind: v1.HostPathFileOrCreate, writable: true},
	}
	return component{
		name: kubeProxyName, section: nodeconfig.KubeProxySection, settings: settings.Component, command: []string{kubeProxyName},
		flags: r.merge(generated, flags.Layer{Setting: "kubeProxy.args", Words: settings.Args}),
		env:   map[string]string{"PATH": searchPath}, mounts: mounts, privileged: true,
	}
}
