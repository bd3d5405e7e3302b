apiVersion: v1
kind: ServiceAccount
metadata:
  name: node-problem-detector
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-up:node-problem-detector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node-problem-detector"}
subjects:
  - {kind: ServiceAccount, name: node-problem-detector, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-problem-detector
  namespace: kube-system
  labels:
    k8s-app: node-problem-detector
spec:
  selector:
    matchLabels:
      k8s-app: node-problem-detector
  template:
    metadata:
      labels:
        k8s-app: node-problem-detector
    spec:
      serviceAccountName: node-problem-detector
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: node-problem-detector
          image: registry.k8s.io/node-problem-detector/node-problem-detector:v1.34.4
          command:
            - /node-problem-detector
            - --config.system-log-monitor=/config/kernel-monitor.json,/config/readonly-monitor.json
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 20m, memory: 20Mi}
            limits: {memory: 100Mi}
          # Reading the kernel's log takes privileges.
          securityContext: {privileged: true}
          volumeMounts:
            - {name: logs, mountPath: /var/log, readOnly: true}
            - {name: kmsg, mountPath: /dev/kmsg, readOnly: true}
      volumes:
        - name: logs
          hostPath: {path: /var/log}
        - name: kmsg
          hostPath: {path: /dev/kmsg}
