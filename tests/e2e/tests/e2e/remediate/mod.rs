//! The templates' MachineHealthCheck replaces workers, on a pool with no spare host.

use anyhow::{Result, ensure};
use keyway_e2e::{Cluster, Controller, install_api, instance};
use keyway_lab::{Host, Lab, condition};
use serde_json::Value;

use crate::support::alone;
use crate::support::machines::{SHORT_RESET_TIMEOUT, machine_on, make_impatient, wait_for_phase};

/// Only a reset removes it.
const TRACE: &str = "/etc/kubernetes/pki/trace";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_worker_is_replaced_when_its_kubelet_dies_and_when_its_host_is_lost() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b", "c"])?;
    let (ailing, lost) = (&hosts[1], &hosts[2]);
    install_api(&lab)?;
    let _controller = Controller::start(&lab, &SHORT_RESET_TIMEOUT, "info")?;
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let cluster = Cluster::from_template(&lab, "frail", &instances, 2)?;
    cluster.apply()?;
    cluster.settle(&hosts, 3, |_| true)?;
    make_impatient(&cluster, "frail-workers")?;
    let is_reset = |host: &Host| host.sh(&format!("[ ! -e {TRACE} ]"));

    let (old, bystander) = (machine_on(&cluster, ailing)?, machine_on(&cluster, lost)?);
    ailing.write(TRACE, "")?;
    ailing.sh("systemctl stop kubelet")?;
    cluster.settle(&hosts, 3, |machine| machine["metadata"]["name"] != old)?;
    is_reset(ailing)?;
    assert_eq!(machine_on(&cluster, lost)?, bystander);

    lost.write(TRACE, "")?;
    lost.power_off()?;
    wait_for_phase(&cluster, lost, "Dirty")?;
    cluster.wait_for("the new worker to lack a host", || {
        let machines = cluster.list("kkmachines")?;
        let reasons: Vec<_> = machines
            .iter()
            .map(|machine| condition(machine, "Ready"))
            .filter(|ready| ready["status"] != "True")
            .map(|ready| ready["reason"].as_str())
            .collect();
        ensure!(reasons == [Some("WaitingForHost")], "{reasons:?}");
        Ok(())
    })?;

    // The pause lets the old kubelet win its race with the reset, and register its Node again.
    let workload = cluster.workload()?;
    cluster.kubectl(&["annotate", "kkhost/c", "cluster.x-k8s.io/paused="])?;
    lost.power_on()?;
    cluster.wait_for("the old Node to be back", || {
        let node = workload.get("node/c")?;
        ensure!(
            condition(&node, "Ready")["status"] == "True",
            "it is not Ready"
        );
        Ok(())
    })?;
    cluster.kubectl(&["annotate", "kkhost/c", "cluster.x-k8s.io/paused-"])?;
    cluster.settle(&hosts, 3, |machine| {
        machine["metadata"]["name"] != bystander
    })?;
    is_reset(lost)?;
    workload.check_service().map(drop)
}
