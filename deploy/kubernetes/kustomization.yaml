# kubectl apply -k deploy/kubernetes installs or upgrades the runtime on every node. See docs/node-agent.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - daemonset.yaml
  - runtimeclass.yaml
  - require-runtimeclass.yaml
images:
  # Push what "make image" builds to a registry of yours, and name that here.
  - name: aisb-node
    newName: localhost/aisb-node
    newTag: latest
configMapGenerator:
  - name: aisb-policy
    namespace: aisb-system
    files: [config.toml]
    options:
      disableNameSuffixHash: true # the agents watch it by name
