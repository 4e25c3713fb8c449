//! The names of namespaced objects, and of groups of them.

use std::fmt;

use kube::Resource;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self::new(
            meta.namespace.clone().unwrap_or_default(),
            meta.name.clone().unwrap_or_default(),
        )
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The ways in which the caches are indexed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Group<'a> {
    All,
    /// Hosts that may be claimed.
    Free,
    /// Hosts that are owed a reset.
    Dirty,
    /// KKMachines that are still CAPKK's.
    Inherited,
    /// Hosts and KKClusters that name this Secret in a login.
    LogsInWith(&'a str),
    /// Hosts in use whose reset will need this Secret.
    HeldWith(&'a str),
    /// Dirty hosts whose reset needs this Secret.
    DirtyWith(&'a str),
    /// KKClusters that name this Secret.
    ReadsSecret(&'a str),
    /// KKClusters that name this ConfigMap.
    ReadsConfigMap(&'a str),
    /// The MachineDeployments of this KKMachineTemplate.
    MadeFrom(&'a str),
    /// Hosts in use by this KKMachine.
    HeldBy(&'a str),
    /// Hosts that this KKMachine has left dirty.
    OwedBy(&'a str),
    /// Clean hosts that wait for this Machine to go.
    LeftBy(&'a str),
    /// Hosts that this Cluster uses or owes a reset; or its KKCluster.
    OfCluster(&'a str),
    /// Hosts of this Cluster that are being changed in place.
    Changing(&'a str),
    /// Those of them whose change has failed.
    Stalled(&'a str),
    /// Hosts with this machine ID.
    MachineId(&'a str),
    /// The Machines of this Cluster's control plane.
    ControlPlane(&'a str),
    /// ConfigMaps that hold the plugin of this name.
    Plugin(&'a str),
    /// The KKMachines of a Cluster that use a plugin in a role.
    Uses(&'a str, &'a str, keyway_model::Role),
}

impl Group<'_> {
    /// This group in the namespace of `key`.
    pub fn beside(self, key: &Key) -> Key {
        key.sibling(match self {
            Self::All => "all".into(),
            Self::Free => "free".into(),
            Self::Dirty => "dirty".into(),
            Self::Inherited => "inherited".into(),
            Self::LogsInWith(secret) => format!("login/{secret}"),
            Self::HeldWith(secret) => format!("held-with/{secret}"),
            Self::DirtyWith(secret) => format!("dirty-with/{secret}"),
            Self::ReadsSecret(secret) => format!("secret/{secret}"),
            Self::ReadsConfigMap(map) => format!("config-map/{map}"),
            Self::MadeFrom(template) => format!("template/{template}"),
            Self::HeldBy(machine) => format!("held/{machine}"),
            Self::OwedBy(machine) => format!("owed/{machine}"),
            Self::LeftBy(machine) => format!("left/{machine}"),
            Self::OfCluster(cluster) => format!("cluster/{cluster}"),
            Self::Changing(cluster) => format!("changing/{cluster}"),
            Self::Stalled(cluster) => format!("stalled/{cluster}"),
            Self::MachineId(id) => format!("id/{id}"),
            Self::ControlPlane(cluster) => format!("control-plane/{cluster}"),
            Self::Plugin(name) => format!("plugin/{name}"),
            Self::Uses(cluster, plugin, role) => format!("uses/{cluster}/{plugin}/{role}"),
        })
    }
}
