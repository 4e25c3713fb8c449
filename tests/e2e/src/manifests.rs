//! Objects that fit the lab.

use std::fs;

use anyhow::Result;
use keyway_lab::{Host, Lab, parts};
use serde_json::{Value, json};

/// The Secret that holds the lab's SSH key.
pub const SSH_SECRET: &str = "keyway-ssh";

/// The lab's Kubernetes version, as manifests name it.
pub fn version() -> String {
    format!("v{}", parts::KUBERNETES)
}

/// An object of one of Keyway's kinds.
pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A KKMachineTemplate for machines with this spec.
pub fn machine_template(name: &str, spec: &Value) -> Value {
    object(
        "KKMachineTemplate",
        name,
        json!({"template": {"spec": spec}}),
    )
}

/// An object of one of Cluster API's core kinds.
pub fn capi_object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// How Cluster API's objects name one of Keyway's.
pub fn reference(kind: &str, name: &str) -> Value {
    json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": kind, "name": name})
}

/// A KKCluster with a Cluster that has no control plane, for Machines that bring their own data.
pub fn bare_cluster(kk_cluster: Value) -> Vec<Value> {
    let name = kk_cluster["metadata"]["name"].as_str().unwrap_or_default();
    let spec = json!({"infrastructureRef": reference("KKCluster", name)});
    let cluster = capi_object("Cluster", name, spec);
    vec![kk_cluster, cluster]
}

/// The spec of a Machine whose bootstrap data is in the Secret `data`.
pub fn machine_spec(cluster: &str, infrastructure: Value, data: &str) -> Value {
    json!({
        "clusterName": cluster,
        "version": version(),
        "bootstrap": {"dataSecretName": data},
        "infrastructureRef": infrastructure,
    })
}

/// A KKMachine with this spec, and its Machine.
pub fn bare_machine(cluster: &str, name: &str, spec: Value, data: &str) -> Vec<Value> {
    let owner = machine_spec(cluster, reference("KKMachine", name), data);
    vec![
        object("KKMachine", name, spec),
        capi_object("Machine", name, owner),
    ]
}

/// A Secret with these texts.
pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// The Secret [`SSH_SECRET`].
pub fn ssh_secret(lab: &Lab) -> Result<Value> {
    Ok(secret(
        SSH_SECRET,
        json!({"ssh-privatekey": fs::read_to_string(lab.private_key())?}),
    ))
}

/// Several objects as one document.
pub fn list(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// An entry of `nodes.instances`.
pub fn instance(host: &Host) -> Value {
    json!({"name": host.name(), "address": host.address().to_string()})
}

/// A KKCluster that takes its files and images from the lab. The first host is the endpoint.
pub fn kk_cluster(lab: &Lab, name: &str, instances: &[Value]) -> Result<Value> {
    let overrides = json!([
        {"id": "containerd", "version": parts::CONTAINERD},
        {"id": "runc", "version": format!("v{}", parts::RUNC)},
        {"id": "kubecni", "version": format!("v{}", parts::CNI_PLUGINS)},
        {"id": "crictl", "version": format!("v{}", parts::CRICTL)},
    ]);
    // The lab's hosts may lack the right to lower a process's OOM score.
    let containerd = json!({"name": "containerd", "settings": {"config": {"plugins": {"cri": {"restrict_oom_score_adj": true}}}}});
    let spec = json!({
        "controlPlaneLoadBalancer": {"host": instances.first().map(|first| &first["address"])},
        "nodes": {"auth": {"secret": SSH_SECRET}, "instances": instances},
        "component": {"host": lab.mirror()?.url(), "overrides": overrides},
        "registry": {"privateRegistry": lab.registry()?.address(), "auth": {"plainHTTP": true}},
        "plugins": [containerd],
    });
    Ok(object("KKCluster", name, spec))
}

/// Adds an entry to a KKCluster's `plugins`.
pub fn add_plugin(kk_cluster: &mut Value, entry: Value) {
    match &mut kk_cluster["spec"]["plugins"] {
        Value::Array(entries) => entries.push(entry),
        none => *none = json!([entry]),
    }
}

/// Documents for `kubeadm init`. The lab's hosts share the real machine's kernel, whose connection
/// tracking kube-proxy may not resize, and its disk, whose fullness must not evict their pods.
pub fn component_configs() -> [Value; 2] {
    [
        json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "conntrack": {"maxPerCore": 0},
        }),
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "evictionHard": {"memory.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,
        }),
    ]
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: &Value) {
    json_patch::merge(target, patch);
}
