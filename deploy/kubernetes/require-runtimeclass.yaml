# In a namespace with the label aisb.required=true, every new pod must run under the runtime.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: aisb-required
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: object.spec.?runtimeClassName.orValue("") == "aisb"
      message: "pods of this namespace must set runtimeClassName: aisb"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: aisb-required
spec:
  policyName: aisb-required
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        aisb.required: "true"
