//! The virtual services of kube-proxy's IPVS mode, and of kube-vip's balancer.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use super::addresses::{Address, is_in_any};
use crate::{Changes, Command, Context, Machine, Output, Result};

/// Asking ipvsadm would load the module on a machine that has no use for it.
pub const LIST: &str = "cat /proc/net/ip_vs";
const PROBE: &str = "ipvsadm --version";
pub const QUERIES: [&str; 2] = [LIST, PROBE];
pub const RESTORE: &str = "ipvsadm --restore";
/// kube-proxy gives it the address of each Service.
pub const DEVICE: &str = "kube-ipvs0";
const NODE_PORTS: RangeInclusive<u16> = 30000..=32767;

pub struct Service {
    /// ipvsadm's option for its protocol.
    option: &'static str,
    socket: SocketAddr,
}

impl Service {
    pub fn key(&self) -> String {
        format!("service {} {}", self.option, self.socket)
    }
}

/// Keeps the services that have an address of the cluster's, or a node port.
pub fn keep_the_clusters<S>(
    services: &mut Vec<Service>,
    cx: &Context<S>,
    addresses: &[Address],
    shared: &[IpAddr],
) {
    let proxied = addresses.iter().filter(|found| found.device == DEVICE);
    let proxied: BTreeSet<IpAddr> = proxied.map(|found| found.address).collect();
    let cluster = &cx.request.cluster;
    services.retain(|Service { socket, .. }| {
        proxied.contains(&socket.ip())
            || is_in_any(socket.ip(), &cluster.service_cidrs)
            || (shared.contains(&socket.ip()) && socket.port() == cluster.endpoint_port)
            || (!proxied.is_empty() && NODE_PORTS.contains(&socket.port()))
    });
}

/// Reads lines such as `TCP  0A600001:01BB rr`.
pub fn parse(listing: &Output) -> Vec<Service> {
    let service = |line: &str| {
        let mut words = line.split_whitespace();
        let option = match words.next()? {
            "TCP" => "--tcp-service",
            "UDP" => "--udp-service",
            "SCTP" => "--sctp-service",
            _ => return None,
        };
        let (address, port) = words.next()?.rsplit_once(':')?;
        let address = match address.strip_prefix('[') {
            Some(address) => IpAddr::V6(address.strip_suffix(']')?.parse().ok()?),
            None => Ipv4Addr::from_bits(u32::from_str_radix(address, 16).ok()?).into(),
        };
        let socket = SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?);
        Some(Service { option, socket })
    };
    listing.stdout.lines().filter_map(service).collect()
}

pub fn clear(services: &[Service], machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if services.is_empty() {
        return Ok(());
    }
    let [program] = machine.query([Command::new(PROBE)])?;
    if program.ok() {
        let line = |Service { option, socket }: &Service| format!("-D {option} {socket}\n");
        let lines: String = services.iter().map(line).collect();
        out.run("ipvs", Command::new(RESTORE).stdin(lines));
    } else {
        machine
            .log("the machine lacks ipvsadm, so the cluster's IPVS services stay until a reboot");
    }
    Ok(())
}
