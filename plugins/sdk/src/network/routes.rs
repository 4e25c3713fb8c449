//! The routes that a network plugin has added towards a cluster's ranges.

use super::Thing;
use crate::{Command, Output};

const LIST_V4: &str = "ip -o -4 route show root";
const LIST_V6: &str = "ip -o -6 route show root";
pub const QUERIES: [&str; 2] = [LIST_V4, LIST_V6];
pub const DELETE: &str = "ip route delete";
const TYPES: [&str; 4] = ["blackhole", "prohibit", "throw", "unreachable"];

/// Lists the main table's routes to places inside a range.
pub fn within(range: &str) -> Command {
    Command::new(if range.contains(':') {
        LIST_V6
    } else {
        LIST_V4
    })
    .arg(range)
}

/// Leaves out the routes that the machine's own network configuration makes.
pub(super) fn parse(listing: &Output) -> Vec<Thing> {
    listing.stdout.lines().filter_map(route).collect()
}

fn route(line: &str) -> Option<Thing> {
    // Further next hops follow a backslash.
    let words: Vec<&str> = line.split('\\').next()?.split_whitespace().collect();
    let pair = |name: &str| words.windows(2).find(|pair| pair.first() == Some(&name));
    match pair("proto") {
        Some([_, "dhcp" | "ra" | "static"]) => return None,
        Some([_, "kernel"]) if pair("via").is_none() => return None,
        _ => {}
    }
    let has_type = TYPES.contains(words.first()?);
    let mut name = words.get(..=usize::from(has_type))?.to_vec();
    // A hop of the other family is two words, and the device tells such routes apart as well.
    let via = pair("via").filter(|via| !via.contains(&"inet6"));
    for pair in [via, pair("dev"), pair("metric")].into_iter().flatten() {
        name.extend(pair);
    }
    Some(Thing {
        key: format!("route {}", name.join(" ")),
        remove: Command::new(DELETE).args(name),
    })
}
