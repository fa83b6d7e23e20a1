{{- if .Values.monitoring.operator }}
{{- $metadata := include "foresail.metadata" (list $ "controller") | fromYaml | merge (dict "labels" (deepCopy .Values.monitoring.labels)) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: foresail, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: {{ include "foresail.name" $ }}-$1
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "foresail.metadata" (list $ "dashboard") | fromYaml | merge (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  foresail.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
