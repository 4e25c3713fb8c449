//! The Machines of a real cluster, and the hosts that they are on.

use anyhow::{Context, Result, ensure};
use keyway_e2e::Cluster;
use keyway_lab::Host;
use serde_json::{Value, json};

/// The controller's arguments for giving up soon on a host that is off.
pub const SHORT_RESET_TIMEOUT: [&str; 2] = ["--reset-timeout", "20s"];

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
