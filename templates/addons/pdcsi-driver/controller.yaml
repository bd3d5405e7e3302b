apiVersion: apps/v1
kind: Deployment
metadata:
  name: pdcsi-controller
  namespace: kube-system
  labels:
    k8s-app: pdcsi-controller
spec:
  selector:
    matchLabels:
      k8s-app: pdcsi-controller
  template:
    metadata:
      labels:
        k8s-app: pdcsi-controller
    spec:
      serviceAccountName: pdcsi-controller
      priorityClassName: system-cluster-critical
      # It takes its credentials from a master's metadata server, which is closed to the pod network.
      hostNetwork: true
      nodeSelector:
        node-role.kubernetes.io/control-plane: ""
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 2045
        runAsGroup: 2045
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gce-pd-driver
          image: registry.k8s.io/cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver:v1.17.15
          args: ["--endpoint=unix:/csi/csi.sock", --run-node-service=false, {{ print "--extra-labels=" .DiskLabel | json }}]
          resources: &small
            requests: {cpu: 10m, memory: 30Mi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: &socket
            - {name: socket, mountPath: /csi}
        - name: csi-provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v5.2.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=250s
            - --default-fstype=ext4
            - --extra-create-metadata
            - --controller-publish-readonly=true
          resources: *small
          securityContext: *unprivileged
          volumeMounts: *socket
        - name: csi-attacher
          image: registry.k8s.io/sig-storage/csi-attacher:v4.8.1
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=250s, --default-fstype=ext4]
          resources: *small
          securityContext: *unprivileged
          volumeMounts: *socket
        - name: csi-resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v1.13.2
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=250s, --handle-volume-inuse-error=false]
          resources: *small
          securityContext: *unprivileged
          volumeMounts: *socket
{{- if .Snapshots }}
        - name: csi-snapshotter
          image: registry.k8s.io/sig-storage/csi-snapshotter:v8.2.1
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=300s]
          resources: *small
          securityContext: *unprivileged
          volumeMounts: *socket
{{- end }}
      volumes:
        - name: socket
          emptyDir: {}
