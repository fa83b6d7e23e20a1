{{- if .Values.write }}
{{- $job := dict "root" $ "component" "watchdog" "namespaces" .Values.namespaces "stale" .Values.watchdog.stale }}
{{- include "foresail.restoreAccount" $job }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "foresail.metadata" (list $ "watchdog") | nindent 2 }}
spec:
  schedule: {{ quote .Values.watchdog.schedule }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 120
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec: {{- include "foresail.restoreJob" $job | nindent 6 }}
{{- end }}
