apiVersion: v1
kind: Namespace
metadata:
  name: keyway-k3s-bootstrap-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyway-k3s-bootstrap
  namespace: keyway-k3s-bootstrap-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyway-k3s-bootstrap
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinepools]
    verbs: [get]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [k3sconfigs]
    verbs: [list, watch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [k3sconfigs/status]
    verbs: [patch]
  # By name only: bootstrap data, the cluster's authorities and tokens, and what a K3sConfig points at.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyway-k3s-bootstrap
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyway-k3s-bootstrap
subjects:
  - kind: ServiceAccount
    name: keyway-k3s-bootstrap
    namespace: keyway-k3s-bootstrap-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keyway-k3s-bootstrap-leader-election
  namespace: keyway-k3s-bootstrap-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keyway-k3s-bootstrap-leader-election
  namespace: keyway-k3s-bootstrap-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: keyway-k3s-bootstrap-leader-election
subjects:
  - kind: ServiceAccount
    name: keyway-k3s-bootstrap
    namespace: keyway-k3s-bootstrap-system
