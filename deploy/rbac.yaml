apiVersion: v1
kind: Namespace
metadata:
  name: keyway-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: keyway
  namespace: keyway-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: keyway
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines, machinedeployments]
    verbs: [list, watch]
  # After an upgrade by annotation, these are given the version that their nodes now have.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinesets, machinedeployments]
    verbs: [get, list, patch]
  - apiGroups: [controlplane.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, patch]
  # The hooks for in-place updates are registered.
  - apiGroups: [runtime.cluster.x-k8s.io]
    resources: [extensionconfigs]
    verbs: [list, create, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kkclusters, kkmachines, kkmachinetemplates]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kkhosts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kkinstances]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kkclusters/status, kkmachines/status, kkhosts/status, kkinstances/status]
    verbs: [patch]
  # Logins and bootstrap data are read. Logins get a finalizer. Each machine's log, each
  # cluster's settings key and the hooks' authority are written.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch]
  # Plugins are read, and a broken one is annotated.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: keyway
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: keyway
subjects:
  - kind: ServiceAccount
    name: keyway
    namespace: keyway-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: keyway-leader-election
  namespace: keyway-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: keyway-leader-election
  namespace: keyway-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: keyway-leader-election
subjects:
  - kind: ServiceAccount
    name: keyway
    namespace: keyway-system
