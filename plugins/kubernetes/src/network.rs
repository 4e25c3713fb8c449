//! What the node leaves in the kernel, and the address that its kube-vip may hold.

use keyway_sdk::network::NodeLeftovers;
use keyway_sdk::{Changes, Machine, Result};

use crate::Cx;

const KUBE_VIP: &str = "/etc/kubernetes/manifests/kube-vip.yaml";

pub const LEFTOVERS: NodeLeftovers = NodeLeftovers {
    record: "/var/lib/keyway-kubernetes/network-before",
};

/// Removes kube-vip's address, which the endpoint need not name. Call it in the round that stops
/// the pods, after those changes: by the next, kubeadm has deleted the manifest.
pub fn clear_kube_vip(
    cx: &Cx,
    machine: &dyn Machine,
    before: Option<&str>,
    out: &mut Changes,
) -> Result<()> {
    let [manifest] = machine.read([KUBE_VIP])?;
    match manifest.as_deref().and_then(address_in) {
        Some(address) => LEFTOVERS.clear_address(cx, machine, before, address, out),
        None => Ok(()),
    }
}

/// The value of the pod's variable, in YAML's block or flow style.
fn address_in(manifest: &str) -> Option<&str> {
    let words = manifest.split(|c: char| c.is_whitespace() || "{},\"'".contains(c));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    words.windows(4).find_map(|words| match *words {
        ["name:", "address" | "vip_address", "value:", address] => Some(address),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::address_in;

    #[test]
    fn kube_vips_address_is_read_from_either_style() {
        let block = "env:\n- name: port\n  value: \"6443\"\n- name: address\n  value: 10.0.0.9\n";
        assert_eq!(address_in(block), Some("10.0.0.9"));
        let flow = "env:\n- {name: vip_address, value: \"fd00::9\"}\n";
        assert_eq!(address_in(flow), Some("fd00::9"));
        assert_eq!(address_in("env:\n- name: address\n"), None);
    }
}
