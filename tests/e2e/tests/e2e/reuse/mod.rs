//! A reset takes the cluster's network off a host, and nothing of the user's.

use std::slice;

use anyhow::Result;
use keyway_e2e::{Cli, VIRTUAL_ADDRESS};
use keyway_lab::Lab;
use serde_json::json;

use crate::support::{Before, TOUCH};

/// What a snapshot leaves out. Link-local addresses come and go with a bridge's carrier.
const KERNEL_STATE: &str =
    "ip -o address show scope global; ip -4 route; ip -6 route show root fd00::/8
    ip netns list; ipset list -name; iptables --list-rules; ls -d /run/flannel 2>/dev/null || true";
/// What the user adds while the host is a node.
const MEANWHILE: &str = "ip route add 192.168.8.0/24 via 10.77.0.1
    ip route add 10.244.201.0/24 via 10.77.0.1 proto static
    ip address add 10.77.0.103/32 dev eth0; ipset create allowed hash:ip";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_reset_removes_the_clusters_network_and_keeps_the_users_network_and_data() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host_with("a", &["ipset"])?;
    host.sh(include_str!("before.sh"))?;
    let before = Before::take(slice::from_ref(&host))?;
    let mut cli = Cli::new(&lab, slice::from_ref(&host))?;
    let ranges = json!({
        "pods": {"cidrBlocks": ["10.244.0.0/16", "fd44::/56"]},
        "services": {"cidrBlocks": ["10.96.0.0/12"]},
    });
    cli.add_network(&ranges);
    let bootstrap = cli.file("bootstrap", TOUCH)?;

    cli.set(&json!({"controlPlaneLoadBalancer": {"host": VIRTUAL_ADDRESS}}));
    cli.run("apply", &["--bootstrap", &bootstrap])?;
    host.sh(MEANWHILE)?;
    let users = host.sh(KERNEL_STATE)?;
    host.sh(include_str!("cluster.sh"))?;
    cli.run("reset", &[])?;
    assert_eq!(host.sh(KERNEL_STATE)?, users);
    before.assert_restored(&host)?;

    // The next cluster's endpoint is an address that the host has of its own.
    cli.set(&json!({"controlPlaneLoadBalancer": {"host": "10.77.0.102"}}));
    cli.run("apply", &["--bootstrap", &bootstrap])?;
    cli.run("reset", &[])?;
    assert_eq!(host.sh(KERNEL_STATE)?, users);
    before.assert_restored(&host)
}
