package render

import (
	"maps"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/pkg/config"
)

// kubeletConfig lays the cluster's fields, then the pool's, over the generated ones.
func (r *renderer) kubeletConfig() map[string]any {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(r.generatedKubeletConfig())
	r.check("the kubelet's config", err)
	unset, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&kubeletv1beta1.KubeletConfiguration{})
	r.check("the kubelet's config", err)
	maps.DeleteFunc(fields, func(name string, value any) bool { return reflect.DeepEqual(value, unset[name]) })

	for _, layer := range []map[string]any{r.spec.Kubelet.Config, r.Config.PoolSpec().KubeletConfig} {
		// A set of thresholds is taken whole, as the kubelet takes it in place of its defaults.
		maps.DeleteFunc(fields, func(name string, _ any) bool { return strings.HasPrefix(name, "eviction") && layer[name] != nil })
		fields = overlay(fields, layer)
	}
	return fields
}

func (r *renderer) generatedKubeletConfig() *kubeletv1beta1.KubeletConfiguration {
	kubelet := &kubeletv1beta1.KubeletConfiguration{
		TypeMeta: metav1.TypeMeta{APIVersion: kubeletv1beta1.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"},
		Authentication: kubeletv1beta1.KubeletAuthentication{
			Anonymous: kubeletv1beta1.KubeletAnonymousAuthentication{Enabled: new(false)},
			Webhook:   kubeletv1beta1.KubeletWebhookAuthentication{Enabled: new(true)},
			X509:      kubeletv1beta1.KubeletX509Authentication{ClientCAFile: clusterCAPath},
		},
		Authorization:           kubeletv1beta1.KubeletAuthorization{Mode: kubeletv1beta1.KubeletAuthorizationModeWebhook},
		CgroupDriver:            "cgroupfs",
		ClusterDNS:              []string{r.spec.Network.DNSAddress},
		ClusterDomain:           r.spec.Network.DNSDomain,
		EnableDebuggingHandlers: new(true),
		FailCgroupV1:            new(false),
		FeatureGates:            r.spec.FeatureGates,
		HairpinMode:             kubeletv1beta1.HairpinVeth,
		OOMScoreAdj:             r.Machine.KeptOOMScore,
		RotateCertificates:      true,
		ServerTLSBootstrap:      true,
		StaticPodPath:           nodeconfig.ManifestDir,
		VolumePluginDir:         "/home/kubernetes/flexvolume", // the default is below /usr, which may be read-only
	}
	if r.Machine.Systemd {
		kubelet.CgroupDriver = "systemd"
	}
	if r.Machine.ResolvConf != "" {
		kubelet.ResolverConfig = &r.Machine.ResolvConf
	}
	// IPVS holds the DNS Service's address, so the node's cache cannot answer on it as it does in the other modes.
	if r.spec.Addons.Enabled[config.AddonNodeLocalDNS] && r.spec.KubeProxy.Mode == "ipvs" {
		kubelet.ClusterDNS = []string{r.spec.Addons.LocalDNSAddress}
	}
	if r.spec.Addons.Enabled[config.AddonDisks] {
		// A disk is mounted, and later detached, only once the Node's status has said so. An unchanged one is still sent rarely.
		kubelet.NodeStatusUpdateFrequency.Duration, kubelet.NodeStatusReportFrequency.Duration = time.Second, 5*time.Minute
	}
	if r.Machine.Unprivileged {
		kubelet.FeatureGates = map[string]bool{"KubeletInUserNamespace": true}
		maps.Copy(kubelet.FeatureGates, r.spec.FeatureGates)
	}
	if r.Machine.Namespaced {
		// The swap and the disk are the host's: evicting pods or images would not relieve them.
		kubelet.FailSwapOn = new(false)
		kubelet.ImageGCHighThresholdPercent = new(int32(100))
		kubelet.EvictionHard = map[string]string{"imagefs.available": "0%", "nodefs.available": "0%", "nodefs.inodesFree": "0%"}
		kubelet.SystemReserved = r.beyondPoolSize()
	}
	return kubelet
}

// beyondPoolSize returns the part of the host that the kubelet sees but the machine may not use.
func (r *renderer) beyondPoolSize() map[string]string {
	pool := r.Config.PoolSpec()
	milliCPU, memoryBytes, err := pool.Size()
	r.check(poolSetting(r.spec, pool), err)
	reserved := map[string]string{}
	if excess := int64(r.Machine.CPUs)*1000 - milliCPU; milliCPU > 0 && excess > 0 {
		reserved["cpu"] = resource.NewMilliQuantity(excess, resource.DecimalSI).String()
	}
	if excess := r.Machine.MemoryBytes - memoryBytes; memoryBytes > 0 && excess > 0 {
		reserved["memory"] = resource.NewQuantity(excess, resource.BinarySI).String()
	}
	return reserved
}

// overlay merges nested fields, changing neither argument. A null removes a field.
func overlay(base, top map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, base)
	for name, value := range top {
		switch value := value.(type) {
		case nil:
			delete(merged, name)
		case map[string]any:
			below, _ := merged[name].(map[string]any)
			merged[name] = overlay(below, value)
		default:
			merged[name] = value
		}
	}
	return merged
}
