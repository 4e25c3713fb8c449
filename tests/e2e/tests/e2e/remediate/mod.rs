//! The templates' MachineHealthCheck replaces workers, on a pool with no spare host.

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cluster, Controller, install_api, instance};
use keyway_lab::{Host, Lab, condition};
use serde_json::{Value, json};

use crate::support::alone;

/// The controller's arguments for giving up soon on a host that is off.
pub const SHORT_RESET_TIMEOUT: [&str; 2] = ["--reset-timeout", "20s"];
/// Only a reset removes it.
const TRACE: &str = "/etc/kubernetes/pki/trace";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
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

/// Makes a health check wait half a minute, not ten, for a silent Node.
pub fn make_impatient(cluster: &Cluster, check: &str) -> Result<()> {
    let silent = json!({"type": "Ready", "status": "Unknown", "timeoutSeconds": 30});
    cluster.patch(
        &format!("machinehealthcheck/{check}"),
        &json!({"checks": {"unhealthyNodeConditions": [silent]}}),
    )
}

pub fn is_on(machine: &Value, host: &Host) -> bool {
    machine["status"]["nodeRef"]["name"] == host.name()
}

/// The name of the Machine whose Node this host is.
pub fn machine_on(cluster: &Cluster, host: &Host) -> Result<Value> {
    let machines = cluster.list("machines")?;
    let machine = machines.iter().find(|machine| is_on(machine, host));
    Ok(machine.context("the host has no Machine")?["metadata"]["name"].clone())
}

pub fn wait_for_phase(cluster: &Cluster, host: &Host, wanted: &str) -> Result<()> {
    let name = host.name();
    cluster.wait_for(&format!("{name} to be {wanted}"), || {
        let phase =
            cluster.kubectl(&["get", "kkhost", name, "--output=jsonpath={.status.phase}"])?;
        ensure!(phase == wanted, "it is {phase}");
        Ok(())
    })
}
