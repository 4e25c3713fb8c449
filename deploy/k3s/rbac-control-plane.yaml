apiVersion: v1
kind: Namespace
metadata:
  name: keyway-k3s-control-plane-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyway-k3s-control-plane
  namespace: keyway-k3s-control-plane-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyway-k3s-control-plane
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status]
    verbs: [patch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [k3scontrolplanes]
    verbs: [get, list, watch, patch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [k3scontrolplanes/status]
    verbs: [patch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [k3sconfigs]
    verbs: [get, create, patch, delete]
  # Any infrastructure provider's machines are made from its templates.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, create, patch, delete]
  # A CRD's labels tell which of its versions to use.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # By name only: the cluster's authorities, its kubeconfig, and the record of its start.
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
  name: keyway-k3s-control-plane
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyway-k3s-control-plane
subjects:
  - kind: ServiceAccount
    name: keyway-k3s-control-plane
    namespace: keyway-k3s-control-plane-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keyway-k3s-control-plane-leader-election
  namespace: keyway-k3s-control-plane-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keyway-k3s-control-plane-leader-election
  namespace: keyway-k3s-control-plane-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: keyway-k3s-control-plane-leader-election
subjects:
  - kind: ServiceAccount
    name: keyway-k3s-control-plane
    namespace: keyway-k3s-control-plane-system
