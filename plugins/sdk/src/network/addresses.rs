//! Tells the addresses that a cluster has put on a machine from the machine's own.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Record, ipvs};
use crate::{Changes, Command, Context, Machine, Output, Result};

/// The query that [`device_of`] needs among the capabilities.
pub const LIST: &str = "ip -o address show";
const KEEPALIVED: &str = "systemctl is-active keepalived";
const LOOK_UP: &str = "getent ahosts --";
pub const QUERIES: [&str; 3] = [LIST, KEEPALIVED, LOOK_UP];
/// Unlike `delete`, it does not mind if a program on its way out was quicker.
pub const FLUSH: &str = "ip address flush dev";
/// Calico gives it an address of the pods' range, and the kernel lets nobody delete it.
const TUNNEL: &str = "tunl0";

pub struct Address {
    pub device: String,
    pub address: IpAddr,
    is_global: bool,
    /// DHCP or a router has lent it, and it ends by itself.
    is_leased: bool,
}

impl Address {
    pub fn key(&self) -> String {
        format!("address {}", self.address)
    }

    /// A virtual address joins one that the device has already, unless it is on the loopback.
    fn is_all_that_its_device_has(&self, all: &[Address]) -> bool {
        let is_sibling = |other: &Address| {
            (other.device == self.device && other.is_global && other.address != self.address)
                && other.address.is_ipv4() == self.address.is_ipv4()
        };
        self.device != "lo" && !all.iter().any(is_sibling)
    }
}

pub fn parse(listing: &Output) -> Vec<Address> {
    let address = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        Some(Address {
            device: words.get(1)?.to_string(),
            address: words.get(3)?.split('/').next()?.parse().ok()?,
            is_global: words.contains(&"global"),
            is_leased: words.contains(&"dynamic"),
        })
    };
    listing.stdout.lines().filter_map(address).collect()
}

/// The device by which other machines reach an address. A routed one may sit on the loopback,
/// and then has none.
pub fn device_of(machine: &dyn Machine, address: &str) -> Result<Option<String>> {
    let Ok(wanted) = address.parse::<IpAddr>() else {
        return Ok(None);
    };
    let [listing] = machine.query([Command::new(LIST)])?;
    let mut all = parse(&listing).into_iter();
    let found = all.find(|found| found.address == wanted && found.device != "lo");
    Ok(found.map(|found| found.device))
}

/// Whether a range, such as `10.96.0.0/12`, holds the address.
pub fn is_in_range(address: IpAddr, range: &str) -> bool {
    let Some((start, length)) = range.split_once('/') else {
        return false;
    };
    let common = match (address, start.parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    length.parse().is_ok_and(|length: u32| common >= length)
}

pub fn is_in_any(address: IpAddr, ranges: &[String]) -> bool {
    ranges.iter().any(|range| is_in_range(address, range))
}

/// The addresses that a name stands for. None while keepalived runs, whose they then are.
pub fn shared(machine: &dyn Machine, name: Option<&str>) -> Result<Vec<IpAddr>> {
    let Some(name) = name.filter(|name| !name.is_empty()) else {
        return Ok(Vec::new());
    };
    let look_up = (name.parse::<IpAddr>().is_err()).then(|| Command::new(LOOK_UP).arg(name));
    let [keepalived, found] = machine.query_some([Some(Command::new(KEEPALIVED)), look_up])?;
    if keepalived.is_some_and(|state| state.ok()) {
        return Ok(Vec::new());
    }
    let found = found.unwrap_or_default().stdout;
    let words = found.split_whitespace().chain([name]);
    Ok(words.filter_map(|word| word.parse().ok()).collect())
}

/// Removes the `shared` addresses and the pods' tunnel's, but none that may be the machine's own.
pub(super) fn clear<S>(
    cx: &Context<S>,
    all: &[Address],
    shared: &[IpAddr],
    before: &Record,
    out: &mut Changes,
) {
    let internal = cx.request.host.internal_address.parse().ok();
    let is_of_cluster = |found: &&Address| match found.device.as_str() {
        ipvs::DEVICE => false,
        TUNNEL => is_in_any(found.address, &cx.request.cluster.pod_cidrs),
        _ => shared.contains(&found.address) && !found.is_all_that_its_device_has(all),
    };
    let going: BTreeSet<(&str, IpAddr)> = (all.iter().filter(is_of_cluster))
        .filter(|found| !found.is_leased && !found.address.is_loopback())
        .filter(|found| Some(found.address) != internal && before.lacks(&found.key()))
        .map(|found| (found.device.as_str(), found.address))
        .collect();
    for (device, address) in going {
        let length = if address.is_ipv4() { 32 } else { 128 };
        let flush = Command::new(FLUSH).args([device, "to", &format!("{address}/{length}")]);
        out.run(&format!("address {address} {device}"), flush);
    }
}
