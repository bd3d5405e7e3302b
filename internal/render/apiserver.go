package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

const nodeRestriction = "NodeRestriction"

func (r *renderer) apiServer() {
	settings := r.spec.APIServer.Component
	keys := r.keyDir(apiServerName, settings)
	generated := r.apiServerFlags(keys)
	pod := component{
		name: apiServerName, section: "apiServer", settings: settings, command: []string{apiServerName},
		mounts:       append([]mount{keys.mount(), publicAuthorities()}, r.audit(generated)...),
		env:          r.leanHeap(),
		groups:       groups(r.spec.Groups.PKIReaders),
		graceSeconds: 10,
	}
	if encryption := r.Secrets.Private.EncryptionConfig; encryption != "" {
		generated.Fixed["encryption-provider-config"] = keys.file("encryption-provider-config.yaml", usersYAML(encryption))
	}
	if r.spec.Konnectivity.Enabled {
		generated.Fixed["egress-selector-config-file"] = keys.file("egress-selector.yaml", r.yaml(r.egressSelector()))
		pod.mounts = append(pod.mounts, r.konnectivitySocketMount())
		// The socket gets its server's group, even if that is root's.
		pod.groups = groups(r.spec.Groups.PKIReaders, r.spec.Groups.KonnectivitySocket)
		if group := r.spec.Konnectivity.Group; group != settings.Group && !slices.Contains(pod.groups, group) {
			pod.groups = append(pod.groups, group)
		}
	}
	if _, given := flags.Parse(settings.Args).Get("authorization-config"); given {
		delete(generated.Defaults, "authorization-mode") // the server refuses to have both
	}
	pod.flags = r.merge(generated, flags.Layer{Setting: "apiServer.args", Words: settings.Args})
	if plugins, _ := pod.flags.Get("enable-admission-plugins"); !slices.Contains(strings.Split(plugins, ","), nodeRestriction) {
		r.warnings = append(r.warnings, "apiServer.args: --enable-admission-plugins replaces kube-up's list; add "+
			nodeRestriction+" to keep kubelets from changing other nodes")
	}
	pod.health = apiServerHealth(pod.flags, int(nodeconfig.APIPort(r.spec)))
	r.staticPod(Joined, pod)
}

func (r *renderer) apiServerFlags(keys keyDir) flags.Generated {
	authority, accountKey := keys.authority(pki.Cluster), keys.serviceAccountKey()
	defaults := map[string]string{
		"allow-privileged":                   "true",
		"authorization-mode":                 "Node,RBAC",
		"enable-admission-plugins":           nodeRestriction,
		"enable-aggregator-routing":          "true",
		"feature-gates":                      flags.Pairs(r.spec.FeatureGates),
		"kubelet-certificate-authority":      authority,
		"kubelet-preferred-address-types":    "InternalIP,ExternalIP,Hostname",
		"requestheader-allowed-names":        frontProxyUser,
		"requestheader-client-ca-file":       keys.authority(pki.FrontProxy),
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-username-headers":     "X-Remote-User",
		"service-account-issuer":             "https://" + apiServiceName(r.spec),
		"service-account-key-file":           accountKey,
		"service-account-signing-key-file":   accountKey,
	}
	instances := EtcdInstances(*r.spec)
	fixed := map[string]string{
		"advertise-address":           r.network.Addresses(r.Machine.Address)[0].String(),
		"client-ca-file":              authority,
		"enable-bootstrap-token-auth": "true",
		"etcd-cafile":                 keys.authority(pki.Etcd),
		"etcd-servers":                instances[0].localURL(),
		"secure-port":                 fmt.Sprint(nodeconfig.APIPort(r.spec)),
		// The serving certificate and the DNS address come from network.serviceRange too.
		"service-cluster-ip-range": strings.Join(r.network.ServiceRanges(), ","),
	}
	if r.spec.Etcd.Events {
		defaults["etcd-servers-overrides"] = "/events#" + instances[1].localURL()
	}
	fixed["tls-cert-file"], fixed["tls-private-key-file"] = keys.pair(apiServerName)
	fixed["etcd-certfile"], fixed["etcd-keyfile"] = keys.pair(apiServerToEtcd)
	fixed["kubelet-client-certificate"], fixed["kubelet-client-key"] = keys.pair(apiServerToKubelet)
	fixed["proxy-client-cert-file"], fixed["proxy-client-key-file"] = keys.pair(frontProxyClient)
	// A store of the user's own may need other keys.
	if _, external := flags.Parse(r.spec.APIServer.Args).Get("etcd-servers"); external {
		for _, name := range []string{"etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile"} {
			defaults[name] = fixed[name]
			delete(fixed, name)
		}
	}
	return flags.Generated{Defaults: defaults, Fixed: fixed}
}

// usersYAML marks the start of YAML in flow style, since the API server takes all that begins with a brace for JSON.
func usersYAML(text string) []byte {
	if strings.HasPrefix(strings.TrimSpace(text), "{") && !json.Valid([]byte(text)) {
		text = "---\n" + text
	}
	return []byte(text)
}

// apiServerHealth only connects where the server may turn the kubelet's anonymous probe away.
func apiServerHealth(given flags.List, port int) *v1.ProbeHandler {
	if _, custom := given.Get("authentication-config"); custom || !given.Bool("anonymous-auth", true) {
		return &v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Host: loopback, Port: intstr.FromInt(port)}}
	}
	// A restart does not bring etcd back.
	return httpCheck(v1.URISchemeHTTPS, port, "/livez?exclude=etcd")
}
