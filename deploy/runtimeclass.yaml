# Needs "aisb-runtime install containerd" on each node that runs these pods.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: aisb
handler: aisb
# For the pod's gate and its containers' monitors, which run outside the containers.
overhead:
  podFixed:
    memory: 32Mi
    cpu: 50m
