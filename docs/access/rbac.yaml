# The Kubernetes rights that aksrotate needs. Replace the subject with your
# identity, and kube-system with your --state-namespace if you set one. Then:
#
#   kubectl apply -f rbac.yaml
#
# The subject is the name that `kubectl auth whoami` prints: the object id of a
# service principal or managed identity, but the UPN of an Entra member user.
#
# `aksrotate plan` only lists, but reports any of these that a run would lack.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aksrotate
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  # To find templates that are pinned to a pool.
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  # To taint and cordon.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # To move a single replica by a rolling restart.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
# The journal and the lock. RBAC cannot limit a create to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aksrotate
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aksrotate]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [aksrotate]
    verbs: [get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aksrotate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: aksrotate
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: OBJECT-ID-OF-YOUR-IDENTITY
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aksrotate
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: aksrotate
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: OBJECT-ID-OF-YOUR-IDENTITY
