//! A management cluster as CAPKK leaves it. The test plays CAPKK's part.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_e2e::{list, merge, object, secret};
use keyway_lab::{Host, Lab, Run, any_fields_crd, wait_for};
use serde_json::{Value, json};

use crate::support::TIMEOUT;

pub const CLUSTER: &str = "shop";
pub const USER: &str = "operator1";
pub const PASSWORD: &str = "marker-of-a-password";
pub const LABEL: &str = "kkcluster.infrastructure.cluster.x-k8s.io/cluster-name";
const GROUP: &str = "infrastructure.cluster.x-k8s.io";
const KINDS: [&str; 5] = [
    "KKCluster",
    "KKClusterTemplate",
    "KKMachine",
    "KKMachineTemplate",
    "KKInstance",
];

fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

/// A CRD that stores whatever it is given, and has a status of its own.
fn crd(group: &str, version: &str, kind: &str) -> Value {
    let mut crd = any_fields_crd(group, version, kind);
    crd["spec"]["names"]["categories"] = json!(["cluster-api"]);
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    crd
}

/// A Service that does not exist.
fn webhook_service(path: &str) -> Value {
    json!({"service": {"namespace": "capkk-system", "name": "capkk-webhook-service", "path": path}})
}

/// Creates objects under another field manager than the one that the manual's commands use.
fn create(lab: &Lab, objects: &[Value]) -> Result<()> {
    let mut kubectl = lab.management()?.command();
    kubectl.args(["create", "--field-manager=manager", "--filename=-"]);
    kubectl.run_with(list(objects).as_bytes()).map(drop)
}

/// What `clusterctl init` makes of CAPKK's release, but for the webhooks, and the login's Secret.
pub fn install(lab: &Lab) -> Result<()> {
    let of_capkk = json!({
        "metadata": {
            "labels": {
                "cluster.x-k8s.io/v1beta1": "v1beta1",
                "cluster.x-k8s.io/provider": "infrastructure-kubekey",
                "clusterctl.cluster.x-k8s.io": "",
            },
            "annotations": {"cert-manager.io/inject-ca-from": "capkk-system/capkk-serving-cert"},
        },
        "spec": {"conversion": {"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1", "v1beta1"], "clientConfig": webhook_service("/convert"),
        }}},
    });
    let mut crds = KINDS.map(|kind| crd(GROUP, "v1beta1", kind)).to_vec();
    crds.iter_mut().for_each(|crd| merge(crd, &of_capkk));
    crds.push(crd("clusterctl.cluster.x-k8s.io", "v1alpha3", "Provider"));
    create(lab, &crds)?;
    wait_for("CAPKK's CRDs to be served", TIMEOUT, || {
        lab.management()?.get("kkinstances,providers")
    })?;

    let labels = json!({"control-plane": "controller-manager"});
    let pod = json!({"containers": [{"name": "manager", "image": "never-scheduled"}]});
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "capkk-system"}}),
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "capkk-controller-manager", "namespace": "capkk-system"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }),
        json!({
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
            "kind": "Provider",
            "metadata": {"name": "infrastructure-kubekey", "namespace": "capkk-system"},
            "providerName": "kubekey", "type": "InfrastructureProvider", "version": "v3.1.12",
        }),
        secret("login", json!({"password": PASSWORD})),
    ];
    create(lab, &objects)
}

/// Adds the webhooks, which nothing answers, and waits until they refuse writes.
pub fn hang(lab: &Lab) -> Result<()> {
    let configuration = |kind: &str| {
        let rule = json!({
            "apiGroups": [GROUP], "apiVersions": ["v1beta1"],
            "operations": ["CREATE", "UPDATE"], "resources": KINDS.map(plural),
        });
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": format!("capkk-{}-webhook-configuration", kind.to_lowercase())},
            "webhooks": [{
                "name": format!("capkk.{GROUP}"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "failurePolicy": "Fail", "clientConfig": webhook_service("/admit"), "rules": [rule],
            }],
        })
    };
    create(lab, &["Mutating", "Validating"].map(configuration))?;
    wait_for("the webhooks to refuse a write", TIMEOUT, || {
        let write = ["annotate", "kkcluster", CLUSTER, "a=b", "--dry-run=server"];
        let refusal = lab.management()?.kubectl(&write).err();
        ensure!(refusal.is_some_and(|error| error.to_string().contains("webhook")));
        Ok(())
    })
}

/// An entry of `nodes.instances`, with the defaults of CAPKK's webhook.
pub fn entry(host: &Host) -> Value {
    let address = host.address().to_string();
    json!({
        "name": host.name(), "address": address, "internalAddress": address,
        "arch": "amd64", "roles": ["control-plane", "worker"], "auth": {},
    })
}

pub fn auth() -> Value {
    json!({"user": USER, "port": 22, "timeout": 30_000_000_000_u64, "secret": "login"})
}

/// What CAPKK's webhook writes into a machine that names no runtime.
pub fn machine_defaults() -> Value {
    json!({"containerManager": {
        "type": "containerd", "version": "1.6.4", "crictlVersion": "v1.24.0",
        "criSocket": "unix:///var/run/containerd/containerd.sock",
    }})
}

fn patch(lab: &Lab, object: &str, patch: &Value) -> Result<()> {
    let part = patch.get("status").map_or("", |_| "--subresource=status");
    lab.management()?.patch(&format!("{object} {part}"), patch)
}

/// Conditions of the old contract, which have no reason while they are true.
fn conditions(types: [&str; 2], ready: bool) -> Value {
    json!(types.map(|kind| {
        let mut condition =
            json!({"type": kind, "status": "True", "lastTransitionTime": "2024-01-01T00:00:00Z"});
        if !ready {
            let waiting =
                json!({"status": "False", "severity": "Warning", "reason": "InstanceNotReady"});
            merge(&mut condition, &waiting);
        }
        condition
    }))
}

pub fn provision_cluster(lab: &Lab, endpoint: &Host) -> Result<()> {
    let name = format!("kkcluster/{CLUSTER}");
    let spec = json!({
        "metadata": {"finalizers": [format!("kkcluster.{GROUP}")]},
        "spec": {"controlPlaneEndpoint": {"host": endpoint.address().to_string(), "port": 6443}},
    });
    patch(lab, &name, &spec)?;
    let conditions = conditions(["Ready", "ExternalLoadBalancerReady"], true);
    let status = json!({"status": {"ready": true, "conditions": conditions}});
    patch(lab, &name, &status)
}

/// Gives a KKMachine CAPKK's label and finalizer, and the IDs of `host` if there is one.
pub fn mark(lab: &Lab, machine: &str, host: Option<&Host>) -> Result<()> {
    let name = format!("kkmachine/{machine}");
    lab.management()?.wait_for(&name, TIMEOUT, |found| {
        let owners = found["metadata"]["ownerReferences"].as_array();
        owners.is_some_and(|owners| owners.iter().any(|owner| owner["kind"] == "Machine"))
    })?;
    let ids = host.map_or(
        json!({}),
        |host| json!({"providerID": provider_id(host), "instanceID": host.name()}),
    );
    let metadata =
        json!({"labels": {LABEL: CLUSTER}, "finalizers": [format!("kkmachine.{GROUP}")]});
    patch(lab, &name, &json!({"metadata": metadata, "spec": ids}))?;
    let conditions = conditions(["Ready", "InstanceReady"], false);
    let status = json!({"status": {"ready": false, "conditions": conditions}});
    patch(lab, &name, &status)
}

pub fn provider_id(host: &Host) -> String {
    format!("kk:///{CLUSTER}/{}", host.name())
}

/// Makes a KKMachine's KKInstance, which has the password from the Secret.
pub fn create_instance(lab: &Lab, machine: &str, host: &Host, state: &str) -> Result<()> {
    let mut spec = entry(host);
    spec["auth"] = auth();
    spec["auth"]["password"] = PASSWORD.into();
    merge(&mut spec, &machine_defaults());
    let mut instance = object("KKInstance", host.name(), spec);
    let owner = |kind: &str, name: &str| -> Result<Value> {
        let uid = &lab.management()?.get(&format!("{kind}/{name}"))?["metadata"]["uid"];
        let api_version = format!("{GROUP}/v1beta1");
        Ok(
            json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": kind == "KKMachine"}),
        )
    };
    let metadata = json!({"metadata": {
        "labels": {LABEL: CLUSTER, "cluster.x-k8s.io/cluster-name": CLUSTER},
        // As one has that was ever restored with `kubectl apply`.
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": instance.to_string()},
        "finalizers": [format!("kkinstance.{GROUP}")],
        "ownerReferences": [owner("KKMachine", machine)?, owner("KKCluster", CLUSTER)?],
    }});
    merge(&mut instance, &metadata);
    create(lab, &[instance])?;
    let conditions = conditions(["Ready", "InstanceProvisioned"], state != "bootstrapping");
    let status = json!({"status": {"instanceState": state, "conditions": conditions}});
    patch(lab, &format!("kkinstance/{}", host.name()), &status)
}

/// Reports a KKMachine as ready.
pub fn finish(lab: &Lab, machine: &str, host: &Host) -> Result<()> {
    let status = json!({"status": {
        "ready": true,
        "instanceState": "running",
        "addresses": [{"type": "InternalIP", "address": host.address().to_string()}],
        "conditions": conditions(["Ready", "InstanceReady"], true),
    }});
    patch(lab, &format!("kkmachine/{machine}"), &status)
}

/// How many objects of the group have the password as etcd stores them. kubectl would not show it.
pub fn stored_passwords(lab: &Lab) -> Result<usize> {
    let [key, range_end] =
        ["/", "0"].map(|end| BASE64_STANDARD.encode(format!("/registry/{GROUP}{end}")));
    let body = json!({"key": key, "range_end": range_end}).to_string();
    let url = lab.management()?.etcd_url();
    let (_, answer) = lab.ask(&format!("{url}/v3/kv/range"), Some(&body))?;
    let answer: Value = serde_json::from_str(&answer)?;
    let mut count = 0;
    for entry in answer["kvs"].as_array().context("etcd has no objects")? {
        let value = BASE64_STANDARD.decode(entry["value"].as_str().unwrap_or_default())?;
        count += usize::from(String::from_utf8(value)?.contains(PASSWORD));
    }
    Ok(count)
}
