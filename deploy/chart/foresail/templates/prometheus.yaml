{{- define "foresail.prometheusConfig" -}}
global:
  scrape_interval: {{ .Values.prometheus.scrapeInterval }}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: cadvisor
    scheme: https
    metrics_path: /metrics/cadvisor
    authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
    tls_config:
      ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
      insecure_skip_verify: {{ not .Values.prometheus.verifyKubelets }}
    kubernetes_sd_configs: [{role: node}]
    relabel_configs: [{source_labels: [__meta_kubernetes_node_name], target_label: node}]
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: container_(cpu_(usage|cfs)|memory_working_set|network_.+_bytes|oom|spec_(cpu|memory_limit))_.+
        action: keep
  - job_name: foresail
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [{{ quote .Release.Namespace }}]}
        selectors: [{role: pod, label: "app.kubernetes.io/name=foresail,app.kubernetes.io/instance={{ .Release.Name }}"}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
      - {source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: job, replacement: foresail-$1}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
{{ end }}

{{- define "foresail.kubeletRules" }}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
{{- end }}

{{- if .Values.prometheus.install }}
{{- $self := list $ "prometheus" }}
{{- $name := printf "%s-prometheus" (include "foresail.name" $) }}
{{- $storage := .Values.prometheus.storage }}
{{- $files := dict "prometheus.yaml" (include "foresail.prometheusConfig" $) "alerts.yaml" (.Files.Get "files/alerts.yaml") }}
{{- $who := dict "root" $ "component" "prometheus" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "foresail.metadata" $self | nindent 2 }}
{{- include "foresail.grant" (merge (dict "suffix" "kubelets" "rules" (include "foresail.kubeletRules" $)) $who) }}
{{- include "foresail.grant" (merge (dict "suffix" "discovery" "namespaces" (list .Release.Namespace) "rules" `- {apiGroups: [""], resources: [pods], verbs: [list, watch]}`) $who) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "foresail.metadata" $self | nindent 2 }}
data: {{- toYaml $files | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "foresail.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "foresail.selector" $self | nindent 4 }}
  ports: [{name: web, port: 9090, targetPort: web}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "foresail.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- if $storage.persistent }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "foresail.claim" $storage | nindent 8 }}
  {{- end }}
  selector:
    matchLabels: {{- include "foresail.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "foresail.labels" $self | nindent 8 }}
      annotations: {foresail.dev/config: {{ toYaml $files | sha256sum | quote }}}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "foresail.podDefaults" $ | nindent 6 }}
      {{- include "foresail.controllerNodes" $ | nindent 6 }}
      containers:
        - name: prometheus
          image: {{ quote .Values.prometheus.image }}
          args:
            - --config.file=/etc/prometheus/prometheus.yaml
            - --storage.tsdb.path=/data
            - --storage.tsdb.retention.time={{ .Values.prometheus.retention }}
            - --storage.tsdb.retention.size={{ mul 800 $storage.gibibytes }}MB
          ports: [{name: web, containerPort: 9090}]
          readinessProbe:
            httpGet: {path: /-/ready, port: web}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.prometheus.resources }}
          {{- include "foresail.confined" list | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if not $storage.persistent }}
        - {name: data, emptyDir: {}}
        {{- end }}
{{- end }}
