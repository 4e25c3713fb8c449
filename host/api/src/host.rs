//! KKHost: one machine, and who holds it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{CONTROL_PLANE_ROLE, WORKER_ROLE};
use crate::shared::{ADDRESS, HOST_NAME, is_unset};
use crate::{Auth, ContainerManager, rules};

/// A machine that answers SSH.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// The DNS name or IP address that SSH connects to.
    #[schemars(length(max = 253), regex(pattern = ADDRESS))]
    pub address: String,
    /// The node's IP address within the cluster. If not set, `address`, resolved if it is a name.
    #[schemars(length(max = 45), extend("x-kubernetes-validations" = [rules::IP_ADDRESS]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub internal_address: String,
    /// What the machine may become. If empty, both `control-plane` and `worker`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub roles: Vec<String>,
    /// The architecture that the machine must have. It is detected either way.
    #[schemars(extend("enum" = ["", "amd64", "arm64"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub arch: String,
    /// The login. Its empty fields are filled from the KKCluster's `nodes.auth`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: Auth,
    /// The machine's public key, fingerprint or `known_hosts` lines. If not set, the key seen
    /// first is kept.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub host_key: String,
    /// The rack, room or site that the machine shares its fate with.
    #[schemars(length(max = 256))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub failure_domain: String,
    /// Replaces the KKCluster's `component.siteMirror` for this machine.
    #[schemars(length(max = 2048))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub site_mirror: String,
}

impl Host {
    /// Whether the machine may take this role.
    pub fn has_role(&self, role: &str) -> bool {
        if self.roles.is_empty() {
            return [CONTROL_PLANE_ROLE, WORKER_ROLE].contains(&role);
        }
        self.roles.iter().any(|own| own == role)
    }

    /// Whether this is one of the machine's own addresses.
    pub fn has_address(&self, address: &str) -> bool {
        !address.is_empty()
            && [&self.address, &self.internal_address]
                .iter()
                .any(|own| *own == address)
    }

    /// A copy that may be written to another object.
    #[must_use]
    pub fn without_credentials(&self) -> Self {
        Self {
            auth: self.auth.without_credentials(),
            ..self.clone()
        }
    }
}

/// A machine listed in a KKCluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InlineHost {
    /// In lower case, the name of the KKHost, the machine and the Node. If not set, it is made
    /// from the address.
    #[schemars(length(max = 253), regex(pattern = HOST_NAME))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub name: String,
    /// Labels for the KKHost, which a KKMachine's `hostSelector` can match.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub labels: BTreeMap<String, String>,
    #[serde(flatten)]
    pub host: Host,
}

/// A machine, and the claim on it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "KKHost",
    shortname = "kkh",
    status = "KKHostStatus",
    selectable = ".spec.claim.machine",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    label("clusterctl.cluster.x-k8s.io/move", ""),
    derive = "Default",
    derive = "PartialEq",
    doc = "A KKHost is one machine that answers SSH. Its name becomes the Node's name.",
    printcolumn(name = "Address", type_ = "string", json_path = ".spec.address"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.claim.cluster"),
    printcolumn(name = "Machine", type_ = "string", json_path = ".spec.claim.owner"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Roles",
        type_ = "string",
        json_path = ".spec.roles",
        priority = 1
    ),
    printcolumn(
        name = "Domain",
        type_ = "string",
        json_path = ".spec.failureDomain",
        priority = 1
    ),
    printcolumn(
        name = "Arch",
        type_ = "string",
        json_path = ".status.arch",
        priority = 1
    ),
    printcolumn(name = "OS", type_ = "string", json_path = ".status.os", priority = 1),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.message",
        priority = 1
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rules::FIXED_ADDRESSES]))]
pub struct KKHostSpec {
    #[serde(flatten)]
    pub host: Host,
    /// Keeps the host from being claimed. A claim that it has is left alone, and its addresses may change.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub maintenance: bool,
    /// Who holds the host. The controller writes it here, so that it survives a move or a restore.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub claim: Option<Claim>,
    /// The first-seen keys of the host and its bastion, by `address:port`. The controller writes them.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub seen_keys: BTreeMap<String, String>,
}

impl KKHostSpec {
    /// Whether the addresses must stay: at others, a reset would find nothing and call the machine clean.
    pub fn has_fixed_addresses(&self) -> bool {
        let mut claim = self.claim.iter();
        !self.maintenance
            && claim.any(|claim| claim.state != ClaimState::Released && claim.is_on_machine())
    }
}

/// The hold of one KKMachine on a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The KKMachine's name.
    pub machine: String,
    /// The name of the Machine that owns the KKMachine.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub owner: String,
    /// The Cluster's name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub cluster: String,
    /// A random value, repeated in the ledger on the machine.
    pub token: String,
    /// The KKCluster's `nodes.auth` without its inline credentials, for a reset after the KKCluster has gone.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub auth: Auth,
    /// Set before anything is written to the machine. From then on, only a reset ends the claim.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub contacted: bool,
    /// The digests of the plugins that install the node, by name.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub plugins: BTreeMap<String, String>,
    /// The digest of the settings that they were given.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub settings_digest: String,
    /// Set before the bootstrap data starts, so that it never runs twice.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub bootstrap_started: bool,
    /// Whether the node was running before Keyway came, as one that CAPKK made.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub adopted: bool,
    /// Set from the takeover of such a node until its machine has a ledger. A reset adopts it first.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub unadopted: Option<Unadopted>,
    /// What the node has been brought to, so that one that is behind is known with no login.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub installed: crate::Installed,
    /// `Claimed` while in use, `Dirty` while a reset is owed, `Released` until the old Machine is gone.
    #[serde(default)]
    pub state: ClaimState,
}

impl Claim {
    /// Whether it has come so far that the machine is known to have something of it.
    pub fn is_on_machine(&self) -> bool {
        self.adopted || !self.plugins.is_empty()
    }
}

/// What an adoption needs to know, even once the Machine has gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Unadopted {
    /// The version of its Machine.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub kubernetes_version: String,
    /// Whether it is a control plane.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub control_plane: bool,
    /// The runtime of its KKMachine.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub container_manager: ContainerManager,
}

/// How far a claim has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClaimState {
    #[default]
    Claimed,
    Dirty,
    Released,
}

/// What Keyway last saw of the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KKHostStatus {
    /// The host's state in one word.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub phase: Option<HostPhase>,
    /// What is wrong, in one word.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub reason: String,
    /// What is wrong, and what to do about it.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub message: String,
    /// The detected architecture.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub arch: String,
    /// The operating system's name and version.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub os: String,
    /// The content of `/etc/machine-id`.
    #[serde(rename = "machineID", default, skip_serializing_if = "is_unset")]
    pub machine_id: String,
    /// The machine's `cpu`, `memory` and `ephemeral-storage`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub capacity: BTreeMap<String, Quantity>,
    /// The object's conditions.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub conditions: Vec<Condition>,
}

/// A host's state in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HostPhase {
    #[default]
    Available,
    Maintenance,
    Unreachable,
    Unfit,
    Provisioning,
    Provisioned,
    Cleaning,
    Dirty,
    Released,
}
