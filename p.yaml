kind: Node
metadata:
  labels:
    eks.amazonaws.com/nodegroup: p0
    kubernetes.io/hostname: p0-m5.xlarge-0
    node.kubernetes.io/instance-type: m5.xlarge
    topology.kubernetes.io/region: us-east-1
    topology.kubernetes.io/zone: a
  name: p0-m5.xlarge-0
spec: {}
status:
  allocatable:
    cpu: '3.92'
    memory: '14849933312.0'
    pods: '58'
---
kind: Node
metadata:
  labels:
    eks.amazonaws.com/nodegroup: p1
    kubernetes.io/hostname: p1-c5.2xlarge-0
    node.kubernetes.io/instance-type: c5.2xlarge
    topology.kubernetes.io/region: us-east-1
    topology.kubernetes.io/zone: a
  name: p1-c5.2xlarge-0
spec: {}
status:
  allocatable:
    cpu: '7.91'
    memory: '14849933312.0'
    pods: '58'
---
kind: Node
metadata:
  labels:
    eks.amazonaws.com/nodegroup: p2
    kubernetes.io/hostname: p2-m5.large-0
    node.kubernetes.io/instance-type: m5.large
    topology.kubernetes.io/region: us-east-1
    topology.kubernetes.io/zone: a
  name: p2-m5.large-0
spec: {}
status:
  allocatable:
    cpu: '1.93'
    memory: '7238320128.0'
    pods: '29'
---
kind: Node
metadata:
  labels:
    eks.amazonaws.com/nodegroup: p3
    kubernetes.io/hostname: p3-c5.2xlarge-0
    node.kubernetes.io/instance-type: c5.2xlarge
    topology.kubernetes.io/region: us-east-1
    topology.kubernetes.io/zone: a
  name: p3-c5.2xlarge-0
spec: {}
status:
  allocatable:
    cpu: '7.91'
    memory: '14849933312.0'
    pods: '58'
---
kind: Deployment
metadata:
  name: w0
spec:
  replicas: 1
  template:
    metadata:
      labels:
        app: w0
    spec:
      containers:
      - name: app
        resources:
          requests:
            cpu: '1.5'
            memory: 6Gi
---
kind: Pod
metadata:
  labels:
    app: w0
  name: w0-0
  ownerReferences:
  - controller: true
    kind: Deployment
    name: w0
spec:
  containers:
  - name: app
    resources:
      requests:
        cpu: '1.5'
        memory: 6Gi
  nodeName: p2-m5.large-0
status:
  phase: Running
---
kind: Deployment
metadata:
  name: w1
spec:
  replicas: 1
  template:
    metadata:
      labels:
        app: w1
    spec:
      containers:
      - name: app
        resources:
          requests:
            cpu: '0.5'
            memory: 12Gi
---
kind: Pod
metadata:
  labels:
    app: w1
  name: w1-0
  ownerReferences:
  - controller: true
    kind: Deployment
    name: w1
spec:
  containers:
  - name: app
    resources:
      requests:
        cpu: '0.5'
        memory: 12Gi
  nodeName: p1-c5.2xlarge-0
status:
  phase: Running
---
kind: Deployment
metadata:
  name: w3
spec:
  replicas: 1
  template:
    metadata:
      labels:
        app: w3
    spec:
      containers:
      - name: app
        resources:
          requests:
            cpu: '1.5'
            memory: 2Gi
---
kind: Pod
metadata:
  labels:
    app: w3
  name: w3-0
  ownerReferences:
  - controller: true
    kind: Deployment
    name: w3
spec:
  containers:
  - name: app
    resources:
      requests:
        cpu: '1.5'
        memory: 2Gi
  nodeName: p3-c5.2xlarge-0
status:
  phase: Running
