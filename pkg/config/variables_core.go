package config

const (
	defaultAdmission = "NamespaceLifecycle,LimitRanger,ServiceAccount,DefaultStorageClass,PersistentVolumeClaimResize," +
		"DefaultTolerationSeconds,NodeRestriction,Priority,StorageObjectInUseProtection,RuntimeClass," +
		"MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ResourceQuota"
	testAdmission = "NamespaceLifecycle,LimitRanger,ServiceAccount,DefaultStorageClass,DefaultTolerationSeconds," +
		"NodeRestriction,Priority,StorageObjectInUseProtection,PersistentVolumeClaimResize,RuntimeClass," +
		"MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ResourceQuota"
	cloudGates = "APIPriorityAndFairness,APIResponseCompression,APIServerIdentity,APIServerTracing,AllAlpha,AllBeta," +
		"KMSv2,OpenAPIEnums,OpenAPIV3,ServerSideFieldValidation,StorageVersionAPI,StorageVersionHash"
	containerdSocket = "unix:///run/containerd/containerd.sock"
)

func clusterVariables() []variable {
	return []variable{
		core("KUBERNETES_PROVIDER", "`local` or `gce`. The scripts default to `gce`"),
		core("KUBE_CONFIG_FILE", "The profile: `config-default.sh` or `config-test.sh`"),
		core("PROVIDER_VARS", "Not needed: every variable takes effect without being listed here").raw(),
		core("INSTANCE_PREFIX", "The cluster's name and prefix. Under `config-test.sh` it defaults to `e2e-test-$USER`").via("KUBE_GCE_INSTANCE_PREFIX"),
		core("CLUSTER_NAME", "Starts the names of GCE's internal firewall rules, and ends the issuer of `config-default.sh`"),
		core("NUM_NODES", "Number of workers. Large counts widen the address ranges and the API server's request limits").is("3"),
		core("KUBE_CREATE_NODES", "`false` makes no workers"),
		core("ALLOWED_NOTREADY_NODES", "Unready nodes that validation accepts. Under `config-test.sh` it defaults to 1% of the workers"),
		core("MASTER_SIZE", "Machine type of the masters. On GCE it defaults to `e2-standard-2`, and grows with the workers"),
		core("NODE_SIZE", "Machine type of the workers. On GCE it defaults to `e2-standard-2`"),
		core("FEATURE_GATES", "Feature gates of every component").kube().insist(),
		core("CCM_FEATURE_GATES", "The gates, of those, that the cloud-controller-manager gets").is(cloudGates).fixed(bothProfiles).insist(),
		core("KUBE_EMULATED_VERSION", "`--emulated-version` of the API server, controller manager and scheduler").forward(),
		core("CLOUD_PROVIDER_FLAG", "Anything but `external` is refused"),
		core("TEST_CLUSTER_LOG_LEVEL", "Default of the five `*_TEST_LOG_LEVEL` variables").inTests("--v=4").fixed(defaultProfile),
		core("TEST_CLUSTER_API_CONTENT_TYPE", "A flag for the kubelet, controller managers, scheduler and kube-proxy").fixed(defaultProfile),
		core("ENABLE_CACHE_MUTATION_DETECTOR", "Turns that check on in the API server, controller managers and kube-proxy"),
		core("ENABLE_KUBE_WATCHLIST_INCONSISTENCY_DETECTOR", "Turns that check on in the API server, controller managers and kube-proxy"),
		core("ENABLE_PATCH_CONVERSION_DETECTOR", "Turns that check on in the API server"),
	}
}

func networkVariables() []variable {
	const konnectivity = "KUBE_ENABLE_KONNECTIVITY_SERVICE"
	return []variable{
		core("CLUSTER_IP_RANGE", "Pod range; by default 10.64.0.0/14, and wider above 1000 workers"),
		core("SERVICE_CLUSTER_IP_RANGE", "Service range; by default 10.0.0.0/16").fixed(testProfile),
		core("NODE_IP_RANGE", "Machines' range. With a profile on GCE it defaults to 10.40.0.0/22, and is wider above 1000 workers"),
		core("DNS_SERVER_IP", "Address of cluster DNS; by default the tenth of the service range").fixed(bothProfiles).alias("KUBE_DNS_SERVER_IP", defaultProfile),
		core("DNS_DOMAIN", "The cluster's DNS domain").fixed(bothProfiles).alias("KUBE_DNS_DOMAIN", defaultProfile),
		core("ENABLE_IP_ALIASES", "The cloud assigns pod ranges, in place of routes").is("true").via("KUBE_GCE_ENABLE_IP_ALIASES"),
		core("NODE_IPAM_MODE", "With IP aliases, the cloud-controller-manager's `--cidr-allocator-type`").is("CloudAllocator").via("KUBE_GCE_NODE_IPAM_MODE"),
		core("MAX_PODS_PER_NODE", "The kubelet's `--max-pods`; each node's range gets twice as many addresses. A profile with IP aliases sets 110"),
		core("ALLOCATE_NODE_CIDRS", "`--allocate-node-cidrs` of both controller managers").fixed(bothProfiles),
		core("KUBE_PROXY_MODE", "`iptables`, `nftables` or `ipvs`").is("iptables"),
		core("KUBE_PROXY_DAEMONSET", "Runs kube-proxy as a DaemonSet, and labels the workers for it"),
		core("KUBE_PROXY_DISABLE", "Runs no kube-proxy").forward(),
		core("DETECT_LOCAL_MODE", "kube-proxy's `--detect-local-mode`").inTests("NodeCIDR"),
		core("KUBEPROXY_TEST_LOG_LEVEL", "kube-proxy's verbosity flag; `--v=2` under `config-default.sh`"),
		core("KUBEPROXY_TEST_ARGS", "More flags for kube-proxy").raw(),
		core("KUBE_PROXY_CPU_REQUEST", "CPU request of kube-proxy").forward(),
		core("KUBE_PROXY_MEMORY_REQUEST", "Memory request of kube-proxy").forward(),
		core("RUN_KONNECTIVITY_PODS", "Runs the konnectivity server and agents, and sends the API server's traffic through them").is("true").via(konnectivity).insist(),
		core("EGRESS_VIA_KONNECTIVITY", "Stands in for `RUN_KONNECTIVITY_PODS`").is("true").via(konnectivity).insist(),
		core("PREPARE_KONNECTIVITY_SERVICE", "Stands in for `RUN_KONNECTIVITY_PODS`").is("true").via(konnectivity).insist(),
		core("KONNECTIVITY_SERVICE_PROXY_PROTOCOL_MODE", "`grpc` or `http-connect`").kube().insist(),
	}
}

func apiServerVariables() []variable {
	return []variable{
		core("API_SERVER_TEST_LOG_LEVEL", "The API server's verbosity flag; `--v=2` under `config-default.sh`"),
		core("APISERVER_TEST_ARGS", "More flags for the API server. `config-test.sh` adds `--runtime-config=extensions/v1beta1`").raw(),
		core("TEST_CLUSTER_DELETE_COLLECTION_WORKERS", "A flag for the API server").inTests("--delete-collection-workers=1").fixed(defaultProfile),
		core("TEST_CLUSTER_MAX_REQUESTS_INFLIGHT", "A flag for the API server").fixed(defaultProfile),
		core("RUNTIME_CONFIG", "`--runtime-config`; by default `api/all=true` when the gates are exactly `AllAlpha=true`, "+
			"or when `FEATURE_GATES`, by that name, turns on `AllAlpha` or `AllBeta`").kube().insist(),
		core("ADMISSION_CONTROL", "`--enable-admission-plugins`. `LimitRanger` among them installs the default LimitRange").
			is(defaultAdmission).inTests(testAdmission).fixed(bothProfiles).alias("KUBE_ADMISSION_CONTROL", testProfile).insist(),
		core("SERVICEACCOUNT_ISSUER", "`--service-account-issuer`; `https://kubernetes.io/CLUSTER_NAME` under `config-default.sh`").
			inTests("https://kubernetes.default.svc.cluster.local").fixed(bothProfiles),
		core("ENABLE_GARBAGE_COLLECTOR", "`--enable-garbage-collector` of the API server and controller manager"),
		core("KUBE_APISERVER_REQUEST_TIMEOUT", "`--min-request-timeout`").inTests("300").fixed(testProfile),
		core("KUBE_APISERVER_REQUEST_TIMEOUT_SEC", "`--request-timeout`, in seconds"),
		core("KUBE_APISERVER_GODEBUG", "`GODEBUG` of the API server"),
		core("KUBE_APISERVER_LIVENESS_PROBE_INITIAL_DELAY_SEC", "Seconds before the API server's first liveness probe").inTests("45"),
		core("TLS_CIPHER_SUITES", "`--tls-cipher-suites`").fixed(bothProfiles),
		core("STORAGE_MEDIA_TYPE", "`--storage-media-type`"),
		core("ENCRYPTION_PROVIDER_CONFIG", "An EncryptionConfiguration, in base64").forward(),
		core("ENABLE_APISERVER_ADVANCED_AUDIT", "Writes the audit log").inTests("true"),
		core("ADVANCED_AUDIT_POLICY", "Text of the audit policy").raw(),
		core("ADVANCED_AUDIT_BACKEND", "Must include `log`; there is no webhook backend"),
		core("ADVANCED_AUDIT_TRUNCATING_BACKEND", "`--audit-log-truncate-enabled`").is("true"),
		core("ADVANCED_AUDIT_LOG_MODE", "`--audit-log-mode`").inTests("batch"),
		core("ADVANCED_AUDIT_LOG_BUFFER_SIZE", "`--audit-log-batch-buffer-size`"),
		core("ADVANCED_AUDIT_LOG_MAX_BATCH_SIZE", "`--audit-log-batch-max-size`"),
		core("ADVANCED_AUDIT_LOG_MAX_BATCH_WAIT", "`--audit-log-batch-max-wait`"),
		core("ADVANCED_AUDIT_LOG_THROTTLE_QPS", "`--audit-log-batch-throttle-qps`"),
		core("ADVANCED_AUDIT_LOG_THROTTLE_BURST", "`--audit-log-batch-throttle-burst`"),
		core("ETCD_COMPACTION_INTERVAL_SEC", "`--etcd-compaction-interval`, in seconds"),
		core("ETCD_SERVERS", "`--etcd-servers`, for a store outside the cluster"),
		core("ETCD_SERVERS_OVERRIDES", "`--etcd-servers-overrides`"),
		core("ETCD_EXTRA_ARGS", "More flags for both etcd instances").raw(),
		core("ETCD_QUOTA_BACKEND_BYTES", "etcd's `--quota-backend-bytes`; 4 GiB with a profile"),
		core("ETCD_PROGRESS_NOTIFY_INTERVAL", "etcd's `--watch-progress-notify-interval`").is("5s"),
		core("ETCD_LIVENESS_PROBE_INITIAL_DELAY_SEC", "Seconds before etcd's first liveness probe").inTests("45"),
		core("ETCD_IMAGE", "Masters run the pinned etcd. A tag before 3.6, or of a later minor version than that, is refused").fixed(testProfile).alias("TEST_ETCD_IMAGE", testProfile),
	}
}

func controllerVariables() []variable {
	return []variable{
		core("CONTROLLER_MANAGER_TEST_LOG_LEVEL", "Verbosity flag of both controller managers; `--v=4` under `config-default.sh`"),
		core("CONTROLLER_MANAGER_TEST_ARGS", "More flags for the controller manager. The cloud-controller-manager gets those that it knows").raw(),
		core("KUBE_CONTROLLER_MANAGER_TEST_ARGS", "More flags for the controller manager alone").raw(),
		core("TEST_CLUSTER_RESYNC_PERIOD", "A flag for both controller managers").inTests("--min-resync-period=3m").fixed(defaultProfile),
		core("RUN_CONTROLLERS", "The controller manager's `--controllers`").is("*,-node-ipam-controller"),
		core("RUN_CCM_CONTROLLERS", "The cloud-controller-manager's `--controllers`").is("*,-gkenetworkparamset"),
		core("CONCURRENT_SERVICE_SYNCS", "The cloud-controller-manager's `--concurrent-service-syncs`").is("5"),
		core("TERMINATED_POD_GC_THRESHOLD", "`--terminated-pod-gc-threshold`").inTests("100"),
		core("CLUSTER_SIGNING_DURATION", "`--cluster-signing-duration`"),
		core("KUBE_CONTROLLER_MANAGER_CPU_REQUEST", "CPU request of the controller manager").forward(),
		core("CLOUD_CONTROLLER_MANAGER_CPU_REQUEST", "CPU request of the cloud-controller-manager").forward(),
		core("SCHEDULER_TEST_LOG_LEVEL", "The scheduler's verbosity flag; `--v=2` under `config-default.sh`"),
		core("SCHEDULER_TEST_ARGS", "More flags for the scheduler").raw(),
		core("KUBE_SCHEDULER_CONFIG", "Text of a KubeSchedulerConfiguration").forward().raw(),
		core("KUBE_SCHEDULER_CPU_REQUEST", "CPU request of the scheduler").forward(),
	}
}

func nodeVariables() []variable {
	return []variable{
		core("KUBELET_TEST_LOG_LEVEL", "The kubelet's verbosity flag; `--v=2` under `config-default.sh`"),
		core("KUBELET_TEST_ARGS", "More flags for every kubelet. `config-test.sh` adds `--serialize-image-pulls=false`").
			fixed(defaultProfile).alias("KUBE_KUBELET_EXTRA_ARGS", defaultProfile).raw(),
		core("MASTER_KUBELET_TEST_ARGS", "More flags for the masters' kubelets. `config-test.sh` adds `--kernel-memcg-notification=true`").raw(),
		core("NODE_KUBELET_TEST_ARGS", "More flags for the workers' kubelets. `config-test.sh` adds `--kernel-memcg-notification=true`").raw(),
		core("KUBELET_ARGS", "A kube-env's whole kubelet command line. Its paths give way to kube-up's").fixed(bothProfiles).raw(),
		core("NODE_LABELS", "Labels of every node").kube(),
		core("MASTER_NODE_LABELS", "Labels of the masters").kube(),
		core("NON_MASTER_NODE_LABELS", "Labels of the workers").kube(),
		core("NODE_TAINTS", "Taints of every node. Masters keep their own taint too"),
		core("ROTATE_CERTIFICATES", "The kubelet's `--rotate-certificates`; rotation is on without it too"),
		core("EVICTION_HARD", "The kubelet's `evictionHard`. Local machines share the host's disk, and skip the default").
			is("memory.available<250Mi,nodefs.available<10%,nodefs.inodesFree<5%"),
		core("HAIRPIN_MODE", "The workers' `hairpinMode`").is("hairpin-veth"),
		core("KUBELET_ENABLE_DEBUGGING_HANDLERS", "The workers' `enableDebuggingHandlers`").is("true"),
		core("MASTER_KUBELET_ENABLE_DEBUGGING_HANDLERS", "The masters' `enableDebuggingHandlers`. Under `config-test.sh` it follows the workers'").is("false").inTests(""),
		core("SHUTDOWN_GRACE_PERIOD", "The workers' `shutdownGracePeriod`"),
		core("SHUTDOWN_GRACE_PERIOD_CRITICAL_PODS", "The workers' `shutdownGracePeriodCriticalPods`"),
		core("ENABLE_MANIFEST_URL", "Kubelets also run the static pods at `MANIFEST_URL`"),
		core("MANIFEST_URL", "The kubelet's `staticPodURL`"),
		core("MANIFEST_URL_HEADER", "The kubelet's `staticPodURLHeader`, as `name:value` pairs"),
		core("CONTAINER_RUNTIME_NAME", "Anything but `containerd` is refused").kube(),
		core("CONTAINER_RUNTIME_ENDPOINT", "Anything but containerd's usual socket is refused").kube(),
		core("CONTAINER_RUNTIME_TEST_HANDLER", "Adds the runtime handler `test-handler`").inTests("true"),
		core("CONTAINERD_INFRA_CONTAINER", "The sandbox image").via("CONTAINER_INFRA_CONTAINER"),
		core("CONTAINERD_LOG_LEVEL", "containerd's log level").forward(),
		core("CONTAINERD_MAX_CONTAINER_LOG_LINE", "The longest line of a container's log, in bytes").is("262144").forward(),
		core("KUBERNETES_REGISTRY_PULL_THROUGH_HOST", "A mirror of Kubernetes' image registry"),
		core("KUBERNETES_REGISTRY_PULL_THROUGH_BASIC_AUTH_TOKEN_PATH", "A file that holds the Basic authorization header for that mirror"),
		core("KUBERNETES_REGISTRY_PULL_THROUGH_BASIC_AUTH_TOKEN", "That header itself").fixed(bothProfiles),
	}
}

func identityVariables() []variable {
	var list []variable
	for _, pod := range [][3]string{
		{"KUBE_SCHEDULER", "2001", "the scheduler"},
		{"KUBE_ADDON_MANAGER", "2002", "the addon manager"},
		{"KUBE_CONTROLLER_MANAGER", "2003", "the controller manager"},
		{"KUBE_API_SERVER", "2004", "the API server"},
		{"ETCD", "2006", "etcd"},
		{"KONNECTIVITY_SERVER", "2008", "the konnectivity server"},
		{"CLOUD_CONTROLLER_MANAGER", "2009", "the cloud-controller-manager"},
	} {
		list = append(list,
			core(pod[0]+"_RUNASUSER", "User id of "+pod[2]+" and its log").is(pod[1]).fixed(bothProfiles),
			core(pod[0]+"_RUNASGROUP", "Group id of "+pod[2]).is(pod[1]).fixed(bothProfiles))
	}
	return append(list,
		core("KUBE_PKI_READERS_GROUP", "Group that reads keys").is("2005").fixed(bothProfiles),
		core("KUBE_POD_LOG_READERS_GROUP", "Group that reads the masters' logs").is("2007").fixed(bothProfiles),
		core("KONNECTIVITY_SERVER_SOCKET_WRITER_GROUP", "Group of the konnectivity socket").is("2008").fixed(bothProfiles),
		core("LOG_OWNER_USER", "Owner of kube-proxy's log: `root` or a number").forward(),
		core("LOG_OWNER_GROUP", "Group of the logs that have no readers' group: `root` or a number").forward(),
		core("ENABLE_LOGROTATE_FILES", "`false` stops log rotation"),
		core("LOGROTATE_MAX_SIZE", "Size at which a log rotates, such as `100M`"),
		core("LOGROTATE_FILES_MAX_COUNT", "Rotated copies to keep"),
	)
}

func addonVariables() []variable {
	const ownManifest = "Refused where it applies: turn the addon off, and pass the manifest with `--addons`"
	return []variable{
		addon("ENABLE_CLUSTER_DNS", "Installs cluster DNS").is("true").kube().insist(),
		addon("CLUSTER_DNS_CORE_DNS", "`true` for CoreDNS, `false` for kube-dns").is("true"),
		addon("DNS_MEMORY_LIMIT", "Memory limit of the DNS pods").kube(),
		addon("ENABLE_DNS_HORIZONTAL_AUTOSCALER", "Installs the DNS autoscaler").is("true").kube(),
		addon("ENABLE_NODELOCAL_DNS", "Installs NodeLocal DNS").kube().insist(),
		addon("LOCAL_DNS_IP", "Address of NodeLocal DNS").kube(),
		addon("ENABLE_METRICS_SERVER", "Installs metrics-server").is("true").kube(),
		addon("NETWORK_POLICY_PROVIDER", "`none` or `kube-network-policies`; `calico` is refused"),
		addon("ENABLE_NODE_PROBLEM_DETECTOR", "`daemonset` or `none`; `standalone` also gives the DaemonSet").is("daemonset").kube(),
		addon("ENABLE_VOLUME_SNAPSHOTS", "Installs the snapshot CRDs and controller").is("true"),
		addon("ENABLE_IP_MASQ_AGENT", "Installs ip-masq-agent").forward(),
		addon("ENABLE_DEFAULT_STORAGE_CLASS", "Installs the provider's default StorageClass").is("false"),
		addon("KUBE_ADDON_REGISTRY", "A registry to try first for the addons' images"),
		addon("ENABLE_CLUSTER_AUTOSCALER", "`true` is refused: kube-up has no cluster autoscaler").kube(),
		addon("ENABLE_NETD", "`true` is refused: kube-up has its own pod network").kube(),
		addon("EXTRA_ADDONS_URL", "Refused: download the manifest, and pass it with `--addons`").forward(),
		addon("CUSTOM_KUBE_DNS_YAML", ownManifest).forward(),
		addon("CUSTOM_NODELOCAL_DNS_YAML", ownManifest).forward(),
		addon("CUSTOM_KUBE_PROXY_YAML", ownManifest).forward(),
	}
}

func scriptVariables() []variable {
	script := func(name, about string) variable { return row(classScript, name, about) }
	return []variable{
		script("KUBECONFIG", "The file that gets the admin context"),
		script("OVERRIDE_CONTEXT", "The name of the admin context"),
		script("SECONDARY_KUBECONFIG", "`true` writes the context without selecting it"),
		script("KUBE_SERVER", "The server address in the admin context"),
		script("KUBECTL_PATH", "The kubectl that the scripts run"),
		script("KUBE_ROOT", "A second tree to look in for the server tarball, and the first for kubectl"),
		script("KUBERNETES_RELEASE", "The Kubernetes version, where the tree has no server tarball"),
		script("KUBERNETES_RELEASE_URL", "Where that version is downloaded from"),
		script("KUBERNETES_SKIP_DOWNLOAD", "`get-kube.sh` uses `./kubernetes` as it is"),
		script("KUBERNETES_SKIP_CONFIRM", "`get-kube.sh` may replace a release in `./kubernetes`"),
		script("KUBERNETES_DOWNLOAD_TESTS", "`get-kube.sh` also unpacks the tests"),
		script("KUBERNETES_SKIP_CREATE_CLUSTER", "`get-kube.sh` starts no cluster"),
		script("KUBE_UP_AUTOMATIC_CLEANUP", "`true` removes a leftover cluster first"),
		script("KUBE_DELETE_NODES", "`false` is refused: `kube-down.sh` removes only whole clusters"),
		script("KUBE_CLUSTER_INITIALIZATION_TIMEOUT", "Seconds to wait for the API server"),
		script("CLUSTER_READY_ADDITIONAL_TIME_SECONDS", "Seconds to wait for the last nodes once enough are ready"),
		script("LOG_DUMP_SYSTEMD_SERVICES", "Services whose logs `log-dump.sh` saves"),
		script("LOG_DUMP_SAVE_SERVICES", "More such services"),
		script("LOG_DUMP_EXTRA_FILES", "More files of `/var/log` to save"),
		script("LOG_DUMP_SYSTEMD_JOURNAL", "`true` saves the whole journal"),
		script("LOG_DUMP_SSH_TIMEOUT_SECONDS", "Time limit of `log-dump.sh`"),
		script("DUMP_ONLY_MASTER_LOGS", "`true` leaves out the workers' logs"),
		script("LOGDUMP_ONLY_N_RANDOM_NODES", "Saves the logs of only this many workers"),
	}
}
