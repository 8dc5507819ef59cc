apiVersion: v1
kind: ServiceAccount
metadata:
  name: aisb-node
  namespace: aisb-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aisb-node
rules:
  # RBAC cannot narrow this to one node. The agent asks for its own node's, and for their metadata alone.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # The admission policy below narrows this to one label of the agent's own node.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aisb-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aisb-node}
subjects:
  - {kind: ServiceAccount, name: aisb-node, namespace: aisb-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aisb-node
  namespace: aisb-system
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [aisb-policy], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aisb-node
  namespace: aisb-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aisb-node}
subjects:
  - {kind: ServiceAccount, name: aisb-node, namespace: aisb-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: aisb-node-own-label
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:aisb-system:aisb-node"
  variables:
    - name: before
      expression: oldObject.metadata.?labels.orValue({})
    - name: after
      expression: object.metadata.?labels.orValue({})
  validations:
    - message: aisb-node may change only its own node
      expression: >-
        request.userInfo.?extra["authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
    - message: aisb-node may change only the label aisb.runtime
      expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences &&
        variables.before.all(k, k == "aisb.runtime" || k in variables.after) &&
        variables.after.all(k, k == "aisb.runtime" || k in variables.before && variables.before[k] == variables.after[k])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: aisb-node-own-label
spec:
  policyName: aisb-node-own-label
  validationActions: [Deny]
