//! Running nodes are changed in place: through Cluster API's hooks, by annotation, and for settings.

mod annotation;
mod hooks;
mod server;
mod settings;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cluster, kk_cluster, list};
use keyway_lab::{Host, Lab, Process, Workload, condition, parts, wait_for};
use serde_json::{Value, json};

use crate::support::{TIMEOUT, busybox};

const HOOKS: [&str; 2] = ["--in-place-hooks", "--hook-url=https://10.77.0.1:9443"];
const UP_TO_DATE: &str = "NodeUpToDate";

/// A record of every change to the hosts' claims, from now on.
struct Turns(Process);

impl Turns {
    fn watch(lab: &Lab) -> Result<Self> {
        let mut watch = lab.management()?.command();
        watch
            .args(["get", "kkhosts", "--watch"])
            .arg(r#"--output=jsonpath=turn {.metadata.name} {.spec.claim.installed.change}{"\n"}"#);
        let watch = lab.spawn("turns", watch)?;
        // It sees no change from before its first list.
        watch.wait_for_log("turn ", 1, TIMEOUT)?;
        Ok(Self(watch))
    }

    /// The hosts in the order of their turns. Fails if two had one at the same time.
    fn order(&self) -> Result<Vec<String>> {
        let (mut order, mut holder) = (Vec::new(), None);
        let log = self.0.whole_lines()?;
        for line in log.lines().filter_map(|line| line.strip_prefix("turn ")) {
            let (host, change) = line.split_once(' ').context("a line names no host")?;
            match (holder, change.is_empty()) {
                (None, false) => {
                    order.push(host.to_owned());
                    holder = Some(host);
                }
                (Some(busy), false) => ensure!(busy == host, "{busy} and {host} changed at once"),
                (Some(busy), true) if busy == host => holder = None,
                _ => {}
            }
        }
        Ok(order)
    }
}

fn wait_until_discovered(lab: &Lab) -> Result<Value> {
    lab.management()?
        .wait_for("extensionconfig/keyway", TIMEOUT, |config| {
            let discovered = condition(config, "Discovered");
            discovered["status"] == "True"
                && discovered["observedGeneration"] == config["metadata"]["generation"]
        })
}

/// What each KKMachine says of its node, as `host reason: message`.
fn standings(cluster: &Cluster<'_>) -> Result<String> {
    let line = |machine: &Value| {
        let shown = condition(machine, UP_TO_DATE);
        let host = &machine["spec"]["instanceID"];
        format!("{host} {}: {}", shown["reason"], shown["message"]).replace('"', "")
    };
    let mut lines: Vec<_> = cluster.list("kkmachines")?.iter().map(line).collect();
    lines.sort();
    Ok(lines.join("; "))
}

/// Waits until the KKMachines say all of `words`.
fn wait_for_standing(cluster: &Cluster<'_>, words: &[&str]) -> Result<()> {
    cluster.wait_for(&format!("{words:?}"), || {
        let said = standings(cluster)?;
        ensure!(words.iter().all(|word| said.contains(word)), "{said}");
        Ok(())
    })
}

/// What a replaced Machine or a reset host would not keep.
fn identities(cluster: &Cluster<'_>, hosts: &[Host]) -> Result<BTreeSet<String>> {
    let machines = cluster.list("machines")?;
    let uids = machines
        .iter()
        .map(|machine| Ok(machine["metadata"]["uid"].to_string()));
    let files = hosts
        .iter()
        .map(|host| host.sh("hostname; stat -c '%i %.Y' /etc/kubernetes/pki/ca.crt"));
    uids.chain(files).collect()
}

/// Starts the pod `guarded` on a node, under a budget that lets it never be evicted.
fn guard_a_pod(lab: &Lab, workload: &Workload, node: &Host) -> Result<()> {
    let image = busybox(lab.registry()?);
    let labels = json!({"app": "guarded"});
    let objects = [
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "guarded", "labels": labels},
            "spec": {
                "nodeName": node.name(),
                "terminationGracePeriodSeconds": 1,
                "containers": [{"name": "main", "image": image, "command": ["sleep", "3600"]}],
            },
        }),
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": "guard"},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": labels}},
        }),
    ];
    wait_for("the pod to be accepted", TIMEOUT, || {
        workload.apply(&list(&objects))
    })?;
    let is_ready = |pod: &Value| condition(pod, "Ready")["status"] == "True";
    workload
        .wait_for("pod/guarded", TIMEOUT, is_ready)
        .map(drop)
}

fn is_cordoned(workload: &Workload, node: &Host) -> Result<bool> {
    let node = wait_for("the Node", TIMEOUT, || {
        workload.get(&format!("node/{}", node.name()))
    })?;
    Ok(node["spec"]["unschedulable"] == true)
}

/// Checks that kubelet and, where there is one, the API server run the lab's newer Kubernetes.
fn assert_upgraded(hosts: &[Host]) -> Result<()> {
    for host in hosts {
        let script =
            "for pid in $(pgrep -x 'kubelet|kube-apiserver'); do /proc/$pid/exe --version; done";
        let running = host.sh(script)?;
        let is_new = |line: &str| line.contains(parts::KUBERNETES);
        ensure!(
            !running.is_empty() && running.lines().all(is_new),
            "{} runs {running}",
            host.name()
        );
    }
    Ok(())
}

/// Starts the machines with the older containerd. kubeadm gives its test Job 15 seconds, which
/// a busy lab may miss.
fn prepare(lab: &Lab, cluster: &mut Cluster<'_>) -> Result<()> {
    let runtime = json!({"template": {"spec": containerd(parts::CONTAINERD_1_7)}});
    cluster.set("KKMachineTemplate", &runtime);
    let of_lab = &kk_cluster(lab, "", &[])?["spec"]["plugins"][0];
    let patient =
        json!({"name": "kubernetes", "settings": {"ignorePreflightErrors": ["CreateJob"]}});
    cluster.set("KKCluster", &json!({"plugins": [of_lab, patient]}));
    lab.mirror()?.add_containerd(parts::CONTAINERD_1_7)
}

/// The part of a KKMachine's spec that asks for a containerd.
fn containerd(version: &str) -> Value {
    json!({"containerManager": {"version": version}})
}
