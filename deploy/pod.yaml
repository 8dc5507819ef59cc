apiVersion: v1
kind: Pod
metadata:
  name: agent
  annotations:
    aisb.allow: example.com
spec:
  runtimeClassName: aisb
  automountServiceAccountToken: false
  containers:
    - name: agent
      image: busybox
      imagePullPolicy: IfNotPresent
      command: [sh, -c, "trap exit TERM; sleep 86400 & wait"]
      resources:
        limits:
          memory: 256Mi
          cpu: 500m
