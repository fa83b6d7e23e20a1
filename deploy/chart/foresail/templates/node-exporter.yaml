{{- if and .Values.prometheus.install .Values.prometheus.nodeExporter.enabled }}
{{- $self := list $ "node-exporter" }}
{{- with .Values.prometheus.nodeExporter }}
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
      # Network counters are those of the reader's own network namespace.
      hostNetwork: true
      {{- include "foresail.podDefaults" $ | nindent 6 }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .tolerations }}
      containers:
        - name: node-exporter
          image: {{ quote .image }}
          args:
            - --web.listen-address=[$(POD_IP)]:{{ .port }}
            - --path.procfs=/host/proc
            - --path.sysfs=/host/sys
            - --collector.disable-defaults
            {{- range list "cpu" "diskstats" "loadavg" "meminfo" "netdev" "pressure" "vmstat" }}
            - --collector.{{ . }}
            {{- end }}
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          ports: [{name: metrics, containerPort: {{ .port }}}]
          resources: {{ toJson .resources }}
          {{- include "foresail.confined" list | nindent 10 }}
          volumeMounts:
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: sys, mountPath: /host/sys, readOnly: true}
      volumes:
        - {name: proc, hostPath: {path: /proc, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
{{- end }}
{{- end }}
