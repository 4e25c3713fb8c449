//! How a control plane makes its Machines, in contract v1beta2's shape and in CAPKK's.

use keyway_api::TemplateMetadata;
use keyway_api::capi::Reference;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_unset;

/// Go's form, such as `1m30s`.
const DURATION: &str = r"^(0|([0-9]{1,5}(\.[0-9]{1,9})?(ns|us|µs|ms|s|m|h)){1,4})?$";
/// What Cluster API gives a Machine that does not say.
const NODE_DELETION_SECONDS: i32 = 10;

/// What a control plane's Machines are made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineTemplate {
    /// Labels and annotations for the Machines, their K3sConfigs and their infrastructure. A change
    /// needs no rollout.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub metadata: TemplateMetadata,
    /// The Machines' spec. Only a change of `infrastructureRef` needs a rollout.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub spec: MachineTemplateSpec,
    /// CAPKK's form of `spec.infrastructureRef`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub infrastructure_ref: Option<VersionedReference>,
    /// CAPKK's form of `spec.deletion.nodeDrainTimeoutSeconds`, such as `90s`.
    #[schemars(regex(pattern = DURATION))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_drain_timeout: String,
    /// CAPKK's form of `spec.deletion.nodeDeletionTimeoutSeconds`.
    #[schemars(regex(pattern = DURATION))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_deletion_timeout: String,
}

impl MachineTemplate {
    /// The infrastructure's template, from whichever field names it.
    pub fn infrastructure(&self) -> Reference {
        let (group, kind, name) = match (&self.spec.infrastructure_ref, &self.infrastructure_ref) {
            (Some(new), _) => (new.api_group.as_str(), &new.kind, &new.name),
            (None, Some(old)) => {
                let (group, _) = old.api_version.split_once('/').unwrap_or_default();
                (group, &old.kind, &old.name)
            }
            (None, None) => return Reference::default(),
        };
        Reference {
            api_group: group.into(),
            kind: kind.clone(),
            name: name.clone(),
        }
    }

    /// The timeouts, from whichever fields give them.
    pub fn deletion(&self) -> Deletion {
        let seconds = |text: &str| {
            let duration: kube::core::Duration = text.parse().ok()?;
            // Rounded up, since 0 means for ever.
            Some(std::time::Duration::from(duration).as_secs_f64().ceil() as i32)
        };
        let given = &self.spec.deletion;
        Deletion {
            node_drain_timeout_seconds: given
                .node_drain_timeout_seconds
                .or(seconds(&self.node_drain_timeout)),
            node_volume_detach_timeout_seconds: given.node_volume_detach_timeout_seconds,
            node_deletion_timeout_seconds: given
                .node_deletion_timeout_seconds
                .or(seconds(&self.node_deletion_timeout))
                .or(Some(NODE_DELETION_SECONDS)),
        }
    }
}

/// The spec of a control plane's Machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineTemplateSpec {
    /// The infrastructure's template, such as a KKMachineTemplate.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub infrastructure_ref: Option<TemplateReference>,
    /// How long a Machine's deletion waits. 0 is for ever.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub deletion: Deletion,
    /// More conditions that a Machine needs to be ready.
    #[schemars(length(max = 31))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub readiness_gates: Vec<ReadinessGate>,
    /// Taints for the Nodes. They need Cluster API's gate `MachineTaintPropagation`.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub taints: Vec<Taint>,
}

/// A template in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateReference {
    /// Its API group.
    #[schemars(length(min = 1, max = 253))]
    pub api_group: String,
    /// Its kind.
    #[schemars(length(min = 1, max = 253))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// A template in the same namespace, with a version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionedReference {
    /// Its API group and a version, of which only the group counts.
    #[schemars(length(max = 317), regex(pattern = "^[^/]+/[^/]+$"))]
    pub api_version: String,
    /// Its kind.
    #[schemars(length(min = 1, max = 253))]
    pub kind: String,
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// If set, the control plane's own.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub namespace: String,
}

/// How long a Machine's deletion waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    /// For the drain.
    #[schemars(range(min = 0, max = 2147483647))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_drain_timeout_seconds: Option<i32>,
    /// For volumes to be detached.
    #[schemars(range(min = 0, max = 2147483647))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_volume_detach_timeout_seconds: Option<i32>,
    /// For the Node to be deleted. If not set, 10.
    #[schemars(range(min = 0, max = 2147483647))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub node_deletion_timeout_seconds: Option<i32>,
}

/// A condition that a Machine needs to be ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadinessGate {
    /// Its type.
    #[schemars(length(min = 1, max = 316))]
    pub condition_type: String,
    /// `Negative` if false is the good status.
    #[schemars(extend("enum" = ["Positive", "Negative"]))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub polarity: String,
}

/// A taint for a Node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// Its key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// Its value.
    #[schemars(length(max = 63))]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub value: String,
    /// Its effect.
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
    /// Whether it is kept on the Node, or set once.
    #[schemars(extend("enum" = ["Always", "OnInitialization"]))]
    pub propagation: String,
}
