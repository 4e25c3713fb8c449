//! Rolling upgrades, in which Cluster API replaces each Machine.

use anyhow::Result;
use keyway_e2e::{
    Cluster, Controller, Shape, VIRTUAL_ADDRESS, instance, keepalived_hosts, version,
};
use keyway_lab::{Host, Lab, parts};
use serde_json::{Value, json};

use crate::support::machines::{is_on, wait_for_phase};
use crate::support::{Before, alone};

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn one_spare_host_lets_each_new_machine_come_before_the_old_one_goes() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = keepalived_hosts(&lab, &["a", "b", "c"])?;
    let before = Before::take(&hosts)?;
    let _controller = Controller::install(&lab)?;
    let mut cluster = old_cluster(&lab, &hosts, 1)?;
    let surge = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    cluster.set(
        "MachineDeployment",
        &json!({"rollout": {"strategy": surge}}),
    );

    let machines = upgrade(&cluster, &hosts, 2)?;
    // The control plane went to c, and the worker to the host that it left.
    assert!(machines.iter().all(|machine| !is_on(machine, &hosts[1])));
    wait_for_phase(&cluster, &hosts[1], "Available")?;
    before.assert_restored(&hosts[1])
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn the_default_template_upgrades_with_no_spare_host() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = keepalived_hosts(&lab, &["a", "b", "c", "d"])?;
    let _controller = Controller::install(&lab)?;
    upgrade(&old_cluster(&lab, &hosts, 3)?, &hosts, 4).map(drop)
}

fn old_cluster<'a>(lab: &'a Lab, hosts: &[Host], control_planes: usize) -> Result<Cluster<'a>> {
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let shape = Shape {
        flavor: "",
        version: parts::KUBERNETES_PREVIOUS,
        control_planes,
        workers: 1,
        variables: &[("CONTROL_PLANE_ENDPOINT_IP", VIRTUAL_ADDRESS)],
        ..Shape::default()
    };
    Cluster::new(lab, "rolling", &instances, &shape)
}

/// Brings up a cluster of `count` Machines, upgrades it, and gives the new ones.
fn upgrade(cluster: &Cluster, hosts: &[Host], count: usize) -> Result<Vec<Value>> {
    cluster.apply()?;
    let old = cluster.settle(hosts, count, |_| true)?;
    let workload = cluster.workload()?;
    let versions = || -> Result<Vec<Value>> {
        let nodes = workload.list("nodes")?.into_iter();
        let kubelets = nodes.map(|node| node["status"]["nodeInfo"]["kubeletVersion"].clone());
        let server = workload.kubectl(&["get", "--raw=/version"])?;
        let server = serde_json::from_str::<Value>(&server)?["gitVersion"].take();
        Ok(kubelets.chain([server]).collect())
    };
    let previous = format!("v{}", parts::KUBERNETES_PREVIOUS);
    assert_eq!(versions()?, vec![previous; count + 1]);
    workload.kubectl(&["create", "configmap", "from-before"])?;

    let is_new = |machine: &Value| {
        let name = &machine["metadata"]["name"];
        old.iter().all(|old| old["metadata"]["name"] != *name)
    };
    let new_version = json!({"version": version()});
    cluster.patch("kubeadmcontrolplane/rolling-control-plane", &new_version)?;
    cluster.settle(hosts, count, |machine| {
        is_new(machine) || machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] != ""
    })?;
    cluster.patch(
        "machinedeployment/rolling-workers",
        &json!({"template": {"spec": new_version}}),
    )?;
    let machines = cluster.settle(hosts, count, is_new)?;

    assert_eq!(versions()?, vec![version(); count + 1]);
    workload.get("configmap/from-before")?;
    workload.check_service()?;
    Ok(machines)
}
