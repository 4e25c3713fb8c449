//! Checks or opens the cluster's ports. No firewall is ever switched off.

use std::net::IpAddr;

use keyway_sdk::model::Firewall;
use keyway_sdk::{Changes, Command, Machine, Output, Port, Problem, Result, network};

use crate::Cx;
use crate::firewalld::Firewalld;
use crate::ufw::Ufw;

/// In the order that [`active`] takes their answers.
pub const QUERIES: [&str; 2] = ["firewall-cmd --list-all-zones", "ufw status verbose"];
pub const RUNS: [&str; 6] = [
    "firewall-cmd --zone",
    "firewall-cmd --permanent --zone",
    "ufw allow",
    "ufw delete allow",
    "ufw route allow",
    "ufw route delete allow",
];

type Answers = [Option<Output>; 2];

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
        self.address
            .is_some_and(|own| network::is_in_range(own, range))
    }
}

pub fn queries(wanted: bool) -> [Option<Command>; 2] {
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

pub fn problems(cx: &Cx, answers: &Answers, machine: &dyn Machine) -> Result<Vec<Problem>> {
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
    let active = active(cx, answers, machine)?;
    Ok(active.into_iter().filter_map(problem).collect())
}

/// Reports a chain of hand-written rules, if it blocks any of the cluster's ports.
pub fn blocked_by(cx: &Cx, chain: &str, blocks: impl Fn(&Port) -> bool) -> Option<Problem> {
    let blocked: Vec<Port> = cx.exports.ports.iter().copied().filter(blocks).collect();
    (!blocked.is_empty()).then(|| {
        Problem::new(
            format!("{chain} blocks {}", list(&blocked)),
            "add rules that accept them, or set the cluster's firewall to ignore",
        )
    })
}

pub fn open(cx: &Cx, answers: &Answers, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    for rules in active(cx, answers, machine)? {
        let closed = closed(cx, rules.as_ref());
        if let Some(denial) = denial(rules.as_ref(), &closed) {
            return Err(denial);
        }
        rules.open(&closed, &cx.request.cluster.pod_cidrs, machine, out)?;
    }
    Ok(())
}

/// Most machines have no firewall on, and are asked nothing more.
fn active(cx: &Cx, answers: &Answers, machine: &dyn Machine) -> Result<Vec<Box<dyn Rules>>> {
    let [zones, ufw] = answers
        .each_ref()
        .map(|answer| answer.as_ref().and_then(Output::text));
    let ufw = ufw.filter(|status| Ufw::is_on(status));
    let mut active: Vec<Box<dyn Rules>> = Vec::new();
    if zones.is_none() && ufw.is_none() {
        return Ok(active);
    }
    let address = &cx.request.host.internal_address;
    let place = Place {
        interface: &network::device_of(machine, address)?.unwrap_or_default(),
        address: address.parse().ok(),
    };
    if let Some(zones) = zones
        && let Some(firewalld) = Firewalld::find(zones, &place, machine)?
    {
        active.push(Box::new(firewalld));
    }
    if let Some(status) = ufw {
        active.push(Box::new(Ufw::parse(status, &place)));
    }
    Ok(active)
}

fn closed(cx: &Cx, rules: &dyn Rules) -> Vec<Port> {
    let mut allowed = rules.allowed().to_vec();
    allowed.sort_unstable_by_key(|rule| rule.first);
    // Several rules may share a range between them.
    let is_open = |range: &Port| {
        let mut first_closed = u32::from(range.first);
        for rule in allowed.iter().filter(|rule| rule.overlaps(range)) {
            if u32::from(rule.first) <= first_closed {
                first_closed = first_closed.max(u32::from(rule.last) + 1);
            }
        }
        first_closed > range.last.into()
    };
    cx.exports
        .ports
        .iter()
        .filter(|range| !is_open(range))
        .copied()
        .collect()
}

/// Opening such a port would replace the user's rule, or come after it and do nothing.
fn denial(rules: &dyn Rules, closed: &[Port]) -> Option<Problem> {
    let is_denied = |port: &&Port| rules.denied().iter().any(|denied| denied.overlaps(port));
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
