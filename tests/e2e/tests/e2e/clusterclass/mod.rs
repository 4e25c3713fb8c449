//! A cluster of the shipped ClusterClass.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use keyway_e2e::{Cluster, Controller, Shape, instance};
use keyway_lab::{Lab, condition, parts};
use serde_json::{Value, json};

use crate::support::machines::machine_on;
use crate::support::{Before, alone};

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_cluster_of_the_class_comes_up_rests_and_follows_its_topology() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b"])?;
    let before = Before::take(&hosts)?;
    lab.mirror()?.add_containerd(parts::CONTAINERD_1_7)?;
    let _controller = Controller::install(&lab)?;
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let shape = Shape {
        flavor: "topology",
        workers: 1,
        ..Shape::default()
    };
    let cluster = Cluster::new(&lab, "classy", &instances, &shape)?;
    cluster.apply()?;
    cluster.wait_for("the topology", || is_reconciled(&cluster))?;
    let first = writes(&cluster)?;
    cluster.settle(&hosts, 2, |_| true)?;
    assert_rests(&cluster, &first)?;

    let plane = machine_on(&cluster, &hosts[0])?;
    let worker = machine_on(&cluster, &hosts[1])?;
    let runtime = json!({"name": "containerManager", "value": {"version": parts::CONTAINERD_1_7}});
    let workers = json!({"class": "worker", "name": "workers", "replicas": 1, "variables": {"overrides": [runtime]}});
    let change = json!({"topology": {"workers": {"machineDeployments": [workers]}}});
    cluster.patch("cluster/classy", &change)?;
    cluster.settle(&hosts, 2, |machine| machine["metadata"]["name"] != worker)?;
    let node = cluster.workload()?.get("node/b")?;
    let runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"].to_string();
    assert!(runtime.contains(parts::CONTAINERD_1_7), "{runtime}");
    assert_eq!(machine_on(&cluster, &hosts[0])?, plane);

    let second = writes(&cluster)?;
    let changed = second
        .iter()
        .filter(|(name, write)| first.get(*name) != Some(write));
    assert_eq!(changed.count(), 1, "{first:#?} became {second:#?}");
    assert_rests(&cluster, &second)?;

    cluster.delete()?;
    before.assert_all_restored()
}

/// When Cluster API last wrote each of Keyway's objects that it makes from the class.
fn writes(cluster: &Cluster) -> Result<BTreeMap<String, Value>> {
    let objects = cluster.list("kkclusters,kkmachinetemplates --show-managed-fields")?;
    ensure!(objects.len() >= 3, "there are {} objects", objects.len());
    let write = |object: &Value| {
        let mut managers = object["metadata"]["managedFields"]
            .as_array()
            .unwrap()
            .iter();
        let topology = managers.find(|entry| entry["manager"] == "capi-topology");
        let name = format!("{} {}", object["kind"], object["metadata"]["name"]);
        (name, topology.unwrap()["time"].clone())
    };
    Ok(objects.iter().map(write).collect())
}

/// Makes Cluster API go over the topology a few times, for changes that are not Keyway's.
fn assert_rests(cluster: &Cluster, settled: &BTreeMap<String, Value>) -> Result<()> {
    for seconds in 100..103 {
        let plane = json!({"deletion": {"nodeDrainTimeoutSeconds": seconds}});
        cluster.patch(
            "cluster/classy",
            &json!({"topology": {"controlPlane": plane}}),
        )?;
        cluster.wait_for("the topology", || is_reconciled(cluster))?;
    }
    assert_eq!(&writes(cluster)?, settled);
    Ok(())
}

fn is_reconciled(cluster: &Cluster) -> Result<()> {
    let object = cluster.kubectl(&["get", "cluster/classy", "--output=json"])?;
    let object: Value = serde_json::from_str(&object)?;
    let reconciled = condition(&object, "TopologyReconciled");
    ensure!(
        reconciled["status"] == "True"
            && reconciled["observedGeneration"] == object["metadata"]["generation"],
        "{reconciled}"
    );
    ensure!(
        cluster.list("machinedeployments")?.len() == 1,
        "it has no workers yet"
    );
    Ok(())
}
