apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalers.foresail.dev
spec:
  group: foresail.dev
  scope: Namespaced
  names:
    kind: Autoscaler
    plural: autoscalers
    singular: autoscaler
    shortNames: [fsa]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Target, type: string, jsonPath: .status.target}
        - {name: Stage, type: string, jsonPath: .status.stage}
        - {name: Replicas, type: integer, jsonPath: .status.current}
        - {name: Wanted, type: integer, jsonPath: .status.wanted}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: State, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Why, type: string, jsonPath: .status.reason, priority: 1}
      schema:
        openAPIV3Schema:
          description: Puts one workload in foresail's care. Its keys are spelt as in foresail.yaml.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [target]
              properties:
                target:
                  description: Anything in this namespace that has a scale subresource.
                  type: object
                  required: [name]
                  properties:
                    apiVersion:
                      type: string
                      default: apps/v1
                      maxLength: 300
                      pattern: '^([a-z0-9][a-z0-9.-]*/)?v[0-9][a-z0-9]*$'
                    kind: {type: string, default: Deployment, maxLength: 63, pattern: '^[A-Z][A-Za-z0-9]*$'}
                    name: {type: string, maxLength: 253, pattern: '^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$'}
                stage:
                  description: observe only records decisions, up only adds capacity, and full also removes it.
                  type: string
                  enum: [observe, up, full]
                  default: observe
                risk:
                  description: The share of time that the workload may be short of capacity, such as 1% or 0.01.
                  x-kubernetes-preserve-unknown-fields: true
                scale:
                  description: How replicas are chosen. The controller checks the keys that are not listed here.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                    - rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                      message: min is above max
                  properties:
                    policy: {type: string, description: 'auto by default; or hpa, dsp, dma, threshold, queue, pid, fixed.'}
                    min: {type: integer, format: int32, minimum: 1, description: "By default 1, or the HPA's own minimum."}
                    max:
                      type: integer
                      format: int32
                      minimum: 1
                      description: Needed for up and full, unless an HPA or ScaledObject gives it.
                    capacity:
                      description: The load that one replica carries within the SLO, such as 400m or 250.
                      x-kubernetes-preserve-unknown-fields: true
                    slo:
                      type: string
                      description: The response time to keep, such as p99=300ms. It decides a capacity that is not stated.
                    startup:
                      x-kubernetes-int-or-string: true
                      description: The time from asking for a replica until it serves, such as 90s. By default 5m.
                signals:
                  description: What the workload is scaled on. By default, its pods' CPU.
                  type: object
                  properties:
                    load: &query
                      description: PromQL that gives one number.
                      type: string
                      minLength: 1
                      maxLength: 4000
                    latency: *query
                    run_queue: *query
                    container:
                      description: Count this container's CPU alone.
                      type: string
                      pattern: '^[a-z0-9][a-z0-9-]{0,62}$'
                    extra:
                      description: Other measures of load. Whichever needs the most replicas decides.
                      type: array
                      maxItems: 8
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name, capacity]
                        properties:
                          name: {type: string, pattern: '^[a-z][a-z0-9_]{0,39}$'}
                          query: *query
                          capacity:
                            description: How much of it one replica carries.
                            x-kubernetes-preserve-unknown-fields: true
                    empty_as_zero:
                      description: Read an empty answer to a load query as no load.
                      type: boolean
                    fallback:
                      description: The fewest replicas while a load signal keeps failing.
                      type: integer
                      format: int32
                      minimum: 1
                forecast:
                  description: The time zone, holidays and announced events.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                size:
                  description: How requests and limits are chosen.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                sizing:
                  type: object
                  properties:
                    mode:
                      description: Initial sizes new pods only, and Auto also resizes running ones. Quote "Off" in YAML.
                      type: string
                      enum: ["Off", Initial, Auto]
                    probation:
                      description: How long one pod must run well with smaller sizes before the others get them. By default 10m.
                      x-kubernetes-int-or-string: true
                    disruptions:
                      description: The most pods that are evicted or restarted in an hour. By default 4.
                      type: integer
                      minimum: 0
                      maximum: 60
                placement:
                  type: object
                  properties:
                    affinity:
                      description: Place new pods by how their usage correlates with other workloads'.
                      type: boolean
                    choose_nodes:
                      description: Let foresail choose the nodes on which pods are added.
                      type: boolean
                    emptiest_first:
                      description: Remove pods from the emptiest nodes first.
                      type: boolean
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                controller: {type: string, description: The Lease of the one controller that may write to the target.}
                observedGeneration: {type: integer, format: int64}
                target: {type: string}
                stage: {type: string, description: 'The stage in force, which may be below the one asked for.'}
                current: {type: integer}
                wanted: {type: integer}
                reason: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False"]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
