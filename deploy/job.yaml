apiVersion: batch/v1
kind: Job
metadata:
  name: fetch
spec:
  backoffLimit: 0
  template:
    # The runtime sees the pod's annotations, not the Job's.
    metadata:
      annotations:
        aisb.allow: example.com
        aisb.timeout: 10m
    spec:
      runtimeClassName: aisb
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: fetch
          image: busybox
          imagePullPolicy: IfNotPresent
          command: [wget, -qO-, "http://example.com"]
