{{- with include "foresail.setName" $ }}
{{- $spec := omit ($.Values.autoscalerSet | default dict) "enabled" | deepCopy }}
{{- /* It states no stage, so one that is raised with kubectl outlasts an upgrade. */}}
{{- $template := $.Values.sizing.enabled | ternary (dict "sizing" (dict "mode" "Off")) dict }}
{{- $_ := set $spec "template" (merge ($spec.template | default dict) $template) }}
apiVersion: foresail.dev/v1alpha1
kind: AutoscalerSet
metadata:
  name: {{ . }}
  labels: {{- include "foresail.labels" (list $ "controller") | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
