# A joining machine asks for its kubelet's client certificate, which a master's agent approves for that machine's
# name only. The kubelet renews it by itself.
# The API server makes its own role for this, system:node-bootstrapper, only a second after it begins to answer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-up:certificate-requester
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-up:certificate-requester
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kube-up:certificate-requester"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:kube-up"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-up:approve-node-client-renewal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
