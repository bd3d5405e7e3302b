apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
{{- if .GCE }}
provisioner: pd.csi.storage.gke.io
allowVolumeExpansion: true
parameters:
  type: {{ json .DiskType }}
{{- range .OtherDiskTypes }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ json . }}
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
provisioner: pd.csi.storage.gke.io
allowVolumeExpansion: true
parameters:
  type: {{ json . }}
{{- end }}
{{- else }}
provisioner: kube-up.dev/local
{{- end }}
