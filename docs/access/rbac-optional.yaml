# Rights that aksrotate uses if it has them, on top of rbac.yaml. Each role is
# powerful, so bind only those that you want. Replace the subjects, then:
#
#   kubectl apply -f rbac-optional.yaml
#
# To start a pod's replacement before evicting it. Without this role, a single
# replica moves by a rolling restart. Note that patch can also change an image.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aksrotate-surge
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  # To know whether the extra pod fits its namespace's quota.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
---
# To ask whether a replacement would be admitted, before a last replica goes.
# aksrotate creates pods only in dry runs, but RBAC cannot limit it to those.
# Without this role, the plan reports that check as unknown.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aksrotate-admission
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aksrotate-surge
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aksrotate-surge
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: OBJECT-ID-OF-YOUR-IDENTITY
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aksrotate-admission
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aksrotate-admission
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: OBJECT-ID-OF-YOUR-IDENTITY
