package config

import "slices"

func computedVariables() []variable {
	computed := func(names, reason string) []variable { return rows(classComputed, names, reason) }
	return slices.Concat(
		computed("REGION", "the region follows from the zone, as it did in the bash"),
		computed("MASTER_NAME MASTER_TAG NODE_TAG NODE_TAGS NODE_INSTANCE_PREFIX INITIAL_ETCD_CLUSTER INITIAL_ETCD_CLUSTER_STATE ETCD_HOSTNAME",
			"machines, tags and etcd members are named after the cluster's prefix"),
		computed("KUBERNETES_MASTER KUBERNETES_MASTER_NAME KUBELET_APISERVER MASTER_ADVERTISE_ADDRESS",
			"each machine's role and addresses come from the provider"),
		computed("IP_ALIAS_SIZE", "the size of a node's range follows from MAX_PODS_PER_NODE"),
		computed("NON_MASQUERADE_CIDR", "the bash overwrote it; pod traffic that leaves the cluster is always masqueraded"),
		computed("SERVER_BINARY_TAR_URL SERVER_BINARY_TAR_HASH KUBE_MANIFESTS_TAR_URL KUBE_MANIFESTS_TAR_HASH",
			"kube-up stages the programs itself; choose them with --kubernetes"),
		computed("AUTOSCALER_MIG_CONFIG AUTOSCALER_ENV_VARS FLUENTD_GCP_YAML_VERSION ELASTICSEARCH_LOGGING_REPLICAS ENV_TIMESTAMP "+
			"REQUIRE_METADATA_KUBELET_CONFIG_FILE KUBE_ENABLE_EGRESS_VIA_KONNECTIVITY_SERVICE", "the bash overwrote it too"),
		computed("KUBE_CONTEXT KUBE_BEARER_TOKEN KUBE_PROXY_TOKEN NODE_PROBLEM_DETECTOR_TOKEN ENABLE_MONITORING_TOKEN EXTRA_STATIC_AUTH_COMPONENTS",
			"there are no static tokens; the admin and every component have a certificate"),
		computed("CA_CERT CA_CERT_BUNDLE MASTER_CERT MASTER_KEY KUBELET_CERT KUBELET_KEY KUBECFG_CERT KUBECFG_KEY "+
			"ETCD_CA_CERT ETCD_CA_KEY ETCD_PEER_CERT ETCD_PEER_KEY SERVICEACCOUNT_CERT SERVICEACCOUNT_KEY "+
			"KONNECTIVITY_AGENT_CA_CERT KONNECTIVITY_AGENT_CLIENT_CERT KONNECTIVITY_AGENT_CLIENT_KEY "+
			"APISERVER_SERVER_CERT APISERVER_SERVER_KEY APISERVER_CLIENT_CERT APISERVER_CLIENT_KEY",
			"kube-up issues its own keys and certificates"),
	)
}

func ignored(names, reason string) []variable { return rows(classIgnored, names, reason) }

func obsoleteVariables() []variable {
	return slices.Concat(
		ignored("REGIONAL_KUBE_ADDONS SERVICE_CLUSTER_IP_SUBNETWORK KUBE_GCE_SERVICE_CLUSTER_IP_SUBNETWORK GCI_VERSION KUBE_GCI_VERSION "+
			"ENABLE_KUBE_WATCHCACHE_CONSISTENCY_CHECKER SCHEDULING_ALGORITHM_PROVIDER E2E_STORAGE_TEST_ENVIRONMENT "+
			"KUBE_E2E_STORAGE_TEST_ENVIRONMENT ADDON_MANAGER_LEADER_ELECTION KUBE_VERSION ALLOW_PRIVILEGED ENABLE_POD_PRIORITY "+
			"ENABLE_POD_SECURITY_POLICY ENABLE_APISERVER_TRACING ENABLE_CUSTOM_METRICS ETCD_TEST_ARGS KUBE_ENABLE_CLUSTER_UI "+
			"KUBE_ENABLE_CLUSTER_MONITORING KUBE_ENABLE_PROMETHEUS_MONITORING KUBE_CONTAINER_RUNTIME KUBE_GCE_ENABLE_POLICY_ROUTING PREPULL_E2E_IMAGES",
			"it had no effect in the bash either"),
		ignored("KUBE_PROMPT_FOR_UPDATE ENABLE_PROXY", "kube-up never prompts, and does not use gcloud"),
		ignored("KUBERNETES_CONFORMANCE_TEST", "only hack/ginkgo-e2e.sh reads it"),
		ignored("HEAPSTER_GCP_*", "Heapster is gone"),
		ignored("GCE_UPLOAD_KUBCONFIG_TO_MASTER_METADATA", "credentials never go into instance metadata"),
		ignored("ENABLE_LEGACY_ABAC", "ABAC made every service account an admin; authorization is Node and RBAC"),
		ignored("KUBE_USER KUBE_PASSWORD", "Kubernetes has no basic authentication any more"),
		ignored("MASTER_IP_RANGE REGISTER_MASTER REGISTER_MASTER_KUBELET", "masters are always Nodes, with a share of the pod range"),
		ignored("NETWORK_PROVIDER", "kubenet is gone; pods always use the CNI plugins"),
		ignored("ENABLE_APISERVER_LOGS_HANDLER ENABLE_APISERVER_INSECURE_PORT ENABLE_APISERVER_DYNAMIC_AUDIT "+
			"ADVANCED_AUDIT_LOG_INITIAL_BACKOFF SCHEDULER_POLICY_CONFIG", "Kubernetes has removed or deprecated its flag"),
		ignored("GCP_AUTHN_URL GCP_AUTHN_CACHE_TTL GCP_AUTHZ_URL GCP_AUTHZ_CACHE_AUTHORIZED_TTL GCP_AUTHZ_CACHE_UNAUTHORIZED_TTL "+
			"GCP_AUDIT_URL GCP_IMAGE_VERIFICATION_URL ADVANCED_AUDIT_WEBHOOK_*", "Google's webhooks need an auth plugin that Kubernetes has removed"),
		ignored("ENCRYPTION_PROVIDER_CONFIG_* CLOUD_KMS_INTEGRATION KMS_PLUGIN_SOCKET_* OLD_MASTER_IP OLD_LOAD_BALANCER_IP OLD_PRIVATE_VIP "+
			"OLD_MASTER_CERT OLD_MASTER_KEY ETCD_APISERVER_CREDS CREATE_BOOTSTRAP_KUBECONFIG FETCH_BOOTSTRAP_KUBECONFIG "+
			"METADATA_CLOBBERS_CONFIG CONTAINER_API_ENDPOINT TOKEN_URL TOKEN_BODY", "it is a hook for GKE"),
		ignored("KUBE_API_SERVER_LOG_PATH KUBE_API_SERVER_AUDIT_LOG_PATH KUBE_API_SERVER_DOCKER_TAG ETC_MANIFESTS HOST_ARCH_OVERRIDE "+
			"HOST_PLATFORM_OVERRIDE CONTAINERD_TEST", "it is a hook for the bash's own tests"),
		ignored("TEST_CLUSTER", "the kubelet always comes from the chosen Kubernetes, never from the image"),
		ignored("STORAGE_BACKEND ETCD_VERSION TEST_ETCD_VERSION", "the store is always etcd 3, with no migration tool"),
		ignored("VOLUME_PLUGIN_DIR REMOUNT_VOLUME_PLUGIN_DIR", "FlexVolume is deprecated"),
		ignored("EXTRA_DOCKER_OPTS DOCKER_TEST_LOG_LEVEL DOCKER_LOG_DRIVER DOCKER_LOG_MAX_SIZE DOCKER_LOG_MAX_FILE DISABLE_DOCKER_LIVE_RESTORE "+
			"KUBE_ENABLE_INSECURE_REGISTRY GCI_DOCKER_VERSION KUBE_GCI_DOCKER_VERSION ENABLE_DOCKER_REGISTRY_CACHE DOCKER_REGISTRY_MIRROR_URL",
			"the runtime is containerd, not Docker; mirrors go under registries in the config file"),
		ignored("ENABLE_POD_LOG POD_LOG_MAX_FILE POD_LOG_MAX_SIZE", "the kubelet rotates pods' logs"),
		ignored("ENABLE_ISTIO ISTIO_AUTH_TYPE", "no Istio manifests are shipped; pass your own with --addons"),
		ignored("LOG_DUMP_SSH_KEY LOG_DUMP_SSH_USER LOG_DUMP_SAVE_LOGS LOG_DUMP_EXPECTED_SUCCESS_PERCENTAGE ZONE_NODE_SELECTOR_DISABLED "+
			"ZONE_NODE_SELECTOR_LABEL", "logs come from each machine's agent, with no SSH or bucket exporter"),
		ignored("ENABLE_HOLLOW_NODE_LOGS KUBEMARK_* HOLLOW_PROXY_TEST_ARGS USE_REAL_PROXIER", "it is for kubemark"),
		ignored("WINDOWS_* *_WINDOWS_* ENABLE_CSI_PROXY CSI_PROXY_* KUBERNETES_NODE_PLATFORM", "kube-up makes no Windows nodes"),
	)
}

// unsupportedVariables had an effect in the bash, on something that kube-up does another way or not at all.
func unsupportedVariables() []variable {
	return slices.Concat(
		ignored("KUBE_DOCKER_REGISTRY ETCD_DOCKER_REPOSITORY TEST_ETCD_DOCKER_REPOSITORY LOAD_IMAGE_COMMAND KUBE_LOAD_IMAGE_COMMAND TAG_IMAGE_COMMAND",
			"the control plane runs from programs, not images; choose them with --kubernetes"),
		ignored("UBUNTU_INSTALL_CONTAINERD_VERSION UBUNTU_INSTALL_RUNC_VERSION COS_INSTALL_CONTAINERD_VERSION COS_INSTALL_RUNC_VERSION "+
			"KUBE_UBUNTU_INSTALL_CONTAINERD_VERSION KUBE_UBUNTU_INSTALL_RUNC_VERSION KUBE_COS_INSTALL_CONTAINERD_VERSION KUBE_COS_INSTALL_RUNC_VERSION "+
			"CONTAINERD_CONFIG_PATH CRICTL_VERSION CRICTL_TAR_HASH CNI_VERSION CNI_HASH CNI_TAR_PREFIX CNI_STORAGE_URL_BASE",
			"every machine runs kube-up's own pinned containerd, runc and CNI plugins"),
		ignored("ENABLE_AUTH_PROVIDER_GCP AUTH_PROVIDER_GCP_*", "no credential provider is installed; logins go under registries in the config file"),
		ignored("APISERVER_SET_KUBELET_CA", "the API server always verifies kubelets' certificates"),
		ignored("KUBE_APISERVER_HEALTHCHECK_ON_HOST_IP ETCD_LISTEN_CLIENT_IP", "kube-up chooses the addresses of probes and of etcd's listeners"),
		ignored("RELEASE_REGION_FALLBACK", "programs are staged in the cluster's region"),
		ignored("MIG_WAIT_UNTIL_STABLE_TIMEOUT", "every wait follows --timeout"),
		ignored("KUBE_REPLICA_NAME", "down removes the whole cluster"),
		ignored("SECONDARY_RANGE_NAME", "the pods' secondary range is always pods-default"),
		ignored("NODE_LOCAL_SSDS_EPHEMERAL", "the kubelet and containerd always use the boot disk"),
		ignored("SET_JOURNALD_CONFIGURATION", "components log to files in /var/log, and the journal is left alone"),
		ignored("PDCSI_CONTROLLER_RUNASUSER PDCSI_CONTROLLER_RUNASGROUP", "the disk driver's controller is an addon, not a static pod"),
		ignored("KUBECTL_PRUNE_WHITELIST_OVERRIDE ADDON_MANAGER_PRUNE_WHITELIST", "the addon manager prunes what it installed, of any kind, and nothing else"),
		ignored("ENABLE_SYSTEM_ADDON_RESOURCE_OPTIMIZATIONS", "metrics-server has no resizer"),
		ignored("NODE_PROBLEM_DETECTOR_VERSION NODE_PROBLEM_DETECTOR_TAR_HASH NODE_PROBLEM_DETECTOR_RELEASE_PATH NODE_PROBLEM_DETECTOR_CUSTOM_FLAGS "+
			"NODE_PROBLEM_DETECTOR_PORT NPD_TEST_ARGS NPD_TEST_LOG_LEVEL EXTRA_NPD_ARGS",
			"it tunes the standalone node-problem-detector, and kube-up has only the DaemonSet"),
		ignored("AUTOSCALER_MIN_NODES AUTOSCALER_MAX_NODES AUTOSCALER_ENABLE_SCALE_DOWN AUTOSCALER_EXPANDER_CONFIG KUBE_AUTOSCALER_* "+
			"CLUSTER_AUTOSCALER_RUNASUSER CLUSTER_AUTOSCALER_RUNASGROUP", "kube-up has no cluster autoscaler"),
		ignored("GCE_GLBC_IMAGE CUSTOM_INGRESS_YAML CUSTOM_NETD_YAML CUSTOM_CALICO_NODE_DAEMONSET_YAML CUSTOM_TYPHA_DEPLOYMENT_YAML "+
			"KUBE_CUSTOM_NETD_YAML KUBE_CUSTOM_CALICO_NODE_DAEMONSET_YAML KUBE_CUSTOM_TYPHA_DEPLOYMENT_YAML EXTRA_ADDONS_HEADER",
			"it is for an addon that kube-up does not ship; pass your own manifests with --addons"),
		ignored("ENABLE_CLUSTER_LOGGING KUBE_ENABLE_CLUSTER_LOGGING FLUENTD_GCP_* FLUENTD_CONTAINER_RUNTIME_SERVICE ENABLE_NODE_JOURNAL "+
			"LOGGING_STACKDRIVER_RESOURCE_TYPES STACKDRIVER_ENDPOINT METADATA_AGENT_* ENABLE_PROMETHEUS_TO_SD PROMETHEUS_TO_SD_* DISABLE_PROMETHEUS_TO_SD_IN_DS",
			"kube-up ships no agents for Google's logging and monitoring"),
		ignored("METADATA_CONCEALMENT_NO_FIREWALL METADATA_SERVER_IP METADATA_SERVER_FIREWALL_MODE METADATA_SERVER_ALLOWED_UID_RANGE",
			"the metadata server is always closed to pods"),
	)
}
