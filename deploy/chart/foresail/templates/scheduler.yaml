{{/* The scheduler runs beside each controller, so that the extender listens on loopback alone. */}}
{{- define "foresail.schedulerContainer" -}}
- name: scheduler
  image: {{ quote .Values.scheduler.image }}
  command: [kube-scheduler, --config=/etc/foresail/scheduler.yaml, --secure-port=0]
  resources: {{ toJson .Values.scheduler.resources }}
  {{- include "foresail.confined" list | nindent 2 }}
  volumeMounts: [{name: config, mountPath: /etc/foresail}]
{{- end }}

{{- define "foresail.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  resourceNamespace: {{ quote .Release.Namespace }}
  resourceName: {{ include "foresail.name" . }}-scheduler
profiles:
  - schedulerName: {{ quote .Values.scheduler.name }}
    plugins:
      score:
        disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}]
extenders:
  - urlPrefix: http://127.0.0.1:8379
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 5
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 2s
{{ end }}

{{- if .Values.scheduler.enabled }}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "foresail.globalName" $ }}-{{ . }}
  labels: {{- include "foresail.labels" (list $ "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects: [{kind: ServiceAccount, name: {{ include "foresail.name" $ }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
{{- end }}
