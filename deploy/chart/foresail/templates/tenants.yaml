{{- /* Without `tenants`, an Autoscaler's query may read all of Prometheus, so nobody is given the right. */}}
{{- if .Values.tenants }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "foresail.globalName" $ }}-{{ $role }}
  labels: {{- include "foresail.labels" (list $ "controller") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules: [{apiGroups: [foresail.dev], resources: [autoscalers], verbs: [{{ $verbs }}]}]
{{- end }}
{{- end }}
