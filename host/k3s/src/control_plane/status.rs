//! What a control plane reports, on itself and on its Machines.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use keyway_api::conditions;

use super::decide::Wait;
use super::facts::{Facts, Member, Server, Stage};
use super::machines::{MEMBER_HEALTHY, REMEDIATED};
use crate::api::{Datastore, K3sControlPlaneStatus, VersionCount, parse_version};
use crate::capi::Machine;
use crate::condition::{Conditions, Why};

/// True when nothing is left to do. Else it tells what is being done, or waited for.
pub(super) const SETTLED: &str = "Settled";
pub(super) const AVAILABLE: &str = "Available";
pub(super) const DELETING: &str = "Deleting";
const UP_TO_DATE: &str = "UpToDate";

/// `unreachable` and `obstacle` say why the cluster does not answer, and why no server can be added.
pub(super) fn explain(wait: &Wait, unreachable: Option<&Why>, obstacle: Option<&Why>) -> Why {
    let (reason, message) = match wait {
        Wait::Settled => return SETTLED.into(),
        Wait::CannotAdd => return obstacle.cloned().unwrap_or("CannotAdd".into()),
        Wait::Unreachable => return unreachable.cloned().unwrap_or("Unreachable".into()),
        Wait::FirstServer => (
            "WaitingForFirstServer",
            match unreachable {
                Some(why) => format!("the first server is starting; so far {why}"),
                None => "the first server is starting".into(),
            },
        ),
        Wait::Lost => (
            "ClusterLost",
            "all servers are gone, and a new one would start an empty cluster: delete the Cluster and create it again".into(),
        ),
        Wait::Health(name) => (
            "WaitingForServer",
            format!("{name} is not a healthy server yet. If it stays so, delete its Machine, or let a MachineHealthCheck do that"),
        ),
        Wait::Deletion(name) => ("WaitingForDeletion", format!("the Machine {name} is being deleted")),
        Wait::MemberRemoval(name) => ("WaitingForMemberRemoval", format!("k3s has been asked to remove the Node {name} from etcd")),
        Wait::Joining(name) => (
            "WaitingForNode",
            format!("the Machine {name} may be joining etcd, so it is kept until its Node appears or it is 10 minutes old"),
        ),
        Wait::Quorum(name) => (
            "QuorumAtRisk",
            format!("without {name} the datastore would have no quorum: bring the other servers back first"),
        ),
    };
    Why::new(reason, message)
}

/// The conditions that a Machine should have. `differences` are what makes it outdated.
pub(super) fn of_machine(
    machine: &Machine,
    server: &Server,
    differences: &[&str],
    facts: &Facts,
) -> Vec<Condition> {
    let mut all = machine.status.conditions.clone();
    if server.stage == Stage::Running && conditions::is(&all, "HealthCheckSucceeded", true) {
        all.retain(|condition| condition.type_ != REMEDIATED);
    }
    let mut conditions = Conditions(&mut all, machine.metadata.generation);
    let why = match differences {
        [] => UP_TO_DATE.into(),
        _ => Why::new(
            "NotUpToDate",
            format!("* The control plane has changed {}", differences.join(", ")),
        ),
    };
    conditions.set(UP_TO_DATE, differences.is_empty(), why);
    if server.condemned && server.stage != Stage::Running {
        conditions.set(
            REMEDIATED,
            false,
            Why::new("MachineDeleting", "Machine is deleting"),
        );
    }
    // Silence from the endpoint says nothing of one member.
    if facts.datastore == Datastore::Etcd && facts.nodes.is_some() {
        let reason = match facts.node_of(server) {
            Some(node) if node.healthy => "Healthy",
            Some(node) if node.member == Member::Out => "Removed",
            Some(node) if node.alive => "NotVoting",
            Some(_) => "NodeUnreachable",
            None => "NoNode",
        };
        conditions.set(MEMBER_HEALTHY, facts.is_healthy(server), reason);
    }
    all
}

pub(super) fn count(status: &mut K3sControlPlaneStatus, machines: &[Machine]) {
    let with = |type_| {
        machines
            .iter()
            .filter(|machine| conditions::is(&machine.status.conditions, type_, true))
            .count() as i32
    };
    status.replicas = machines.len() as i32;
    status.ready_replicas = with("Ready");
    status.available_replicas = with(AVAILABLE);
    status.up_to_date_replicas = with(UP_TO_DATE);

    let mut versions = BTreeMap::<_, i32>::new();
    // Cluster API takes a status without a version to mean that the cluster is being provisioned.
    if status.initialization.control_plane_initialized {
        for version in machines
            .iter()
            .filter_map(|machine| parse_version(&machine.spec.version))
        {
            *versions.entry(version).or_default() += 1;
        }
    }
    let counted = |(version, replicas)| VersionCount {
        version: format!("v{version}"),
        replicas,
    };
    status.versions = versions.into_iter().map(counted).collect();
    status.version = status.versions.first().map(|lowest| lowest.version.clone());
}

pub(super) fn describe(conditions: &mut Conditions, facts: &Facts, unreachable: Option<&Why>) {
    let any = |holds: fn(&Server) -> bool| facts.machines.iter().any(holds);
    let count = facts.machines.len();
    conditions.flag("RollingOut", any(|server| server.outdated), "NotRollingOut");
    conditions.flag(
        "Remediating",
        any(|server| server.condemned),
        "NotRemediating",
    );
    conditions.flag("ScalingUp", count < facts.replicas, "NotScalingUp");
    conditions.flag("ScalingDown", count > facts.replicas, "NotScalingDown");
    let trouble = if !facts.initialised {
        Some(Why::new("NotInitialized", "no server has answered yet"))
    } else if facts.nodes().any(|node| node.alive) {
        None
    } else {
        Some(
            unreachable
                .cloned()
                .unwrap_or(Why::new("NoServer", "no server's Node reports")),
        )
    };
    conditions.set(
        AVAILABLE,
        trouble.is_none(),
        trouble.unwrap_or(AVAILABLE.into()),
    );
}
