apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: aisb
handler: aisb
# The agent sets this label once its node has the runtime and a policy.
scheduling:
  nodeSelector:
    aisb.runtime: "true"
# For the pod's gate and its containers' monitors, which run outside the containers.
overhead:
  podFixed:
    memory: 32Mi
    cpu: 50m
