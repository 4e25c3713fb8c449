//! K3sControlPlane and its template.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use keyway_api::TemplateMetadata;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{K3sConfigSpec, K3sControlPlaneStatus, MachineTemplate, VERSION, is_unset};

/// What is wanted of a control plane.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "controlplane.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "K3sControlPlane",
    shortname = "k3scp",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    doc = "A K3sControlPlane keeps a cluster's k3s servers running and up to date, one Machine at a time.",
    status = "K3sControlPlaneStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Available")].status"#
    ),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(
        name = "Up-to-date",
        type_ = "integer",
        json_path = ".status.upToDateReplicas"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Settled")].reason"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version")
)]
#[schemars(extend("x-kubernetes-validations" = rules()))]
#[serde(rename_all = "camelCase")]
pub struct K3sControlPlaneSpec {
    /// How many servers there are. With embedded etcd, an even number survives no more failures than
    /// the odd one below it.
    #[schemars(range(min = 1, max = 100))]
    #[serde(default = "one")]
    pub replicas: i32,
    /// The release of k3s, such as `v1.34.3+k3s1`. Without a suffix it means `+k3s1`.
    #[schemars(length(max = 64), regex(pattern = VERSION))]
    pub version: String,
    /// What the Machines are made from.
    pub machine_template: MachineTemplate,
    /// What each server is given. A change replaces the servers.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub k3s_config_spec: K3sConfigSpec,
    /// When to replace the servers though nothing has changed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rollout: Rollout,
    /// CAPKK's form of `rollout.after`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rollout_after: Option<Time>,
    /// How servers are replaced.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rollout_strategy: RolloutStrategy,
}

impl K3sControlPlaneSpec {
    /// Whether a rollout adds a server before it takes one away.
    pub fn surges(&self) -> bool {
        match &self.rollout_strategy.rolling_update.max_surge {
            Some(IntOrString::Int(number)) => *number != 0,
            Some(IntOrString::String(text)) => text != "0",
            None => true,
        }
    }

    /// The time of the rollout that was asked for, by whichever field.
    pub fn rollout_time(&self) -> Option<&Time> {
        self.rollout.after.as_ref().or(self.rollout_after.as_ref())
    }

    /// The spec of each server's K3sConfig, which takes its version from the Machine.
    pub fn server_config(&self) -> K3sConfigSpec {
        K3sConfigSpec {
            version: String::new(),
            ..self.k3s_config_spec.clone()
        }
    }
}

fn one() -> i32 {
    1
}

fn rules() -> Vec<Value> {
    let server =
        |object: &str, field: &str| format!("{object}.?k3sConfigSpec.?serverConfiguration.{field}");
    let is_external = |object| {
        format!(
            "({}.orValue('') != '' || {}.hasValue())",
            server(object, "?database.?dataStoreEndPoint"),
            server(object, "?database.?dataStoreEndPointFrom"),
        )
    };
    let is_etcd = |object| {
        let wanted = server(object, "?database.?clusterInit");
        format!("(!{} && {wanted}.orValue(true))", is_external(object))
    };
    let rule = |rule: &str, message: &str| json!({"rule": rule, "message": message});
    let mut rules = vec![
        rule(
            "has(self.machineTemplate.infrastructureRef) != self.machineTemplate.?spec.?infrastructureRef.hasValue()",
            "machineTemplate needs either spec.infrastructureRef or infrastructureRef",
        ),
        rule(
            "int(self.version.split('.')[1]) <= int(oldSelf.version.split('.')[1]) + 1",
            "version cannot skip a minor release",
        ),
        rule(
            "self.replicas >= 3 || !self.?rolloutStrategy.?rollingUpdate.?maxSurge.hasValue() \
             || string(self.rolloutStrategy.rollingUpdate.maxSurge) != '0'",
            "maxSurge 0 needs at least 3 replicas",
        ),
        rule(
            &format!(
                "self.replicas == 1 || {} || {}",
                is_external("self"),
                is_etcd("self")
            ),
            "more than one replica needs clusterInit or an external datastore",
        ),
        rule(
            &format!(
                "{} == {} && {} == {}",
                is_external("self"),
                is_external("oldSelf"),
                is_etcd("self"),
                is_etcd("oldSelf")
            ),
            "the kind of datastore cannot change: the cluster's data would stay behind",
        ),
    ];
    for (group, name, unset) in [
        ("networking", "clusterCIDR", "''"),
        ("networking", "serviceCIDR", "''"),
        ("networking", "clusterDNS", "''"),
        ("networking", "clusterDomain", "''"),
        ("networking", "flannelBackend", "''"),
        ("kubernetesComponents", "disableHelmController", "false"),
        ("kubernetesComponents", "disableNetworkPolicy", "false"),
    ] {
        let value = |object| server(object, &format!("?{group}.?{name}.orValue({unset})"));
        rules.push(rule(
            &format!("{} in [{}]", value("self"), value("oldSelf")),
            &format!("{group}.{name} cannot change: all servers of k3s must agree on it"),
        ));
    }
    rules
}

/// When to replace the servers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Once this time has come, the servers that are older are replaced.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub after: Option<Time>,
}

/// How servers are replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStrategy {
    /// The only strategy.
    #[schemars(extend("enum" = ["RollingUpdate"]))]
    #[serde(rename = "type", default, skip_serializing_if = "is_unset")]
    pub type_: String,
    /// Its setting.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rolling_update: RollingUpdate,
}

/// The setting of a rolling update.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// 1, the default, adds a server and then removes one. 0 removes first, and so needs no spare
    /// machine.
    #[schemars(schema_with = "zero_or_one")]
    #[serde(default, skip_serializing_if = "is_unset")]
    pub max_surge: Option<IntOrString>,
}

fn zero_or_one(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "x-kubernetes-validations": [{
            "rule": "string(self) == '0' || string(self) == '1'",
            "message": "must be 0 or 1",
        }],
    })
}

/// What K3sControlPlanes are made from.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "controlplane.cluster.x-k8s.io",
    version = "v1beta1",
    kind = "K3sControlPlaneTemplate",
    shortname = "k3scpt",
    namespaced,
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1beta1"),
    derive = "Default",
    doc = "A K3sControlPlaneTemplate is what a ClusterClass makes K3sControlPlanes from."
)]
#[schemars(extend("default" = {}))]
#[serde(rename_all = "camelCase")]
pub struct K3sControlPlaneTemplateSpec {
    /// What each K3sControlPlane is made from.
    #[serde(default)]
    pub template: ControlPlaneTemplate,
}

/// One K3sControlPlane to be.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneTemplate {
    /// Its labels and annotations.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub metadata: TemplateMetadata,
    /// Its spec, less the replicas and the version, which the Cluster gives.
    #[serde(default)]
    pub spec: SharedSpec,
}

/// What the control planes of one ClusterClass share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SharedSpec {
    /// What the Machines are made from. The ClusterClass names the infrastructure's template.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub machine_template: MachineTemplate,
    /// What each server is given. A change replaces the servers.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub k3s_config_spec: K3sConfigSpec,
    /// When to replace the servers though nothing has changed.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rollout: Rollout,
    /// CAPKK's form of `rollout.after`.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rollout_after: Option<Time>,
    /// How servers are replaced.
    #[serde(default, skip_serializing_if = "is_unset")]
    pub rollout_strategy: RolloutStrategy,
}
