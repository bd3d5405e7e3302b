package render

import (
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/kube-up/kube-up/internal/base/ipfamily"
	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/pki"
)

const controllerManagerPort = 10257

func (r *renderer) controllerManager() {
	settings := r.spec.ControllerManager
	keys := r.keyDir(controllerManagerName, settings)
	generated := controllerFlags(keys, controllerManagerPort)
	authority := generated.Fixed["client-ca-file"]
	generated.Fixed["cluster-signing-cert-file"] = authority
	generated.Fixed["cluster-signing-key-file"] = keys.file("cluster-ca.key", []byte(r.Secrets.Roots.Authorities[pki.Cluster].Key))

	defaults := generated.Defaults
	defaults["root-ca-file"] = authority
	defaults["service-account-private-key-file"] = keys.serviceAccountKey()
	defaults["use-service-account-credentials"] = "true"
	defaults["cloud-provider"] = "external"
	defaults["cluster-name"] = r.spec.Prefix
	defaults["cluster-cidr"] = strings.Join(r.network.PodRanges(), ",")
	defaults["service-cluster-ip-range"] = strings.Join(r.network.ServiceRanges(), ",")
	if sizes := ipfamily.Pick(r.network.Family(), r.network.NodeMaskSize, r.network.IPv6.NodeMaskSize); len(sizes) == 1 {
		defaults["node-cidr-mask-size"] = strconv.Itoa(sizes[0])
	} else {
		defaults["node-cidr-mask-size-ipv4"], defaults["node-cidr-mask-size-ipv6"] = strconv.Itoa(r.network.NodeMaskSize), strconv.Itoa(r.network.IPv6.NodeMaskSize)
	}
	defaults["feature-gates"] = flags.Pairs(r.spec.FeatureGates)
	defaults["flex-volume-plugin-dir"] = "/tmp/flexvolume" // it creates this folder, and may write nowhere else
	if lifetime := time.Duration(r.spec.Certificates.Lifetime); lifetime > 0 {
		defaults["cluster-signing-duration"] = lifetime.String()
	}
	if r.Machine.Namespaced {
		// A Node that was seen NotReady keeps its taint until the next look, by default 5 s later.
		defaults["node-monitor-period"] = "250ms"
	}
	defaults["controllers"] = "*,bootstrap-signer-controller,token-cleaner-controller"
	defaults["allocate-node-cidrs"] = "true"
	if r.cloudAllocates() {
		defaults["controllers"] += ",-" + ipamController
		if on, listed := listsIPAM(settings.Args); listed && on {
			defaults["allocate-node-cidrs"] = "false"
		}
	}

	r.staticPod(APIReady, component{
		name: controllerManagerName, section: "controllerManager", settings: settings, command: []string{controllerManagerName},
		flags:  r.merge(generated, flags.Layer{Setting: "controllerManager.args", Words: settings.Args}),
		env:    r.leanHeap(),
		mounts: []mount{keys.mount()},
		groups: groups(r.spec.Groups.PKIReaders),
		health: httpCheck(v1.URISchemeHTTPS, controllerManagerPort, "/healthz"),
	})
}

// controllerFlags returns what the scheduler and both controller managers have in common.
func controllerFlags(keys keyDir, port int) flags.Generated {
	kubeconfig := keys.kubeconfig()
	fixed := map[string]string{
		"kubeconfig":     kubeconfig,
		"client-ca-file": keys.authority(pki.Cluster),
		"secure-port":    strconv.Itoa(port),
	}
	fixed["tls-cert-file"], fixed["tls-private-key-file"] = keys.pair(keys.component)
	return flags.Generated{Fixed: fixed, Defaults: map[string]string{
		"authentication-kubeconfig": kubeconfig,
		"authorization-kubeconfig":  kubeconfig,
		// The lookup would make a program exit that starts while its API server restarts. It has its client CA.
		"authentication-skip-lookup": "true",
		"kube-api-qps":               "200",
		"kube-api-burst":             "400",
	}}
}
