//! A real cluster's life under Cluster API, from the shipped template.

use anyhow::{Result, ensure};
use keyway_e2e::{Cluster, Controller, instance};
use keyway_lab::{Host, Lab, Workload, wait_for};
use serde_json::Value;

use crate::support::{Before, TIMEOUT, alone};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_cluster_comes_up_scales_and_leaves_hosts_that_serve_another() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b", "c", "d"])?;
    let before = Before::take(&hosts)?;
    let mut controller = Controller::install(&lab)?;
    let instances: Vec<Value> = hosts.iter().map(instance).collect();

    let first = Cluster::from_template(&lab, "first", &instances, 2)?;
    first.apply()?;
    first.wait_until_running(3, |_, _| {})?;
    let workload = lab.management()?.workload("first")?;
    let nodes = node_hosts(&workload, "first", &hosts)?;
    first.make_ready(&nodes)?.check_service()?;
    let downloads = lab
        .mirror()?
        .requests()
        .into_iter()
        .filter(|request| request.path.ends_with("/kubelet"));
    assert_eq!(downloads.count(), 1, "a file is fetched once for all hosts");

    // A new controller finds the settled machines without logging in to them.
    controller.process.kill()?;
    let _controller = Controller::start(&lab, &[], "info")?;
    first.scale_workers(3)?;
    first.wait_until_running(4, |_, _| {})?;
    first.make_ready(&hosts)?;
    for host in &hosts {
        assert_eq!(host.logins()?, 1, "logins to {}", host.name());
    }

    hosts[3].reboot()?;
    let boot_id = hosts[3].sh("cat /proc/sys/kernel/random/boot_id")?;
    workload.wait_for("node/d", TIMEOUT, |node| {
        node["status"]["nodeInfo"]["bootID"] == boot_id
    })?;
    first.make_ready(&hosts)?;

    first.scale_workers(1)?;
    wait_for("two workers to go", TIMEOUT, || {
        let machines = lab.management()?.list("machines")?.len();
        ensure!(machines == 2, "there are {machines} Machines");
        Ok(())
    })?;
    let nodes = node_hosts(&workload, "first", &hosts)?;
    assert_eq!(nodes.len(), 2);
    for host in hosts
        .iter()
        .filter(|host| nodes.iter().all(|node| node.name() != host.name()))
    {
        before.assert_restored(host)?;
    }

    first.delete()?;
    before.assert_all_restored()?;
    for host in &hosts {
        assert_eq!(
            host.sh("iptables-save | grep -c KUBE || true")?,
            "0",
            "Kubernetes' rules on {}",
            host.name()
        );
    }
    workload.remove_network(&hosts)?;

    // The hosts swap roles, so the new control plane has been a worker.
    let reversed: Vec<Value> = instances.into_iter().rev().collect();
    let second = Cluster::from_template(&lab, "second", &reversed, 3)?;
    second.apply()?;
    second.wait_until_running(4, |_, _| {})?;
    second.make_ready(&hosts)?.check_service().map(drop)
}

/// The hosts that are Nodes, each of which must have its host's provider ID.
fn node_hosts(workload: &Workload, cluster: &str, hosts: &[Host]) -> Result<Vec<Host>> {
    let host_of = |node: Value| {
        let host = hosts
            .iter()
            .find(|host| node["metadata"]["name"] == host.name())
            .unwrap();
        assert_eq!(
            node["spec"]["providerID"],
            format!("kk:///{cluster}/{}", host.name())
        );
        host.clone()
    };
    Ok(workload.list("nodes")?.into_iter().map(host_of).collect())
}
