apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: aisb-node
  namespace: aisb-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: aisb-node}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: aisb-node}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9847"
    spec:
      serviceAccountName: aisb-node
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      # The agent installs a runtime, so it is the node's root. It works in the root of the node's first process.
      hostPID: true
      # The runtime must know the node's addresses, to keep pods from them.
      hostNetwork: true
      containers:
        - name: aisb-node
          image: aisb-node
          imagePullPolicy: IfNotPresent
          args: [--node=$(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            privileged: true
          ports:
            - {name: metrics, containerPort: 9847}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          # The limit includes the runtime, which the agent runs for each change.
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
