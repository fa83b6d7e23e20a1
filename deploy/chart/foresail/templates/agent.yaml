{{- if .Values.agent.enabled }}
{{- $self := list $ "agent" }}
{{- $mounts := dict "proc" "/proc" "cgroups" "/sys/fs/cgroup" "links" "/sys/class/net" "devices" "/sys/devices" "names" "/var/log/containers" }}
apiVersion: v1
kind: Service
metadata: {{- include "foresail.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "foresail.selector" $self | nindent 4 }}
  ports: [{name: metrics, port: 8378, targetPort: metrics}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "foresail.metadata" $self | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "foresail.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "foresail.labels" $self | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      # Kubernetes gives added capabilities to root alone.
      securityContext: {runAsUser: 0, runAsGroup: 0, seccompProfile: {type: RuntimeDefault}}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .Values.agent.tolerations }}
      containers:
        - name: agent
          {{- include "foresail.image" $ | nindent 10 }}
          command: [foresail]
          args:
            - agent
            - --platform=kubernetes
            - --root=/host
            - --listen=[$(POD_IP)]:8378
            {{- if not .Values.agent.ebpf }}
            - --no-ebpf
            {{- end }}
            {{- range .Values.agent.args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: FORESAIL_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports: [{name: metrics, containerPort: 8378}]
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.agent.resources }}
          {{- include "foresail.confined" (.Values.agent.ebpf | ternary (list "BPF" "PERFMON") list) | nindent 10 }}
          volumeMounts:
            {{- range $name, $path := $mounts }}
            - {name: {{ $name }}, mountPath: /host{{ $path }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $path := $mounts }}
        - {name: {{ $name }}, hostPath: {path: {{ $path }}, type: Directory}}
        {{- end }}
{{- end }}
