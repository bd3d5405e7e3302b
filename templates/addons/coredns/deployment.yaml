apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
  labels:
    k8s-app: kube-dns
spec:
{{- if not .DNS.Autoscaled }}
  replicas: {{ json .DNS.Replicas }}
{{- end }}
  strategy:
    type: RollingUpdate
    # There may be no free node for a surplus pod.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector:
    matchLabels:
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        k8s-app: kube-dns
    spec:
      serviceAccountName: coredns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        # A master is the first node to be ready.
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        # Leave a dead node long before the default five minutes.
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
      affinity:
        podAntiAffinity:
{{- if not .DNS.Autoscaled }}
          # A mere preference would put two replicas on the first node that is ready. A lone replica has the rule too:
          # the scheduler takes minutes to retry a pod that only another pod's rule kept off a node.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  k8s-app: kube-dns
{{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    k8s-app: kube-dns
{{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        # Network policies and Corefile snippets name port 53, so the pod listens there, with no capability.
        sysctls:
          - {name: net.ipv4.ip_unprivileged_port_start, value: "53"}
      containers:
        - name: coredns
          image: {{ json .BaseImage }}
          imagePullPolicy: Never
          command: [/coredns, -conf, /etc/coredns/Corefile]
          env:
            - {name: CLUSTER_DOMAIN, value: {{ json .Network.DNSDomain }}}
{{- if and .Endpoint (not .StockBoot) }}
            # Going round the kubernetes Service spares a back-off while kube-proxy starts.
            - {name: KUBERNETES_SERVICE_HOST, value: {{ json .Endpoint }}}
{{- if .EndpointPort }}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ json .EndpointPort }}}
{{- end }}
{{- end }}
          ports:
            - {name: dns, containerPort: 53, protocol: UDP}
            - {name: dns-tcp, containerPort: 53, protocol: TCP}
            - {name: metrics, containerPort: 9153, protocol: TCP}
          resources:
            requests: {cpu: 100m, memory: {{ json .DNS.MemoryRequest }}}
            limits: {memory: {{ json .DNS.MemoryLimit }}}
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
{{- if not .StockBoot }}
            periodSeconds: 1
{{- end }}
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            initialDelaySeconds: 60
            timeoutSeconds: 5
            failureThreshold: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: program, mountPath: /coredns, readOnly: true}
            - {name: config-volume, mountPath: /etc/coredns, readOnly: true}
      volumes:
        - name: program
          hostPath: {path: {{ program "coredns" | json }}, type: File}
        - name: config-volume
          configMap: {name: coredns}
{{- if .DNS.Redundant }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coredns
  namespace: kube-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      k8s-app: kube-dns
{{- end }}
