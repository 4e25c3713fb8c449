//! A control plane's next step, as a pure function of the facts.

use std::cmp::Reverse;

use super::facts::{Facts, Member, Server, Stage};
use crate::api::Datastore;

/// With fewer servers than this, a replacement comes before the one that it replaces goes.
const FEWEST_TO_SHRINK: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    RecordInitialised,
    Create {
        failure_domain: Option<String>,
    },
    Delete {
        machine: String,
        cause: Cause,
    },
    RemoveMember {
        node: String,
    },
    /// Let Cluster API switch a deleted Machine off.
    Release {
        machine: String,
    },
    Wait(Wait),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    Unhealthy,
    Outdated,
    Surplus,
}

/// Why there is nothing to do. The names are Machines' or Nodes'.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Settled,
    FirstServer,
    Unreachable,
    /// All servers are gone, and the data with them.
    Lost,
    CannotAdd,
    Health(String),
    Deletion(String),
    MemberRemoval(String),
    /// Its Node must appear before its member can be removed.
    Joining(String),
    Quorum(String),
}

pub(super) fn decide(facts: &Facts) -> Step {
    if !facts.initialised {
        return found(facts);
    }
    let departures = facts
        .machines
        .iter()
        .filter_map(|server| depart(facts, server));
    let mut steps: Vec<Step> = departures
        .chain(remove_stray(facts))
        .chain(remove_broken(facts))
        .collect();
    if facts.nodes.is_none() {
        // Only an external datastore is safe whatever becomes of the servers.
        if facts.datastore != Datastore::External {
            return Step::Wait(if facts.machines.is_empty() {
                Wait::Lost
            } else {
                Wait::Unreachable
            });
        }
        steps.push(if facts.machines.is_empty() {
            create(facts)
        } else {
            Step::Wait(Wait::Unreachable)
        });
    }
    match facts.machines.as_slice() {
        // The last server cannot go before there is another.
        [last] if last.stage == Stage::Held && facts.is_healthy(last) => steps.push(create(facts)),
        _ if steps.is_empty() => return resize(facts),
        _ => {}
    }
    let acts = steps.iter().find(|step| !matches!(step, Step::Wait(_)));
    acts.or(steps.first())
        .cloned()
        .unwrap_or(Step::Wait(Wait::Settled))
}

/// Until the cluster has answered it holds nothing, so its one Machine may simply be replaced.
fn found(facts: &Facts) -> Step {
    let at = |stage| facts.machines.iter().find(|server| server.stage == stage);
    let has_run = facts.nodes.is_some() || facts.machines.iter().any(|server| server.registered);
    let is_unwanted = |server: &&Server| {
        server.stage == Stage::Running && (server.condemned || (server.outdated && facts.can_add))
    };
    if facts.machines.is_empty() {
        create(facts)
    } else if let Some(server) = at(Stage::Released) {
        // If the cluster answers, it may be from this machine, which is past saving.
        Step::Wait(Wait::Deletion(server.name.clone()))
    } else if has_run {
        Step::RecordInitialised
    } else if let Some(server) = at(Stage::Held) {
        Step::Release {
            machine: server.name.clone(),
        }
    } else if let Some(server) = facts.machines.iter().find(is_unwanted) {
        delete(server)
    } else {
        Step::Wait(Wait::FirstServer)
    }
}

/// The next step for a Machine that is being deleted, by us or by anybody else.
fn depart(facts: &Facts, server: &Server) -> Option<Step> {
    let name = server.name.clone();
    let node = facts.node_of(server);
    let is_spare = node.is_none_or(|node| facts.can_spare(node));
    let wait = match (
        server.stage,
        node.map(|node| (node.member, node.name.clone())),
    ) {
        (Stage::Running, _) => return None,
        (Stage::Draining, _) => Wait::Deletion(name),
        (_, Some((Member::In, node))) if is_spare => return Some(Step::RemoveMember { node }),
        (Stage::Released, _) => Wait::Deletion(name),
        (_, Some((Member::Leaving, node))) => Wait::MemberRemoval(node),
        _ if !is_spare => Wait::Quorum(name),
        (_, None | Some((Member::Unnamed, _)))
            if server.may_be_joining && facts.datastore == Datastore::Etcd =>
        {
            Wait::Joining(name)
        }
        _ => return Some(Step::Release { machine: name }),
    };
    Some(Step::Wait(wait))
}

/// A dead member whose Machine went without us still counts against the quorum.
fn remove_stray(facts: &Facts) -> Option<Step> {
    // It could be the Node of such a Machine, and not yet matched with it.
    let is_unmatched = |server: &Server| server.may_be_joining && facts.node_of(server).is_none();
    if facts.machines.iter().any(is_unmatched) {
        return None;
    }
    let stray = facts.nodes().find(|node| {
        node.machine.is_none() && !node.alive && node.member == Member::In && facts.can_spare(node)
    })?;
    Some(Step::RemoveMember {
        node: stray.name.clone(),
    })
}

/// Servers that give no service go before all else, even while others are leaving: etcd takes no
/// new member while one is down.
fn remove_broken(facts: &Facts) -> Vec<Step> {
    let broken = || {
        facts
            .machines
            .iter()
            .filter(|server| !facts.is_healthy(server))
    };
    if broken().any(|server| matches!(server.stage, Stage::Draining | Stage::Released)) {
        return Vec::new();
    }
    let is_false_start = |server: &Server| {
        server.outdated
            && !server.registered
            && facts.can_add
            && facts.nodes.is_some()
            && facts.node_of(server).is_none()
    };
    broken()
        .filter(|server| {
            server.stage == Stage::Running && (server.condemned || is_false_start(server))
        })
        .map(|server| delete_if_spare(facts, server))
        .collect()
}

/// Scales and rolls out, once no Machine is on its way out.
fn resize(facts: &Facts) -> Step {
    let count = facts.machines.len();
    let next = next_to_go(facts);
    let is_ready = |server: &Server| server.registered && facts.is_healthy(server);
    let unready = facts
        .machines
        .iter()
        .filter(|server| !is_ready(server))
        .map(|server| &server.name);
    let down = facts
        .members()
        .filter(|node| !node.healthy || node.member != Member::In);
    let obstacle = unready.chain(down.map(|node| &node.name)).next();
    match (next, obstacle) {
        (Some(next), _) if count > facts.replicas && !is_ready(next) => {
            delete_if_spare(facts, next)
        }
        (_, Some(name)) => Step::Wait(Wait::Health(name.clone())),
        (Some(next), _) if count > facts.replicas => delete_if_spare(facts, next),
        _ if count < facts.replicas => create(facts),
        (Some(next), _)
            if facts
                .machines
                .iter()
                .any(|server| server.outdated || server.condemned) =>
        {
            // A remediation must not wait for a spare machine that may not exist.
            let surges = facts.surges && !next.condemned;
            if surges || count < FEWEST_TO_SHRINK || !facts.can_add {
                create(facts)
            } else {
                delete_if_spare(facts, next)
            }
        }
        _ => Step::Wait(Wait::Settled),
    }
}

fn next_to_go(facts: &Facts) -> Option<&Server> {
    // Of equals this gives the first, which is the oldest.
    facts.machines.iter().min_by_key(|server| {
        let neighbours = facts
            .machines
            .iter()
            .filter(|other| other.failure_domain == server.failure_domain);
        Reverse((
            server.marked,
            server.condemned,
            server.outdated,
            !facts.is_healthy(server),
            !facts.failure_domains.contains(&server.failure_domain),
            neighbours.count(),
        ))
    })
}

fn create(facts: &Facts) -> Step {
    if !facts.can_add {
        return Step::Wait(Wait::CannotAdd);
    }
    // Counting those that stay first makes a rollout end evenly spread.
    let emptiest = facts.failure_domains.iter().min_by_key(|domain| {
        let there = || {
            facts
                .machines
                .iter()
                .filter(|server| server.failure_domain == **domain)
        };
        let staying = there().filter(|server| {
            !server.outdated && !server.condemned && server.stage == Stage::Running
        });
        (staying.count(), there().count(), *domain)
    });
    Step::Create {
        failure_domain: emptiest.cloned(),
    }
}

fn delete_if_spare(facts: &Facts, server: &Server) -> Step {
    if facts
        .node_of(server)
        .is_none_or(|node| facts.can_spare(node))
    {
        delete(server)
    } else {
        Step::Wait(Wait::Quorum(server.name.clone()))
    }
}

fn delete(server: &Server) -> Step {
    let cause = match server {
        Server {
            condemned: true, ..
        } => Cause::Unhealthy,
        Server { outdated: true, .. } => Cause::Outdated,
        _ => Cause::Surplus,
    };
    Step::Delete {
        machine: server.name.clone(),
        cause,
    }
}
