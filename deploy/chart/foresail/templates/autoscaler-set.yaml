{{- with include "foresail.setName" $ }}
{{- /* A server-side apply that empties an object makes it null, which is refused. So none is empty. */}}
{{- $spec := dict }}
{{- range $key, $value := omit ($.Values.autoscalerSet | default dict) "enabled" }}
{{- if $value }}{{ $_ := set $spec $key (deepCopy $value) }}{{ end }}
{{- end }}
{{- $spec = merge $spec (dict "promotion" (dict "batch" 5)) }}
{{- /* It states no stage, so one that is raised with kubectl outlasts an upgrade. */}}
{{- if $.Values.sizing.enabled }}
{{- $spec = merge $spec (dict "template" (dict "sizing" (dict "mode" "Off"))) }}
{{- end }}
apiVersion: foresail.dev/v1alpha1
kind: AutoscalerSet
metadata:
  name: {{ . }}
  labels: {{- include "foresail.labels" (list $ "controller") | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
