//! Fixed names: finalizers, labels, annotations, roles and the default plugins.

/// The API group of all six kinds.
pub const GROUP: &str = "infrastructure.cluster.x-k8s.io";

/// Keeps a KKCluster until its machines are gone.
pub const CLUSTER_FINALIZER: &str = "kkcluster.infrastructure.cluster.x-k8s.io";
/// Keeps a KKMachine until its host is reset.
pub const MACHINE_FINALIZER: &str = "kkmachine.infrastructure.cluster.x-k8s.io";
/// Keeps a KKHost while it has a claim.
pub const HOST_FINALIZER: &str = "kkhost.infrastructure.cluster.x-k8s.io";
/// Keeps a Secret while a reset needs the login in it.
pub const LOGIN_FINALIZER: &str = "keyway.cluster.x-k8s.io/login";

/// Label: the Cluster that an object belongs to.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// Label: the KKCluster that an object belongs to.
pub const KK_CLUSTER_NAME_LABEL: &str = "kkcluster.infrastructure.cluster.x-k8s.io/cluster-name";
/// Label: present on the Machines of a control plane.
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
/// Label: matched against the controller's `--watch-filter`.
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
/// Label: the name of the plugin that a ConfigMap holds.
pub const PLUGIN_LABEL: &str = "keyway.cluster.x-k8s.io/plugin";

/// Annotation: the object is left alone for now.
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
/// Annotation: `clusterctl move` deletes the object because it now lives elsewhere.
pub const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
/// Annotation: something else reconciles this KKCluster.
pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";

/// The key of a plugin in a ConfigMap's `binaryData`.
pub const PLUGIN_KEY: &str = "plugin.wasm";
/// The key of a gzipped plugin in a ConfigMap's `binaryData`.
pub const GZIPPED_PLUGIN_KEY: &str = "plugin.wasm.gz";

/// The role of a host that may run the control plane.
pub const CONTROL_PLANE_ROLE: &str = "control-plane";
/// The role of a host that may be a worker.
pub const WORKER_ROLE: &str = "worker";

/// The plugin that prepares the operating system, unless `osPlugin` names another.
pub const DEFAULT_OS_PLUGIN: &str = "linux";
/// The container runtime's plugin, unless `containerManager.type` names another.
pub const DEFAULT_RUNTIME_PLUGIN: &str = "containerd";
/// The distribution's plugin, unless `distribution` names another.
pub const DEFAULT_DISTRIBUTION_PLUGIN: &str = "kubernetes";
