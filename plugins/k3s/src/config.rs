//! Our part of k3s's configuration. config.yaml itself belongs to the bootstrap data.

use keyway_sdk::{Changes, Machine, Result, json, network, node};

use crate::Cx;

/// Drop-ins are read by name, and the last provider ID counts.
const PROVIDER_ID: &str = "/etc/rancher/k3s/config.yaml.d/zz-keyway.yaml";
/// The install script makes a drop-in of each file whose key the bootstrap data leaves unset.
const DEFAULTS: &str = "/etc/rancher/k3s/defaults";

pub fn write_provider_id(cx: &Cx, out: &mut Changes) {
    let id = &cx.request.host.provider_id;
    if !id.is_empty() {
        let arguments = json!({"kubelet-arg+": [format!("provider-id={id}")]});
        out.write(PROVIDER_ID, format!("{arguments}\n"));
    }
}

/// A server takes the agent's too.
pub fn write_defaults(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if cx.progress.bootstrapped {
        return Ok(());
    }
    let address = &cx.request.host.internal_address;
    let defaults = [
        ("agent", "node-ip", Some(address.clone())),
        // Flannel would take the default route's device, whatever the node's address.
        (
            "agent",
            "flannel-iface",
            network::device_of(machine, address)?,
        ),
        (
            "server",
            "system-default-registry",
            node::private_repository(cx)?,
        ),
    ];
    for (role, key, value) in defaults {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            let path = format!("{DEFAULTS}/{role}/{key}.yaml");
            out.write(&path, format!("{}\n", json!({ key: value })));
        }
    }
    Ok(())
}

/// The folder that one of k3s's configuration files names as `data-dir`.
pub fn data_dir(text: &str) -> Option<&str> {
    let is_quote = |c| c == '"' || c == '\'';
    text.lines().rev().find_map(|line| {
        let (key, value) = line.split_once(':')?;
        let value = value.split(" #").next()?.trim().trim_end_matches(',');
        let value = value.trim_matches(is_quote).trim_end_matches('/');
        (key.trim().trim_matches(is_quote) == "data-dir" && value.starts_with('/')).then_some(value)
    })
}
