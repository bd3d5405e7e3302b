package render

import (
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-up/kube-up/internal/base/published"
	"github.com/kube-up/kube-up/internal/render/flags"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

const (
	cloudManagerPort = 10258
	ipamController   = "node-ipam-controller"
	aliasAllocator   = "CloudAllocator"
)

// HasBuiltInCloudManager reports whether kube-up itself is the cloud-controller-manager.
func HasBuiltInCloudManager(spec config.Spec) bool { return spec.Provider != config.ProviderGCE }

func (r *renderer) onGCE() bool { return r.spec.Provider == config.ProviderGCE }

// plainCloudManager reports whether the cluster brings its own build for GCE, which has only k8s.io/cloud-provider's
// controllers and flags.
func (r *renderer) plainCloudManager() bool {
	return r.onGCE() && r.program(cloudManagerName).SHA256 != ""
}

// cloudAllocates reports whether the cloud-controller-manager gives nodes their pod ranges. If not, the
// kube-controller-manager does.
func (r *renderer) cloudAllocates() bool {
	if r.plainCloudManager() {
		return false
	}
	if on, listed := listsIPAM(r.spec.CloudControllerManager.Args); listed {
		return on
	}
	args := r.spec.ControllerManager.Args
	on, listed := listsIPAM(args)
	return r.onGCE() || r.spec.Network.IPAliases || listed && !on || !flags.Parse(args).Bool("allocate-node-cidrs", true)
}

// PodRangesAreAliases reports whether each Node gets its machine's alias range. A user may choose another allocator.
func PodRangesAreAliases(config nodeconfig.NodeConfig) bool {
	r := renderer{Input: Input{Config: config}, spec: &config.Spec}
	allocator, chosen := flags.Parse(r.spec.CloudControllerManager.Args).Get("cidr-allocator-type")
	return r.spec.Network.IPAliases && r.cloudAllocates() && (!chosen || allocator == aliasAllocator)
}

// listsIPAM reports whether the user lists the controllers, and whether that list runs the allocator of pod ranges.
func listsIPAM(args []string) (on, listed bool) {
	list, listed := flags.Parse(args).Get("controllers")
	for item := range strings.SplitSeq(list, ",") {
		name, off := strings.CutPrefix(item, "-")
		if name == ipamController || name == "nodeipam" {
			return !off, true
		}
		on = on || item == "*"
	}
	return on, listed
}

func (r *renderer) cloudControllerManager() {
	settings := r.spec.CloudControllerManager.Component
	keys := r.keyDir(cloudManagerName, settings)
	cloudConfig := "/etc/cloud.conf"
	if r.onGCE() {
		cloudConfig = "/etc/gce.conf"
	}
	r.write(Joined, cloudConfig, 0o644, []byte(r.Config.Cloud.Config))
	generated := r.cloudManagerFlags(keys)
	generated.Fixed["cloud-config"] = cloudConfig
	pod := component{
		name: cloudManagerName, section: "cloudControllerManager", settings: settings, command: []string{nodeconfig.Self, "internal", cloudManagerName},
		flags:  r.merge(generated, flags.Layer{Setting: "cloudControllerManager.args", Words: settings.Args}),
		mounts: []mount{keys.mount(), singleFile("cloud-config", cloudConfig)},
		groups: groups(r.spec.Groups.PKIReaders),
		health: httpCheck(v1.URISchemeHTTPS, cloudManagerPort, "/healthz"),
	}
	switch {
	case r.plainCloudManager():
		pod.command, pod.mounts = []string{cloudManagerName}, append(pod.mounts, publicAuthorities())
	case r.onGCE():
		pod.command, pod.image = []string{"/" + cloudManagerName}, r.upstreamCloudManagerImage()
	}
	if r.onGCE() && r.Machine.MetadataHost != "" {
		pod.env = map[string]string{"GCE_METADATA_HOST": r.Machine.MetadataHost}
	}
	r.cloudManagerRBAC(pod.flags.Bool("use-service-account-credentials", false))
	r.staticPod(APIReady, pod)
}

func (r *renderer) cloudManagerFlags(keys keyDir) flags.Generated {
	generated := controllerFlags(keys, cloudManagerPort)
	generated.Fixed["cloud-provider"] = r.spec.Provider
	if r.spec.Addons.Enabled[config.AddonDisks] {
		generated.Fixed["disks"] = "true"
	}
	defaults, network := generated.Defaults, r.spec.Network
	defaults["cluster-name"] = r.spec.Prefix
	defaults["cluster-cidr"] = strings.Join(r.network.PodRanges(), ",")
	defaults["allocate-node-cidrs"] = "true"
	defaults["concurrent-node-syncs"] = "10"
	defaults["feature-gates"] = flags.Pairs(r.spec.CloudControllerManager.FeatureGates)
	if network.IPAliases {
		defaults["cidr-allocator-type"], defaults["configure-cloud-routes"] = aliasAllocator, "false"
	}
	if r.cloudAllocates() {
		defaults["node-cidr-mask-size"], defaults["service-cluster-ip-range"] = strconv.Itoa(network.NodeMaskSize), network.ServiceRange
	} else if !r.onGCE() {
		defaults["controllers"] = "*,-" + ipamController
	}
	if !r.onGCE() {
		// The local cloud's list of routes blocks until something changes, so this is no busy loop.
		defaults["route-reconciliation-period"] = "10ms"
		if r.spec.StockBoot {
			defaults["free-own-lease"] = "false"
		}
	}
	return generated
}

func (r *renderer) upstreamCloudManagerImage() string {
	if image := r.spec.GCE.CloudControllerManagerImage; image != "" {
		return image
	}
	kubernetes, err := version.ParseGeneric(r.Config.KubernetesVersion)
	if err != nil {
		r.check("choosing gce.cloudControllerManagerImage", err)
		return ""
	}
	image, _ := published.CloudManager(kubernetes.Minor())
	return image.String()
}

func (r *renderer) cloudManagerRBAC(perController bool) {
	name := systemUser(cloudManagerName)
	subjects := []rbacv1.Subject{user(name)}
	cluster := []rbacv1.PolicyRule{
		allow("get list watch update patch delete", "", "nodes"),
		allow("get list watch update patch", "", "services"),
		allow("update patch", "", "nodes/status", "services/status"),
		allow("get list watch", "discovery.k8s.io", "endpointslices"),
		allow("create update patch", "", "events"),
		allow("create update patch", "events.k8s.io", "events"),
		allow("create", "authentication.k8s.io", "tokenreviews"),
		allow("create", "authorization.k8s.io", "subjectaccessreviews"),
	}
	ownLease := allow("get update", "coordination.k8s.io", "leases")
	ownLease.ResourceNames = []string{cloudManagerName}
	system := []rbacv1.PolicyRule{allow("create", "coordination.k8s.io", "leases"), ownLease}
	if r.onGCE() {
		cluster = append(cluster, allow("get list watch", "networking.gke.io", "*"))
		system = append(system, allow("get list watch create update", "", "configmaps"))
	} else {
		cluster = append(cluster,
			allow("get list watch update patch", "", "persistentvolumeclaims"),
			allow("get list watch create update patch delete", "", "persistentvolumes"),
			allow("get list watch", "storage.k8s.io", "storageclasses"))
	}
	if r.spec.Addons.Enabled[config.AddonDisks] {
		cluster = append(cluster,
			allow("update patch", "", "persistentvolumeclaims/status"),
			allow("get list watch update", "storage.k8s.io", "volumeattachments"),
			allow("update", "storage.k8s.io", "volumeattachments/status"))
	}
	if perController {
		system = append(system, allow("get create", "", "serviceaccounts"), allow("create", "", "serviceaccounts/token"))
		for _, account := range []string{"cloud-provider", "node-controller", "route-controller", "service-controller", "volume-provisioner"} {
			subjects = append(subjects, serviceAccount(account))
		}
	}
	objects := []any{
		clusterRole(name, cluster), clusterBinding(name, name, subjects...),
		systemRole(name, system), systemBinding(name, name, subjects...),
		systemBinding(name+":authentication-reader", "extension-apiserver-authentication-reader", user(name)),
	}
	if id := r.Config.Cloud.ControllerID; id != "" {
		objects = append(objects, v1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: reconciled(metav1.NamespaceSystem, "ingress-uid"),
			Data:       map[string]string{"uid": id, "provider-uid": id},
		})
	}
	r.bootstrapObjects(cloudManagerName, objects...)
}
