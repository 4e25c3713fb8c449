//! Hand-written nftables rules. Like those of iptables, they are reported and never changed.

use keyway_sdk::{Port, Problem, Value};

use crate::{Cx, firewall};

pub const QUERY: &str = "nft --json --terse list ruleset";

pub fn problems(cx: &Cx, listing: &str) -> Vec<Problem> {
    let ruleset: Value = listing.parse().unwrap_or_default();
    let family = if cx.request.host.internal_address.contains(':') {
        "ip6"
    } else {
        "ip"
    };
    // firewalld and iptables are asked in their own terms.
    let is_hand_written = |chain: &&Value| {
        chain["table"] != "firewalld" && (chain["family"] == "inet" || chain["name"] != "INPUT")
    };
    let problem = |chain: &Value| {
        let name = format!(
            "the chain {} of the nftables table {}",
            chain["name"], chain["table"]
        );
        firewall::blocked_by(cx, &name, |port| is_blocked(&ruleset, chain, port))
    };
    objects(&ruleset, "chain")
        .filter(|chain| {
            chain["hook"] == "input" && (chain["family"] == "inet" || chain["family"] == family)
        })
        .filter(is_hand_written)
        .filter_map(problem)
        .collect()
}

fn objects<'a>(ruleset: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&ruleset["nftables"])
        .iter()
        .filter_map(move |object| object.get(kind))
}

/// True only where that is certain: a rule that may accept, or that leads to another chain, ends the search.
fn is_blocked(ruleset: &Value, chain: &Value, port: &Port) -> bool {
    let is_in_chain = |rule: &&Value| {
        rule["chain"] == chain["name"]
            && ["family", "table"]
                .iter()
                .all(|key| rule[key] == chain[key])
    };
    let verdict = objects(ruleset, "rule")
        .filter(is_in_chain)
        .find_map(|rule| blocks(items(&rule["expr"]), port));
    verdict.unwrap_or(chain["policy"] == "drop")
}

/// `None` if the next rule decides.
fn blocks(rule: &[Value], port: &Port) -> Option<bool> {
    let mut is_certain = true;
    for statement in rule {
        let (kind, body) = statement.as_object()?.iter().next()?;
        match kind.as_str() {
            "match" => match matches(body, port) {
                Some(false) => return None,
                answer => is_certain &= answer.is_some(),
            },
            "vmap"
                if body["key"]["ct"]["key"] == "state"
                    && !body["data"].to_string().contains("\"new\"") =>
            {
                return None;
            }
            "counter" | "log" => {}
            "drop" | "reject" => return is_certain.then_some(true),
            "accept" | "jump" | "goto" | "vmap" | "queue" | "xt" => return Some(false),
            _ => is_certain = false,
        }
    }
    None
}

/// Whether a condition holds for a new connection from another node, if that can be told.
fn matches(condition: &Value, port: &Port) -> Option<bool> {
    let (left, wanted) = (&condition["left"], items(&condition["right"]));
    let is_named_set = wanted
        .iter()
        .any(|value| value.as_str().is_some_and(|name| name.starts_with('@')));
    if is_named_set || !matches!(condition["op"].as_str()?, "==" | "in") {
        return None;
    }
    let has = |name: &str| wanted.iter().any(|value| value == name);
    let protocol = port.protocol.as_str();
    let overlaps = |range: &Value| {
        let ends = range
            .get("range")
            .map_or(std::slice::from_ref(range), items);
        let (first, last) = (ends.first()?.as_u64()?, ends.last()?.as_u64()?);
        Some(first <= port.last.into() && u64::from(port.first) <= last)
    };
    let key = [
        &left["meta"]["key"],
        &left["ct"]["key"],
        &left["payload"]["field"],
    ]
    .into_iter()
    .find_map(Value::as_str)?;
    match (left["payload"]["protocol"].as_str(), key) {
        (None, "iif" | "iifname") if matches!(wanted, [only] if only == "lo") => Some(false),
        (None, "state") => Some(has("new")),
        (None, "l4proto") | (Some("ip"), "protocol") | (Some("ip6"), "nexthdr") => {
            Some(has(protocol))
        }
        (Some(other @ ("tcp" | "udp" | "icmp" | "icmpv6")), _) if other != protocol => Some(false),
        (Some(_), "dport") => wanted
            .iter()
            .try_fold(false, |any, range| Some(any | overlaps(range)?)),
        _ => None,
    }
}

/// A list, the members of a set, or one value.
fn items(value: &Value) -> &[Value] {
    let value = value.get("set").unwrap_or(value);
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}
