//! Cluster API's own rollouts, which its hooks turn into upgrades in place.

use anyhow::{Result, ensure};
use keyway_e2e::{
    Cluster, Controller, Shape, install_api, instance, keepalived_hosts, merge, version,
};
use keyway_lab::{Lab, condition, parts};
use serde_json::{Value, json};

use super::{
    HOOKS, Turns, assert_upgraded, containerd, guard_a_pod, identities, is_cordoned, prepare,
    standings, wait_for_standing, wait_until_discovered,
};
use crate::support::alone;

const CONTROL_PLANE: &str = "kubeadmcontrolplane/ha-control-plane";
const WORKERS: &str = "machinedeployment/ha-workers";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn three_control_planes_and_a_worker_get_kubernetes_and_then_containerd_in_place() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let mut hosts = keepalived_hosts(&lab, &["a", "b", "c"])?;
    hosts.push(lab.host("w")?);
    let mut instances: Vec<Value> = hosts.iter().map(instance).collect();
    instances[3]["roles"] = json!(["worker"]);
    install_api(&lab)?;
    let mut controller = Controller::start(&lab, &HOOKS, "info")?;
    let shape = Shape {
        flavor: "",
        version: parts::KUBERNETES_PREVIOUS,
        control_planes: 3,
        workers: 1,
        ..Shape::default()
    };
    let mut cluster = Cluster::new(&lab, "ha", &instances, &shape)?;
    prepare(&lab, &mut cluster)?;
    cluster.apply()?;
    wait_until_discovered(&lab)?;
    cluster.settle(&hosts, 4, |_| true)?;
    let (workload, worker) = (cluster.workload()?, &hosts[3]);
    let (before, turns) = (identities(&cluster, &hosts)?, Turns::watch(&lab)?);
    guard_a_pod(&lab, &workload, worker)?;
    workload.kubectl(&["cordon", "b"])?;

    eprintln!("upgrading Kubernetes");
    cluster.patch(CONTROL_PLANE, &json!({"version": version()}))?;
    cluster.patch(
        WORKERS,
        &json!({"template": {"spec": {"version": version()}}}),
    )?;
    // One wait for each control plane, so that each has the whole timeout.
    for count in 1..=3 {
        cluster.wait_for(&format!("turn {count} to end"), || {
            ensure!(turns.order()?.len() > count, "{}", standings(&cluster)?);
            Ok(())
        })?;
    }
    wait_for_standing(
        &cluster,
        &["w DrainBlocked", "default/guarded", "budget guard"],
    )?;
    assert_upgraded(&hosts[..3])?;
    cluster.wait_for("the Machine to name the pod", || {
        let machines = cluster.list("machines")?;
        let mut said = machines
            .iter()
            .map(|machine| condition(machine, "Updating").to_string());
        ensure!(
            said.any(|text| text.contains("default/guarded")),
            "none does"
        );
        Ok(())
    })?;
    assert!(is_cordoned(&workload, worker)?);
    assert!(
        worker
            .sh("kubelet --version")?
            .contains(parts::KUBERNETES_PREVIOUS)
    );

    controller.process.kill()?;
    let _controller = Controller::start(&lab, &HOOKS, "info")?;
    workload.kubectl(&["delete", "poddisruptionbudget", "guard"])?;
    wait_for_rollout(&cluster, |machine, _| {
        machine["spec"]["version"] == version()
    })?;
    assert_upgraded(&hosts)?;
    assert_eq!(workload.list("pods")?, [Value::Null; 0]);
    for host in &hosts {
        assert_eq!(
            is_cordoned(&workload, host)?,
            host.name() == "b",
            "{}",
            host.name()
        );
    }
    assert_eq!(identities(&cluster, &hosts)?, before);
    let order = turns.order()?;
    assert_eq!((order.len(), order[3].as_str()), (4, "w"), "{order:?}");

    eprintln!("upgrading containerd");
    name_new_templates(&mut cluster)?;
    let runtime = format!("containerd://{}", parts::CONTAINERD);
    wait_for_rollout(&cluster, |_, node| {
        let reported = node["containerRuntimeVersion"].as_str();
        reported.is_some_and(|reported| reported.starts_with(&runtime))
    })?;
    assert_eq!(identities(&cluster, &hosts)?, before);
    assert_eq!(turns.order()?.len(), 8);
    workload.check_service().map(drop)
}

/// Makes templates that differ in containerd's version alone, and has the owners use them.
fn name_new_templates(cluster: &mut Cluster<'_>) -> Result<()> {
    cluster
        .objects
        .retain(|object| object["kind"] == "KKMachineTemplate");
    for template in &mut cluster.objects {
        let name = format!("{}-2", template["metadata"]["name"].as_str().unwrap());
        let spec = json!({"template": {"spec": containerd(parts::CONTAINERD)}});
        merge(template, &json!({"metadata": {"name": name}, "spec": spec}));
    }
    cluster.apply()?;
    let named = |name| json!({"spec": {"infrastructureRef": {"name": name}}});
    cluster.patch(
        CONTROL_PLANE,
        &json!({"machineTemplate": named("ha-control-plane-2")}),
    )?;
    cluster.patch(WORKERS, &json!({"template": named("ha-workers-2")}))
}

/// Waits until Cluster API has finished with all Machines, and `is_new` holds for each with its Node's info.
fn wait_for_rollout(cluster: &Cluster<'_>, is_new: impl Fn(&Value, &Value) -> bool) -> Result<()> {
    let is_done = |machine: &&Value| {
        is_new(machine, &machine["status"]["nodeInfo"])
            && condition(machine, "UpToDate")["status"] == "True"
            && condition(machine, "Updating")["status"] == "False"
    };
    (1..=4).try_for_each(|count| {
        cluster.wait_for(&format!("{count} Machines to be up to date"), || {
            let done = cluster.list("machines")?.iter().filter(is_done).count();
            ensure!(done >= count, "{}", standings(cluster)?);
            Ok(())
        })
    })
}
