//! Our part of k3s's configuration. config.yaml itself belongs to the bootstrap data.

use std::net::IpAddr;

use keyway_sdk::{Changes, Command, Machine, Result, json, node};

use crate::Cx;

pub const ADDRESSES: &str = "ip -o address show";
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
        ("agent", "flannel-iface", device_of(address, machine)?),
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

fn device_of(address: &str, machine: &dyn Machine) -> Result<Option<String>> {
    let Ok(wanted) = address.parse::<IpAddr>() else {
        return Ok(None);
    };
    let [listing] = machine.query([Command::new(ADDRESSES)])?;
    Ok(listing.stdout.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let (device, range) = (words.nth(1)?, words.nth(1)?);
        let own: IpAddr = range.split('/').next()?.parse().ok()?;
        // A routed address may sit on loopback, over which no tunnel can run.
        (own == wanted && device != "lo").then(|| device.to_owned())
    }))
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
