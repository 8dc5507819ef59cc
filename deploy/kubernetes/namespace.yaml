apiVersion: v1
kind: Namespace
metadata:
  name: aisb-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
