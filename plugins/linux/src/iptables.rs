//! Hand-written iptables rules, as some cloud images have. They are reported and never changed.

use keyway_sdk::{Command, Port, Problem};

use crate::{Cx, firewall};

pub const QUERIES: [&str; 2] = ["iptables -S INPUT", "ip6tables -S INPUT"];

pub fn query(cx: &Cx) -> Command {
    let [four, six] = QUERIES;
    let listing = if cx.request.host.internal_address.contains(':') {
        six
    } else {
        four
    };
    Command::new(listing)
}

pub fn problem(cx: &Cx, listing: &str) -> Option<Problem> {
    firewall::blocked_by(cx, "the INPUT chain of iptables", |port| {
        is_blocked(listing, port)
    })
}

/// True only where that is certain: a rule that may accept, or that leads to another chain, ends the search.
fn is_blocked(listing: &str, port: &Port) -> bool {
    let mut rules = listing
        .lines()
        .filter_map(|line| line.strip_prefix("-A INPUT "));
    let verdict = rules.find_map(|rule| blocks(&rule.split_whitespace().collect::<Vec<_>>(), port));
    verdict.unwrap_or_else(|| listing.lines().any(|line| line == "-P INPUT DROP"))
}

/// `None` if the next rule decides.
fn blocks(rule: &[&str], port: &Port) -> Option<bool> {
    let value = |names: &[&str]| {
        rule.iter()
            .skip_while(|word| !names.contains(word))
            .nth(1)
            .copied()
    };
    let protocol = port.protocol.as_str();
    let overlaps = |range| {
        Port::parse(&format!("{range}/{protocol}")).is_none_or(|range| range.overlaps(port))
    };
    let is_for_others = value(&["-i"]) == Some("lo")
        || value(&["-p"]).is_some_and(|other| other != protocol)
        || value(&["--state", "--ctstate"]).is_some_and(|states| !states.contains("NEW"))
        || value(&["--dport", "--dports"]).is_some_and(|ranges| !ranges.split(',').any(overlaps));
    if is_for_others && !rule.contains(&"!") {
        return None;
    }
    let understood = [
        "-p",
        "-m",
        "--dport",
        "--dports",
        "--state",
        "--ctstate",
        "-j",
        "--reject-with",
    ];
    let is_plain = rule
        .iter()
        .step_by(2)
        .all(|option| understood.contains(option));
    match value(&["-j", "-g"])? {
        "DROP" | "REJECT" => is_plain.then_some(true),
        "LOG" => None,
        _ => Some(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_blocked_only_if_no_rule_may_let_it_in() {
        let usual = "-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT\n-A INPUT -p icmp -j ACCEPT\n\
                     -A INPUT -i lo -j ACCEPT\n-A INPUT -p tcp -m state --state NEW -m tcp --dport 22 -j ACCEPT\n";
        for (policy, rule, blocked) in [
            ("ACCEPT", "-j LOG", false),
            ("DROP", "-j LOG", true),
            (
                "ACCEPT",
                "-j REJECT --reject-with icmp-host-prohibited",
                true,
            ),
            ("ACCEPT", "-p tcp -m tcp --dport 6443 -j DROP", true),
            ("ACCEPT", "! -s 10.0.0.0/8 -j DROP", false),
            ("ACCEPT", "-i eth1 -j DROP", false),
            (
                "DROP",
                "-p tcp -m multiport --dports 80,6000:7000 -j ACCEPT",
                false,
            ),
            ("DROP", "-p udp -m udp --dport 6443 -j ACCEPT", true),
            ("DROP", "-s 10.0.0.0/8 -j ACCEPT", false),
            ("DROP", "-j ufw-before-input", false),
        ] {
            let listing = format!("-P INPUT {policy}\n{usual}-A INPUT {rule}\n");
            assert_eq!(
                is_blocked(&listing, &Port::tcp(6443)),
                blocked,
                "{policy}, {rule}"
            );
        }
    }
}
