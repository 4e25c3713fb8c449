//! Upgrades, new settings and resets of running nodes, through the command line.

mod kubeadm;
mod resets;
mod runtimes;

use anyhow::{Result, ensure};
use keyway_lab::Host;

/// When a service last started, in a form that differs after each restart.
fn invocation(host: &Host, unit: &str) -> Result<String> {
    let id = host.sh(&format!("systemctl show -p InvocationID --value {unit}"))?;
    ensure!(!id.is_empty(), "{unit} has never run");
    Ok(id)
}
