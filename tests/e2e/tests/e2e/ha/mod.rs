//! Three control planes behind a virtual address, and the templates that ask for them.

mod templates;

use anyhow::{Result, ensure};
use keyway_e2e::{
    Cluster, Controller, Shape, VIRTUAL_ADDRESS, instance, keepalived_hosts, kube_vip_program,
};
use keyway_lab::{Host, Lab, Workload};
use serde_json::Value;

use crate::support::machines::{
    SHORT_RESET_TIMEOUT, is_on, machine_on, make_impatient, wait_for_phase,
};
use crate::support::{Before, alone};

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn the_api_outlives_the_holder_of_its_address_whose_machine_is_replaced() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let names = ["a", "b", "c", "d"];
    let image = kube_vip_program()
        .map(|program| lab.registry()?.add_program("kube-vip", &program))
        .transpose()?;
    let hosts = match image {
        Some(_) => lab.hosts(&names)?,
        None => keepalived_hosts(&lab, &names)?,
    };
    eprintln!(
        "the address is held by {}",
        image.as_deref().unwrap_or("keepalived")
    );
    let before = Before::take(&hosts)?;
    keyway_e2e::install_api(&lab)?;
    let controller = Controller::start(&lab, &SHORT_RESET_TIMEOUT, "info")?;
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let shape = Shape {
        flavor: "",
        control_planes: 3,
        kube_vip: image.is_some(),
        variables: &[("KUBE_VIP_IMAGE", image.as_deref().unwrap_or_default())],
        ..Shape::default()
    };
    let cluster = Cluster::new(&lab, "three", &instances, &shape)?;
    cluster.apply()?;
    cluster.settle(&hosts, 3, |_| true)?;
    let workload = cluster.workload()?;
    if shape.kube_vip {
        cluster.wait_for("kube-vip to run with admin.conf", || {
            check_kube_vip(&workload)
        })?;
    }

    let lost = cluster.wait_for("one holder", || holder(&hosts))?;
    let others: Vec<Host> = hosts
        .iter()
        .filter(|host| host.name() != lost.name())
        .cloned()
        .collect();
    let old = machine_on(&cluster, &lost)?;
    workload.kubectl(&["create", "configmap", "from-before"])?;
    lost.power_off()?;
    eprintln!("{} held the address, and is off", lost.name());
    cluster.wait_for("the API to take a write", || {
        workload.kubectl(&[
            "label",
            "--overwrite",
            "--request-timeout=5s",
            "configmap/from-before",
            "seen=after",
        ])
    })?;
    let heir = cluster.wait_for("one holder", || holder(&others))?;
    eprintln!("the API answers from {}", heir.name());
    assert_eq!(machine_on(&cluster, &lost)?, old, "it needed no repair");

    make_impatient(&cluster, "three-control-plane")?;
    cluster.settle(&others, 3, |machine| !is_on(machine, &lost))?;
    wait_for_phase(&cluster, &lost, "Dirty")?;
    cluster.wait_for("etcd to have just the three members", || {
        let plane = &cluster.list("kubeadmcontrolplanes")?[0];
        let health = keyway_lab::condition(plane, "EtcdClusterHealthy");
        ensure!(health["status"] == "True", "{}", health["message"]);
        Ok(())
    })?;

    // The hosts that are left get all the time that their reset takes.
    drop(controller);
    let _controller = Controller::start(&lab, &[], "info")?;
    lost.power_on()?;
    wait_for_phase(&cluster, &lost, "Available")?;
    before.assert_restored(&lost)?;
    workload.get("configmap/from-before")?;

    cluster.delete()?;
    before.assert_all_restored()?;
    if shape.kube_vip {
        assert!(holders(&hosts)?.is_empty(), "reset leaves the address");
    }
    Ok(())
}

fn holders(hosts: &[Host]) -> Result<Vec<Host>> {
    let mut holders = Vec::new();
    for host in hosts {
        let found = host.sh(&format!("ip -o address show to {VIRTUAL_ADDRESS}"))?;
        holders.extend((!found.is_empty()).then(|| host.clone()));
    }
    Ok(holders)
}

fn holder(hosts: &[Host]) -> Result<Host> {
    let mut holders = holders(hosts)?;
    ensure!(holders.len() == 1, "there are {}", holders.len());
    Ok(holders.remove(0))
}

fn check_kube_vip(workload: &Workload) -> Result<()> {
    let pods = workload.list("pods --namespace=kube-system")?;
    let states: Vec<_> = pods
        .iter()
        .filter(|pod| pod["spec"]["containers"][0]["name"] == "kube-vip")
        .map(|pod| {
            let login = &pod["spec"]["volumes"][0]["hostPath"]["path"];
            (pod["status"]["phase"].as_str(), login.as_str())
        })
        .collect();
    ensure!(
        states == [(Some("Running"), Some("/etc/kubernetes/admin.conf")); 3],
        "{states:?}"
    );
    Ok(())
}
