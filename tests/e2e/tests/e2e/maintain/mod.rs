//! Upgrades, new settings and resets of running nodes, through the command line.

mod kubeadm;
mod resets;
mod runtimes;

use anyhow::{Result, ensure};
use keyway_e2e::Cli;
use keyway_lab::Host;
use serde_json::json;

fn name_containerd(cli: &mut Cli, version: &str) {
    cli.cluster["spec"]["component"]["overrides"][0]["version"] = json!(version);
}

/// When a service last started, in a form that differs after each restart.
fn invocation(host: &Host, unit: &str) -> Result<String> {
    let id = host.sh(&format!("systemctl show -p InvocationID --value {unit}"))?;
    ensure!(!id.is_empty(), "{unit} has never run");
    Ok(id)
}
