//! What a control plane's decisions rest on.

use crate::api::Datastore;

/// All that is known of a control plane at one time.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub replicas: usize,
    /// Whether a rollout adds a server before it takes one away.
    pub surges: bool,
    pub datastore: Datastore,
    pub failure_domains: Vec<String>,
    /// Whether it is on record that the cluster has started.
    pub initialised: bool,
    /// Whether a new Machine could be made, and could join.
    pub can_add: bool,
    /// Oldest first.
    pub machines: Vec<Server>,
    /// The servers' Nodes, if the cluster answers.
    pub nodes: Option<Vec<Node>>,
}

/// A Machine of the control plane.
#[derive(Clone, Debug, Default)]
pub(super) struct Server {
    pub name: String,
    pub failure_domain: String,
    pub stage: Stage,
    pub outdated: bool,
    /// A MachineHealthCheck wants it replaced.
    pub condemned: bool,
    /// Its user wants it to be the next to go.
    pub marked: bool,
    /// Cluster API has found its Node.
    pub registered: bool,
    /// It may be in etcd already though no Node says so yet.
    pub may_be_joining: bool,
}

/// How far a Machine's deletion is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    Running,
    Draining,
    /// Drained, and held by our hook.
    Held,
    /// Nothing keeps it from being switched off.
    Released,
}

/// A server as the workload cluster sees it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Node {
    pub name: String,
    pub machine: Option<String>,
    /// Its kubelet has not fallen silent.
    pub alive: bool,
    /// Its kubelet reports, and its etcd member votes, if it should have one.
    pub healthy: bool,
    pub member: Member,
}

/// Whether a Node holds the cluster's data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Member {
    /// It does, but k3s has not yet noted the name that a removal needs.
    Unnamed,
    In,
    /// Its removal has been asked for.
    Leaving,
    Out,
}

impl Facts {
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flatten()
    }

    pub fn members(&self) -> impl Iterator<Item = &Node> {
        self.nodes().filter(|node| node.member != Member::Out)
    }

    pub fn node_of(&self, server: &Server) -> Option<&Node> {
        self.nodes()
            .find(|node| node.machine.as_ref() == Some(&server.name))
    }

    pub fn is_healthy(&self, server: &Server) -> bool {
        self.node_of(server).is_some_and(|node| node.healthy)
    }

    /// Whether the node's vote can be counted on.
    pub fn votes(&self, node: &Node) -> bool {
        let is_doomed = |server: &Server| {
            server.stage == Stage::Released && node.machine.as_ref() == Some(&server.name)
        };
        node.healthy && !self.machines.iter().any(is_doomed)
    }

    /// Whether the cluster keeps its quorum when `node` leaves it.
    pub fn can_spare(&self, node: &Node) -> bool {
        let rest: Vec<&Node> = self
            .members()
            .filter(|other| other.name != node.name)
            .collect();
        let voters = || rest.iter().filter(|other| self.votes(other));
        // Taking a dead member away only helps, so that need not wait for another removal.
        let is_alone = !node.healthy || rest.iter().all(|other| other.member != Member::Leaving);
        let keeps_quorum = voters().count() * 2 > rest.len()
            && voters().any(|other| other.member == Member::In)
            && is_alone;
        match node.member {
            Member::Out => true,
            // It cannot be removed, so it would go on counting as a member that is down.
            Member::Unnamed => keeps_quorum && voters().count() * 2 > rest.len() + 1,
            Member::In | Member::Leaving => keeps_quorum,
        }
    }
}
