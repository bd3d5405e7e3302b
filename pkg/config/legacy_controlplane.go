package config

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
)

func (t *translator) translateAPIServer() {
	s, server := t.spec, &t.spec.APIServer
	c := t.commandLine().words(t.verbosity("API_SERVER_TEST_LOG_LEVEL", "--v=2"))
	t.addRequestLimits(c)
	c.words(t.get("APISERVER_TEST_ARGS"), t.inTests("APISERVER_TEST_ARGS", "--runtime-config=extensions/v1beta1"),
		t.get("TEST_CLUSTER_DELETE_COLLECTION_WORKERS"), t.get("TEST_CLUSTER_MAX_REQUESTS_INFLIGHT"))
	c.set("etcd-servers", t.get("ETCD_SERVERS")).
		set("etcd-servers-overrides", t.get("ETCD_SERVERS_OVERRIDES")).
		set("etcd-compaction-interval", t.numberText(t.get("ETCD_COMPACTION_INTERVAL_SEC"), "s")).
		set("storage-media-type", t.get("STORAGE_MEDIA_TYPE")).
		set("tls-cipher-suites", t.get("TLS_CIPHER_SUITES")).
		set("request-timeout", t.numberText(t.get("KUBE_APISERVER_REQUEST_TIMEOUT_SEC"), "s")).
		set("min-request-timeout", t.numberText(t.get("KUBE_APISERVER_REQUEST_TIMEOUT"), "")).
		set("enable-garbage-collector", t.switchText(t.get("ENABLE_GARBAGE_COLLECTOR"))).
		set("service-account-issuer", t.issuer()).
		set("enable-admission-plugins", t.get("ADMISSION_CONTROL")).
		set("runtime-config", t.runtimeConfig()).
		set("emulated-version", t.emulatedVersion()).
		claim("service-cluster-ip-range", s.Network.ServiceRange, "SERVICE_CLUSTER_IP_RANGE").
		claimGates(s.FeatureGates)
	if t.legacy() {
		c.claim("authorization-mode", "Node,RBAC", "kube-up, like the bash,")
	}
	t.translateAudit(c)
	c.writeTo(&server.Args, "apiServer.args")

	if debug := t.get("KUBE_APISERVER_GODEBUG"); debug.isSet() {
		put(&server.Env, "GODEBUG", debug.text)
	}
	setNumber(t, &server.LivenessDelay, "apiServer.livenessDelay", t.get("KUBE_APISERVER_LIVENESS_PROBE_INITIAL_DELAY_SEC"))
	encryption := t.get("ENCRYPTION_PROVIDER_CONFIG")
	if text, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encryption.text), "")); err != nil {
		t.bad(encryption, "is not base64; give the output of `base64 FILE`")
	} else {
		t.setText(&server.EncryptionConfig, "apiServer.encryptionConfig", encryption.with(string(text)))
	}
}

// addRequestLimits raises a large cluster's limits, unless the flags that follow say otherwise.
func (t *translator) addRequestLimits(c *commandLine) {
	count := t.get("NUM_NODES")
	limits := byWorkers(t.workers(), []int{500, 3000}, nil, []string{"1500", "500"}, []string{"3000", "1000"})
	if limits != nil && count.isSet() {
		// These are defaults, so overriding them earns no warning.
		count.layer = fromProfile
		c.set("max-requests-inflight", count.with(limits[0])).set("max-mutating-requests-inflight", count.with(limits[1]))
	}
}

func (t *translator) issuer() value {
	issuer := t.get("SERVICEACCOUNT_ISSUER")
	if issuer.isSet() || t.profile != defaultProfile {
		return issuer
	}
	return t.byProfile("SERVICEACCOUNT_ISSUER", "https://kubernetes.io/"+cmp.Or(t.get("CLUSTER_NAME").text, t.prefix()))
}

func (t *translator) runtimeConfig() value {
	config, gates := t.get("RUNTIME_CONFIG"), t.get("FEATURE_GATES")
	// The API server never gets ready with these gates on and their APIs off. Jobs that use the name that the bash
	// ignored have never had to turn the APIs on.
	needsAPIs := gates.name == "FEATURE_GATES" && slices.ContainsFunc(list(gates.text), func(gate string) bool {
		return gate == "AllAlpha=true" || gate == "AllBeta=true"
	})
	if (gates.text == "AllAlpha=true" || needsAPIs) && gates.layer != fromKubeEnv {
		return config.or(gates.with("api/all=true"))
	}
	return config
}

func (t *translator) emulatedVersion() value {
	version := t.get("KUBE_EMULATED_VERSION")
	return version.with("kube=" + version.text)
}

func (t *translator) translateAudit(c *commandLine) {
	server := &t.spec.APIServer
	t.setSwitch(&server.Audit, t.get("ENABLE_APISERVER_ADVANCED_AUDIT"))
	if !server.Audit {
		return
	}
	backend := t.get("ADVANCED_AUDIT_BACKEND")
	if backend.isSet() && !strings.Contains(backend.text, "log") {
		t.refuse(backend, "kube-up has only the log backend; include log, or give the API server --audit-webhook-config-file yourself")
		return
	}
	if strings.Contains(backend.text, "webhook") {
		t.notes.honour(backend.name, "only the log backend is used; the webhook needed an auth plugin that Kubernetes has removed")
	}
	t.setText(&server.AuditPolicy, "apiServer.auditPolicy", t.get("ADVANCED_AUDIT_POLICY"))
	c.set("audit-log-mode", t.get("ADVANCED_AUDIT_LOG_MODE")).
		set("audit-log-batch-buffer-size", t.numberText(t.get("ADVANCED_AUDIT_LOG_BUFFER_SIZE"), "")).
		set("audit-log-batch-max-size", t.numberText(t.get("ADVANCED_AUDIT_LOG_MAX_BATCH_SIZE"), "")).
		set("audit-log-batch-max-wait", t.get("ADVANCED_AUDIT_LOG_MAX_BATCH_WAIT")).
		set("audit-log-batch-throttle-qps", t.get("ADVANCED_AUDIT_LOG_THROTTLE_QPS")).
		set("audit-log-batch-throttle-burst", t.numberText(t.get("ADVANCED_AUDIT_LOG_THROTTLE_BURST"), "")).
		set("audit-log-truncate-enabled", t.switchText(t.get("ADVANCED_AUDIT_TRUNCATING_BACKEND")))
}

func (t *translator) translateEtcd() {
	etcd := &t.spec.Etcd
	quota := t.get("ETCD_QUOTA_BACKEND_BYTES").or(t.byProfile("ETCD_QUOTA_BACKEND_BYTES", strconv.FormatInt(4<<30, 10)))
	t.commandLine().
		set("quota-backend-bytes", t.numberText(quota, "")).
		words(t.get("ETCD_EXTRA_ARGS")).
		set("watch-progress-notify-interval", t.get("ETCD_PROGRESS_NOTIFY_INTERVAL")).
		writeTo(&etcd.Args, "etcd.args")
	setNumber(t, &etcd.LivenessDelay, "etcd.livenessDelay", t.get("ETCD_LIVENESS_PROBE_INITIAL_DELAY_SEC"))
	if servers := t.get("ETCD_SERVERS"); servers.isSet() {
		etcd.Events = false
		t.notes.honour(servers.name, "the API server uses this store; the masters' own etcd runs unused, and backups hold none of your objects")
	}
	// The first release ran 3.6, and settings that it took must stay valid.
	image, pinned := t.get("ETCD_IMAGE"), version.MustParse(kubeversion.EtcdVersion)
	if asked, err := version.ParseGeneric(image.text); err == nil && asked.Major() == 3 && asked.Minor() >= 6 && asked.Minor() <= pinned.Minor() {
		t.notes.ignore(image.name, "a new cluster runs kube-up's own etcd, "+kubeversion.EtcdVersion)
	} else if image.isSet() {
		t.refuse(image, "kube-up runs etcd %s and cannot run %s; unset it", kubeversion.EtcdVersion, image.text)
	}
}

func (t *translator) translateControllers() {
	s := t.spec
	verbosity := t.verbosity("CONTROLLER_MANAGER_TEST_LOG_LEVEL", "--v=4")
	shared := []value{t.get("CONTROLLER_MANAGER_TEST_ARGS"), t.get("TEST_CLUSTER_RESYNC_PERIOD"), t.get("TEST_CLUSTER_API_CONTENT_TYPE")}

	c := t.commandLine().words(verbosity, t.get("KUBE_CONTROLLER_MANAGER_TEST_ARGS")).words(shared...)
	t.addClusterFlags(c).
		set("cloud-provider", t.inTreeProvider()).
		set("enable-garbage-collector", t.switchText(t.get("ENABLE_GARBAGE_COLLECTOR"))).
		set("terminated-pod-gc-threshold", t.numberText(t.get("TERMINATED_POD_GC_THRESHOLD"), "")).
		set("cluster-signing-duration", t.get("CLUSTER_SIGNING_DURATION")).
		set("emulated-version", t.emulatedVersion()).
		set("controllers", t.get("RUN_CONTROLLERS")).
		claim("service-cluster-ip-range", s.Network.ServiceRange, "SERVICE_CLUSTER_IP_RANGE").
		claimGates(s.FeatureGates).
		writeTo(&s.ControllerManager.Args, "controllerManager.args")
	t.setText(&s.ControllerManager.CPURequest, "controllerManager.cpuRequest", t.get("KUBE_CONTROLLER_MANAGER_CPU_REQUEST"))

	cloud := &s.CloudControllerManager
	c = t.commandLine().words(verbosity).words(shared...)
	t.keepCloudFlags(c)
	t.addClusterFlags(c).
		set("concurrent-service-syncs", t.numberText(t.get("CONCURRENT_SERVICE_SYNCS"), "")).
		set("controllers", t.get("RUN_CCM_CONTROLLERS")).
		claimGates(cloud.FeatureGates)
	if s.Network.IPAliases {
		c.set("cidr-allocator-type", t.get("NODE_IPAM_MODE")).claim("configure-cloud-routes", "false", "ENABLE_IP_ALIASES")
	}
	c.writeTo(&cloud.Args, "cloudControllerManager.args")
	t.setText(&cloud.CPURequest, "cloudControllerManager.cpuRequest", t.get("CLOUD_CONTROLLER_MANAGER_CPU_REQUEST"))
}

func (t *translator) addClusterFlags(c *commandLine) *commandLine {
	c.claim("cluster-name", t.prefix(), "INSTANCE_PREFIX").claim("cluster-cidr", t.spec.Network.PodRange, "CLUSTER_IP_RANGE")
	allocate := t.switchText(t.get("ALLOCATE_NODE_CIDRS"))
	if provider := t.peek("NETWORK_PROVIDER"); provider.text == "kubenet" && provider.layer == fromKubeEnv {
		allocate = provider.with("true")
	}
	if t.legacy() && !allocate.isSet() {
		return c.claim("allocate-node-cidrs", "true", "ALLOCATE_NODE_CIDRS")
	}
	return c.set("allocate-node-cidrs", allocate)
}

// inTreeProvider returns CLOUD_PROVIDER_FLAG if it names a provider that Kubernetes no longer has.
func (t *translator) inTreeProvider() value {
	provider := t.get("CLOUD_PROVIDER_FLAG")
	if !provider.isSet() || provider.text == "external" {
		return value{}
	}
	t.refuse(provider, "Kubernetes has no built-in cloud provider %q any more; use external", provider.text)
	return provider
}

// keepCloudFlags removes what only kube-controller-manager understands. The bash passed it all, and the
// cloud-controller-manager exited.
func (t *translator) keepCloudFlags(c *commandLine) {
	known := strings.Fields(`allocate-node-cidrs bind-address cert-dir cidr-allocator-type cloud-config cluster-cidr cluster-name
		concurrent-node-syncs concurrent-service-syncs configure-cloud-routes contention-profiling controller-start-interval controllers
		disable-http2-serving enable-leader-migration feature-gates http2-max-streams-per-connection kube-api-burst kube-api-content-type
		kube-api-qps log-flush-frequency min-resync-period node-monitor-period node-status-update-frequency permit-address-sharing
		permit-port-sharing profiling route-reconciliation-period tls-cipher-suites tls-min-version use-service-account-credentials v vmodule`)
	families := []string{"authentication-", "authorization-", "leader-elect", "node-cidr-mask-size", "requestheader-"}
	c.drop(func(f flag) bool {
		return !slices.Contains(known, f.name) && !slices.ContainsFunc(families, func(start string) bool { return strings.HasPrefix(f.name, start) })
	})
	for i, f := range c.flags {
		var understood []string
		switch f.name {
		case "feature-gates":
			understood = t.cloudGates()
		case "controllers":
			understood = strings.Fields("* cloud-node cloud-node-controller cloud-node-lifecycle cloud-node-lifecycle-controller " +
				"service service-lb-controller route node-route-controller")
		default:
			continue
		}
		c.flags[i].text = strings.Join(slices.DeleteFunc(list(f.text), func(item string) bool {
			return !slices.Contains(understood, strings.TrimPrefix(flagName(item), "-"))
		}), ",")
	}
}

func (t *translator) translateScheduler() {
	scheduler := &t.spec.Scheduler
	t.commandLine().
		words(t.verbosity("SCHEDULER_TEST_LOG_LEVEL", "--v=2"), t.get("SCHEDULER_TEST_ARGS"), t.get("TEST_CLUSTER_API_CONTENT_TYPE")).
		set("emulated-version", t.emulatedVersion()).
		claimGates(t.spec.FeatureGates).
		writeTo(&scheduler.Args, "scheduler.args")
	t.setText(&scheduler.Config, "scheduler.config", t.get("KUBE_SCHEDULER_CONFIG"))
	t.setText(&scheduler.CPURequest, "scheduler.cpuRequest", t.get("KUBE_SCHEDULER_CPU_REQUEST"))
}

func (t *translator) translateIdentities() {
	s := t.spec
	keys, socket := t.get("KUBE_PKI_READERS_GROUP"), t.get("KONNECTIVITY_SERVER_SOCKET_WRITER_GROUP")
	setNumber(t, &s.Groups.PKIReaders, "groups.pkiReaders", keys)
	setNumber(t, &s.Groups.KonnectivitySocket, "groups.konnectivitySocket", socket)
	setNumber(t, &s.Groups.LogReaders, "groups.logReaders", t.get("KUBE_POD_LOG_READERS_GROUP"))
	for _, pod := range []struct {
		placedComponent
		variable string
		// neverRoot pods keep their usual ids where a kube-env has none. The others also need these groups.
		neverRoot, hasGroups bool
	}{
		{placedComponent{&s.Scheduler.Component, "scheduler"}, "KUBE_SCHEDULER", true, true},
		{placedComponent{&s.AddonManager, "addonManager"}, "KUBE_ADDON_MANAGER", true, true},
		{placedComponent{&s.ControllerManager, "controllerManager"}, "KUBE_CONTROLLER_MANAGER", false, true},
		{placedComponent{&s.CloudControllerManager.Component, "cloudControllerManager"}, "CLOUD_CONTROLLER_MANAGER", false, true},
		{placedComponent{&s.Etcd.Component, "etcd"}, "ETCD", false, true},
		{placedComponent{&s.APIServer.Component, "apiServer"}, "KUBE_API_SERVER", false, keys.isSet()},
		{placedComponent{&s.Konnectivity.Component, "konnectivity"}, "KONNECTIVITY_SERVER", false, socket.isSet()},
	} {
		user, group := t.get(pod.variable+"_RUNASUSER"), t.get(pod.variable+"_RUNASGROUP")
		if t.kubeEnv && !pod.neverRoot && (!user.isSet() || !group.isSet() || !pod.hasGroups) {
			pod.User, pod.Group = 0, 0
			setNumber(t, &pod.LogOwner, pod.path+".logOwner", user)
			continue
		}
		setNumber(t, &pod.User, pod.path+".user", user)
		setNumber(t, &pod.Group, pod.path+".group", group)
	}
}

func (t *translator) translateLogs() {
	logs := &t.spec.Logs
	id := func(name string) value {
		v := t.get(name)
		if v.text == "root" {
			v.text = "0"
		}
		return v
	}
	setNumber(t, &t.spec.KubeProxy.LogOwner, "kubeProxy.logOwner", id("LOG_OWNER_USER"))
	setNumber(t, &logs.Group, "logs.group", id("LOG_OWNER_GROUP"))
	if rotate := t.get("ENABLE_LOGROTATE_FILES"); rotate.isSet() && !t.isOn(rotate) {
		logs.MaxSize = "0"
		return
	}
	size := t.get("LOGROTATE_MAX_SIZE")
	// logrotate's k, M and G are powers of two.
	if upper := strings.ToUpper(size.text); strings.TrimRight(upper, "KMG") != upper {
		size.text = upper + "i"
	}
	t.setText(&logs.MaxSize, "logs.maxSize", size)
	setNumber(t, &logs.Keep, "logs.keep", t.get("LOGROTATE_FILES_MAX_COUNT"))
}
