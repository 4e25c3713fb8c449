//! ufw's rules.

use keyway_sdk::{Changes, Command, Machine, Port, Result};

use crate::firewall::{Place, Rules, all_ports};

#[derive(Default)]
pub struct Ufw {
    allowed: Vec<Port>,
    denied: Vec<Port>,
    /// Source ranges from which everything is let in, and from which everything is forwarded.
    trusted: Vec<String>,
    routed: Vec<String>,
}

impl Ufw {
    /// By the answer to `ufw status verbose`.
    pub fn is_on(status: &str) -> bool {
        status.lines().any(|line| line.trim() == "Status: active")
    }

    /// Reads `ufw status verbose`.
    pub fn parse(status: &str, place: &Place) -> Self {
        let mut ufw = Self::default();
        for line in status.lines() {
            ufw.take_rule(line.split('#').next().unwrap_or_default(), place);
        }
        if status.contains("Default: allow (incoming)") {
            ufw.allow(all_ports());
        }
        ufw
    }

    /// Takes a line such as `2379:2380/tcp on eth1   ALLOW IN   10.0.0.0/24`.
    fn take_rule(&mut self, line: &str, place: &Place) {
        let words: Vec<&str> = line
            .split_whitespace()
            .filter(|&word| word != "(v6)")
            .collect();
        let Some(at) = words
            .iter()
            .position(|word| ["ALLOW", "LIMIT", "DENY", "REJECT"].contains(word))
        else {
            return;
        };
        let (to, &[action, direction, from, ..]) = words.split_at(at) else {
            return;
        };
        let allows = matches!(action, "ALLOW" | "LIMIT");
        match (to, direction) {
            (["Anywhere"], "IN") if allows => self.trusted.push(from.into()),
            (["Anywhere"], "FWD") if allows => self.routed.push(from.into()),
            _ => {}
        }
        let to = match to {
            [to @ .., "on", interface] if *interface == place.interface => to,
            [.., "on", _] => return,
            to => to,
        };
        // An allowance for one address is taken to be one of a rule for each peer.
        let from_peers =
            from == "Anywhere" || place.within(from) || (allows && !from.contains('/'));
        if direction != "IN" || !from_peers {
            return;
        }
        let ports = match to {
            ["Anywhere"] if from.contains('/') || from == "Anywhere" => all_ports(),
            to => to.iter().flat_map(|word| ports(word)).collect(),
        };
        if allows {
            self.allow(ports)
        } else {
            self.denied.extend(ports)
        }
    }

    /// The first rule that matches decides, so an earlier denial cuts a hole in a range.
    fn allow(&mut self, mut ranges: Vec<Port>) {
        for denied in &self.denied {
            let around = |range: Port| {
                if range.protocol != denied.protocol {
                    return vec![range];
                }
                let below = denied.first.checked_sub(1).map(|last| Port {
                    last: last.min(range.last),
                    ..range
                });
                let above = denied.last.checked_add(1).map(|first| Port {
                    first: first.max(range.first),
                    ..range
                });
                below
                    .into_iter()
                    .chain(above)
                    .filter(|part| part.first <= part.last)
                    .collect()
            };
            ranges = ranges.into_iter().flat_map(around).collect();
        }
        self.allowed.extend(ranges);
    }
}

/// Reads `80,443/tcp`, or `6443` for both protocols.
fn ports(word: &str) -> Vec<Port> {
    let (ranges, protocols) = word.split_once('/').unwrap_or((word, "tcp,udp"));
    let each = |range| {
        protocols
            .split(',')
            .filter_map(move |protocol| Port::parse(&format!("{range}/{protocol}")))
    };
    ranges.split(',').flat_map(each).collect()
}

impl Rules for Ufw {
    fn name(&self) -> &'static str {
        "ufw"
    }

    fn allowed(&self) -> &[Port] {
        &self.allowed
    }

    fn denied(&self) -> &[Port] {
        &self.denied
    }

    fn open(
        &self,
        ports: &[Port],
        pod_ranges: &[String],
        _: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()> {
        let mut add = |add, delete, rule: &[&str]| {
            let command = |verb| Command::new(verb).args(rule.iter().copied());
            out.run_with_undo(&command(add).to_string(), command(add), command(delete));
        };
        for port in ports {
            add(
                "ufw allow",
                "ufw delete allow",
                &[&port.to_string().replace('-', ":")],
            );
        }
        for range in pod_ranges {
            if !self.trusted.contains(range) {
                add("ufw allow", "ufw delete allow", &["from", range]);
            }
            if !self.routed.contains(range) {
                add(
                    "ufw route allow",
                    "ufw route delete allow",
                    &["from", range],
                );
            }
        }
        Ok(())
    }
}
