# Workers may start before the API server has made system:node-proxier, and a kube-proxy that is refused backs off.
# This is the part of that role that it needs first.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-up:service-watcher
rules:
  - apiGroups: [""]
    resources: [nodes, services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-up:service-watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kube-up:service-watcher"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-proxy"}
