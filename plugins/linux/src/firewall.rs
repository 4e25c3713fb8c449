//! Checks or opens the cluster's ports. No firewall is ever switched off.

use std::net::IpAddr;

use keyway_sdk::model::Firewall;
use keyway_sdk::{Changes, Command, Machine, Output, Port, Problem, Result};

use crate::Cx;
use crate::firewalld::Firewalld;
use crate::ufw::Ufw;

/// In the order that [`active`] takes their answers.
pub const QUERIES: [&str; 4] = [
    "ip -o address show",
    "firewall-cmd --list-all-zones",
    "firewall-cmd --get-default-zone",
    "ufw status verbose",
];
pub const RUNS: [&str; 6] = [
    "firewall-cmd --zone",
    "firewall-cmd --permanent --zone",
    "ufw allow",
    "ufw delete allow",
    "ufw route allow",
    "ufw route delete allow",
];

type Answers = [Option<Output>; 4];

/// A firewall that is on.
pub trait Rules {
    fn name(&self) -> &'static str;
    /// The ranges that other nodes may reach.
    fn allowed(&self) -> &[Port];
    /// The ranges that a rule of the user's shuts by name.
    fn denied(&self) -> &[Port] {
        &[]
    }
    /// Lets in the ports, and all traffic from the pods.
    fn open(
        &self,
        ports: &[Port],
        pod_ranges: &[String],
        machine: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()>;
}

/// Where the node is on the cluster's network.
pub struct Place<'a> {
    pub interface: &'a str,
    address: Option<IpAddr>,
}

impl Place<'_> {
    /// Whether the node, and so presumably its peers, is within a range such as 10.0.0.0/24.
    pub fn within(&self, range: &str) -> bool {
        let Some((network, length)) = range.split_once('/') else {
            return false;
        };
        let differing = match (self.address, network.parse()) {
            (Some(IpAddr::V4(own)), Ok(IpAddr::V4(other))) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros()
            }
            (Some(IpAddr::V6(own)), Ok(IpAddr::V6(other))) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros()
            }
            _ => return false,
        };
        length.parse().is_ok_and(|length: u32| differing >= length)
    }
}

pub fn queries(wanted: bool) -> [Option<Command>; 4] {
    QUERIES.map(|query| wanted.then(|| Command::new(query).env("LC_ALL", "C")))
}

/// Every port of both protocols.
pub fn all_ports() -> Vec<Port> {
    ["1-65535/tcp", "1-65535/udp"]
        .into_iter()
        .filter_map(Port::parse)
        .collect()
}

pub fn extra_ports(listed: &[String]) -> Result<Vec<Port>> {
    let parse = |text: &String| {
        Port::parse(text).ok_or_else(|| {
            Problem::new(
                format!("\"{text}\" is not a port"),
                "write it as 8472/udp or 30000-32767/tcp",
            )
        })
    };
    listed.iter().map(parse).collect()
}

pub fn problems(cx: &Cx, answers: &Answers) -> Vec<Problem> {
    let problem = |rules: Box<dyn Rules>| {
        let closed = closed(cx, rules.as_ref());
        if let Some(denial) = denial(rules.as_ref(), &closed) {
            return Some(denial);
        }
        (cx.request.firewall == Firewall::Check && !closed.is_empty()).then(|| {
            Problem::new(
                format!("{} blocks {}", rules.name(), list(&closed)),
                "open them, or set the cluster's firewall to open or to ignore",
            )
        })
    };
    active(cx, answers)
        .into_iter()
        .filter_map(problem)
        .collect()
}

pub fn open(cx: &Cx, answers: &Answers, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    for rules in active(cx, answers) {
        let closed = closed(cx, rules.as_ref());
        if let Some(denial) = denial(rules.as_ref(), &closed) {
            return Err(denial);
        }
        rules.open(&closed, &cx.request.cluster.pod_cidrs, machine, out)?;
    }
    Ok(())
}

fn active(cx: &Cx, answers: &Answers) -> Vec<Box<dyn Rules>> {
    let [addresses, zones, default_zone, ufw] = answers
        .each_ref()
        .map(|answer| answer.as_ref().and_then(Output::text));
    let address = cx.request.host.internal_address.parse().ok();
    let interface = addresses.unwrap_or_default().lines().find_map(|line| {
        let mut columns = line.split_whitespace();
        let (interface, own) = (columns.nth(1)?, columns.nth(1)?.split('/').next()?);
        (own.parse().ok() == address).then_some(interface)
    });
    let place = Place {
        interface: interface.unwrap_or_default(),
        address,
    };

    let mut active: Vec<Box<dyn Rules>> = Vec::new();
    if let (Some(zones), Some(default_zone)) = (zones, default_zone) {
        active.push(Box::new(Firewalld::parse(zones, default_zone, &place)));
    }
    if let Some(ufw) = ufw.and_then(|status| Ufw::parse(status, &place)) {
        active.push(Box::new(ufw));
    }
    active
}

fn closed(cx: &Cx, rules: &dyn Rules) -> Vec<Port> {
    let is_open = |range: &Port| {
        (range.first..=range.last).all(|number| {
            let port = Port {
                first: number,
                last: number,
                ..*range
            };
            rules.allowed().iter().any(|allowed| allowed.covers(&port))
        })
    };
    cx.exports
        .ports
        .iter()
        .filter(|range| !is_open(range))
        .copied()
        .collect()
}

/// Opening such a port would replace the user's rule.
fn denial(rules: &dyn Rules, closed: &[Port]) -> Option<Problem> {
    let is_denied = |port: &&Port| {
        rules
            .denied()
            .iter()
            .any(|denied| denied.covers(port) || port.covers(denied))
    };
    let denied: Vec<Port> = closed.iter().filter(is_denied).copied().collect();
    (!denied.is_empty()).then(|| {
        Problem::new(
            format!("{} has a rule that denies {}", rules.name(), list(&denied)),
            "remove that rule, or set the cluster's firewall to ignore",
        )
    })
}

fn list(ports: &[Port]) -> String {
    ports
        .iter()
        .map(Port::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}
