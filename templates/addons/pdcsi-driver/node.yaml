apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: pd.csi.storage.gke.io
spec:
  attachRequired: true
  podInfoOnMount: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pdcsi-node
  namespace: kube-system
  labels:
    k8s-app: pdcsi-node
spec:
  selector:
    matchLabels:
      k8s-app: pdcsi-node
  template:
    metadata:
      labels:
        k8s-app: pdcsi-node
    spec:
      serviceAccountName: pdcsi-node
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # It learns its instance and zone from the metadata server.
      hostNetwork: true
      containers:
        - name: gce-pd-driver
          image: registry.k8s.io/cloud-provider-gcp/gcp-compute-persistent-disk-csi-driver:v1.17.15
          args: ["--endpoint=unix:/csi/csi.sock", --run-controller-service=false]
          resources:
            requests: {cpu: 10m, memory: 30Mi}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            # It has udev mend the links of disks that were attached with none.
            - {name: etc-udev, mountPath: /etc/udev}
            - {name: lib-udev, mountPath: /lib/udev}
            - {name: run-udev, mountPath: /run/udev}
        - name: csi-driver-registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.13.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/pd.csi.storage.gke.io/csi.sock
          resources:
            requests: {cpu: 5m, memory: 10Mi}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: registration, mountPath: /registration}
      volumes:
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/pd.csi.storage.gke.io, type: DirectoryOrCreate}}
        - {name: registration, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet, type: Directory}}
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: modules, hostPath: {path: /lib/modules, type: Directory}}
        - {name: etc-udev, hostPath: {path: /etc/udev, type: Directory}}
        - {name: lib-udev, hostPath: {path: /lib/udev, type: Directory}}
        - {name: run-udev, hostPath: {path: /run/udev, type: Directory}}
