package render

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/kube-up/kube-up/internal/render/flags"
)

const auditPolicyPath = "/etc/audit_policy.config"

// audit adds the API server's audit files and flags, and returns what it must mount.
func (r *renderer) audit(generated flags.Generated) []mount {
	settings := r.spec.APIServer
	log := r.logFile(Joined, "kube-apiserver-audit", logOwner(settings.Component))
	mounts := []mount{writable(singleFile("audit-log", log))}
	if !settings.Audit {
		return mounts
	}
	policy := usersYAML(settings.AuditPolicy)
	if len(policy) == 0 {
		policy = r.yaml(defaultAuditPolicy())
	}
	r.write(Joined, auditPolicyPath, 0o644, policy)
	generated.Fixed["audit-policy-file"] = auditPolicyPath
	generated.Defaults["audit-log-path"] = log
	// The agent rotates this log like the others; the server could not rename a mounted file.
	generated.Defaults["audit-log-maxage"] = "0"
	generated.Defaults["audit-log-maxbackup"] = "0"
	generated.Defaults["audit-log-maxsize"] = "2000000000"
	return append(mounts, singleFile("audit-policy", auditPolicyPath))
}

// defaultAuditPolicy logs bodies only for the built-in groups that are known to hold no credentials.
func defaultAuditPolicy() auditv1.Policy {
	var builtIn []auditv1.GroupResources
	for _, group := range []string{
		"", "admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "authorization.k8s.io",
		"autoscaling", "batch", "certificates.k8s.io", "networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io",
		"resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io",
	} {
		builtIn = append(builtIn, auditv1.GroupResources{Group: group})
	}
	core := func(resources ...string) []auditv1.GroupResources {
		return []auditv1.GroupResources{{Resources: resources}}
	}
	return auditv1.Policy{
		TypeMeta:          metav1.TypeMeta{APIVersion: auditv1.SchemeGroupVersion.String(), Kind: "Policy"},
		OmitStages:        []auditv1.Stage{auditv1.StageRequestReceived},
		OmitManagedFields: true,
		Rules: []auditv1.PolicyRule{
			{Level: auditv1.LevelNone, NonResourceURLs: []string{"/healthz*", "/livez*", "/readyz*", "/version"}},
			{Level: auditv1.LevelNone, Resources: append(core("events"), auditv1.GroupResources{Group: "events.k8s.io"})},
			{Level: auditv1.LevelMetadata, Resources: core("secrets", "configmaps", "serviceaccounts/token")},
			{Level: auditv1.LevelRequest, Resources: core("nodes/status", "pods/status")},
			{Level: auditv1.LevelRequest, Resources: builtIn, Verbs: []string{"get", "list", "watch", "deletecollection"}},
			{Level: auditv1.LevelRequestResponse, Resources: builtIn},
			{Level: auditv1.LevelMetadata},
		},
	}
}
