{{- /*
A steered HPA gets its own settings back before an uninstall, and after an upgrade that takes away the right
to write to its namespace. The controller cannot steer there by then, so it is not paused.
*/}}
{{- $hooks := dict }}
{{- if .Values.write }}
{{- $_ := set $hooks "pre-delete" (dict "component" "uninstall" "namespaces" .Values.namespaces) }}
{{- end }}
{{- $lease := lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace (include "foresail.name" $) }}
{{- $before := dig "metadata" "annotations" "foresail.dev/scope" "{}" $lease | fromJson }}
{{- if $before.writes }}
{{- $left := list }}
{{- range $before.namespaces }}
{{- if and (or (not $.Values.write) (not (has . $.Values.namespaces))) (lookup "v1" "Namespace" "" .) }}
{{- $left = append $left . }}
{{- end }}
{{- end }}
{{- if and (or (not .Values.write) .Values.namespaces) (or $left (not $before.namespaces)) }}
{{- $_ := set $hooks "post-upgrade" (dict "component" "restore" "namespaces" $left "stale" "0s") }}
{{- end }}
{{- end }}

{{- range $when, $job := $hooks }}
{{- $annotations := dict "helm.sh/hook" $when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $job = merge (dict "root" $ "annotations" $annotations) $job }}
---
{{- include "foresail.restoreAccount" $job }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "foresail.metadata" (list $ $job.component) | nindent 2 }}
  annotations: {{- merge (dict "helm.sh/hook-weight" "1") $annotations | toYaml | nindent 4 }}
spec: {{- include "foresail.restoreJob" $job | nindent 2 }}
{{- end }}
