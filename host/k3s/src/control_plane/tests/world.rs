//! A model of all that surrounds the two providers: Cluster API, the machines, k3s and etcd.
//!
//! The providers read in several steps and write later still, and Nodes tell of a crash only some
//! time after it. Whatever breaks a promise panics.

use super::super::decide::{Step, decide};
use super::super::facts::{Facts, Member, Node, Server, Stage};
use crate::api::Datastore;
use crate::founding::{Founding, Turn};

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The control plane reads the Machines, then the Nodes, then acts: one of these each time.
    ControlPlane,
    /// The bootstrap provider reads for a machine, or writes.
    Bootstrap(usize),
    /// A machine gets one step further into the cluster.
    Start(usize),
    /// Its Node's conditions catch up with the truth.
    Publish(usize),
    /// Cluster API and k3s take its deletion one step further.
    Stop(usize),
    /// It has been down, or without a Node, for long.
    Timeout(usize),
    Crash(usize),
    Recover(usize),
    /// It will never start k3s.
    Break(usize),
    Delete(usize),
    Condemn(usize),
    /// Somebody adds a Machine by hand.
    Add,
    Scale(usize),
    ChangeSpec,
    /// The endpoint stops or starts answering.
    Partition,
    /// Both providers lose what they have in memory, as in a move.
    Restart,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub server: Server,
    pub spec: usize,
    pub voter: bool,
    pub down: bool,
    data: Option<Turn>,
    /// The bootstrap provider's turn, and the record that it read.
    planned: Option<(Turn, Founding)>,
    started: bool,
    broken: bool,
    node: Option<Node>,
}

#[derive(Debug)]
enum Controller {
    Idle,
    HasMachines(Facts),
    Decided(Step),
}

#[derive(Debug)]
pub struct World {
    pub replicas: usize,
    pub spec: usize,
    pub machines: Vec<Machine>,
    pub partitioned: bool,
    pub last_step: Option<Step>,
    surges: bool,
    founding: Founding,
    controller: Controller,
    /// The machine whose cluster exists, or existed until it was switched off.
    founder: Option<String>,
    /// Whether a crash has happened that the last removal's decision could not have known of.
    blind: bool,
    made: usize,
}

impl World {
    pub fn new(replicas: usize, surges: bool) -> Self {
        Self {
            replicas,
            surges,
            spec: 0,
            machines: Vec::new(),
            partitioned: false,
            last_step: None,
            founding: Founding::default(),
            controller: Controller::Idle,
            founder: None,
            blind: false,
            made: 0,
        }
    }

    /// Gives everybody who is not at fault a go.
    pub fn round(&mut self) {
        for _ in 0..3 {
            self.happen(Event::ControlPlane);
        }
        for index in (0..self.machines.len()).rev() {
            for event in [
                Event::Bootstrap,
                Event::Start,
                Event::Publish,
                Event::Timeout,
                Event::Stop,
            ] {
                self.happen(event(index));
            }
        }
    }

    pub fn happen(&mut self, event: Event) {
        let count = self.machines.len();
        match event {
            Event::ControlPlane => self.control_plane(),
            Event::Add if count < 8 => self.add(String::new()),
            Event::Scale(replicas) => self.replicas = replicas,
            Event::ChangeSpec => self.spec += 1,
            Event::Partition => self.partitioned ^= true,
            Event::Restart => {
                self.controller = Controller::Idle;
                self.machines.iter_mut().for_each(|it| it.planned = None);
            }
            _ if count == 0 => {}
            Event::Add => {}
            Event::Bootstrap(index) => self.bootstrap(index % count),
            Event::Start(index) => self.start(index % count),
            Event::Stop(index) => self.stop(index % count),
            Event::Crash(index) => self.crash(index % count),
            Event::Publish(index) => self.machines[index % count].publish(),
            Event::Timeout(index) => self.machines[index % count].time_out(),
            Event::Recover(index) => self.machines[index % count].down = false,
            Event::Break(index) => self.machines[index % count].broken = true,
            Event::Delete(index) => self.machines[index % count].delete(),
            Event::Condemn(index) => self.machines[index % count].server.condemned = true,
        }
        assert!(
            !self.founding.initialised || self.has_quorum(),
            "quorum lost"
        );
    }

    fn has_quorum(&self) -> bool {
        let voters = || self.machines.iter().filter(|it| it.voter);
        voters().filter(|it| !it.down).count() * 2 > voters().count()
    }

    fn add(&mut self, failure_domain: String) {
        self.made += 1;
        let server = Server {
            name: format!("m{}", self.made),
            failure_domain,
            ..Server::default()
        };
        self.machines.push(Machine {
            server,
            spec: self.spec,
            ..Machine::default()
        });
    }

    fn control_plane(&mut self) {
        self.controller = match std::mem::replace(&mut self.controller, Controller::Idle) {
            Controller::Idle => Controller::HasMachines(Facts {
                replicas: self.replicas,
                surges: self.surges,
                datastore: Datastore::Etcd,
                failure_domains: ["a", "b", "c"].map(String::from).into(),
                initialised: self.founding.initialised,
                can_add: true,
                machines: self
                    .machines
                    .iter()
                    .map(|it| Server {
                        outdated: it.spec != self.spec,
                        ..it.server.clone()
                    })
                    .collect(),
                nodes: None,
            }),
            Controller::HasMachines(mut facts) => {
                let nodes = self.machines.iter().filter_map(|it| it.node.clone());
                facts.nodes = (self.has_quorum() && !self.partitioned).then(|| nodes.collect());
                let step = decide(&facts);
                let is_pending = facts.nodes().any(|node| node.member == Member::Leaving);
                if matches!(step, Step::RemoveMember { .. }) && !is_pending {
                    self.blind = self
                        .machines
                        .iter()
                        .any(|it| it.down && it.node.as_ref().is_some_and(|node| node.healthy));
                }
                Controller::Decided(step)
            }
            Controller::Decided(step) => {
                self.act(&step);
                self.last_step = Some(step);
                Controller::Idle
            }
        };
    }

    fn act(&mut self, step: &Step) {
        let (Step::Delete { machine: name, .. }
        | Step::Release { machine: name }
        | Step::RemoveMember { node: name }) = step
        else {
            match step {
                Step::RecordInitialised => self.founding.initialised = true,
                Step::Create { failure_domain } => self.add(failure_domain.clone().unwrap()),
                _ => {}
            }
            return;
        };
        let Some(machine) = self.machines.iter_mut().find(|it| it.server.name == *name) else {
            return;
        };
        match (step, &mut machine.node) {
            (Step::Delete { .. }, _) => machine.delete(),
            (Step::Release { .. }, _) => machine.server.stage = Stage::Released,
            (_, node) => node.as_mut().unwrap().member = Member::Leaving,
        }
    }

    fn bootstrap(&mut self, index: usize) {
        let founder = self.founding.founder.as_ref();
        let founder_exists = self
            .machines
            .iter()
            .any(|it| Some(&it.server.name) == founder);
        let machine = &mut self.machines[index];
        match machine.planned.take() {
            _ if machine.data.is_some() => {}
            None => {
                let turn = self
                    .founding
                    .turn(Some(&machine.server.name), founder_exists);
                machine.planned = Some((turn, self.founding.clone()));
            }
            Some((Turn::Claim, read)) if read == self.founding => {
                self.founding.founder = Some(machine.server.name.clone());
                machine.planned = Some((Turn::Found, read));
            }
            Some((Turn::Claim | Turn::Wait, _)) => {}
            // A deleted Machine's K3sConfig is given data too, but nothing runs it.
            Some(_) if machine.server.stage != Stage::Running => {}
            Some((turn, _)) => {
                machine.data = Some(turn);
                machine.server.may_be_joining = true;
            }
        }
    }

    fn start(&mut self, index: usize) {
        // etcd takes no new member while one is down.
        let admits = !self.partitioned && self.machines.iter().all(|it| !(it.voter && it.down));
        let machine = &mut self.machines[index];
        let name = machine.server.name.clone();
        match (&mut machine.node, machine.data) {
            _ if machine.down => {}
            (Some(node), _) if node.member == Member::Unnamed => node.member = Member::In,
            (Some(_), _) => {
                machine.server.registered |= !self.partitioned;
                machine.server.may_be_joining = false;
            }
            (node, _) if machine.started => {
                let (machine, member) = (Some(name.clone()), Member::Unnamed);
                *node = Some(Node {
                    name,
                    machine,
                    alive: true,
                    healthy: false,
                    member,
                });
            }
            _ if machine.broken => {}
            (_, Some(Turn::Found)) => {
                assert!(
                    !self.founding.initialised && self.founder.is_none(),
                    "initialised twice"
                );
                self.founder = Some(name);
                (machine.started, machine.voter) = (true, true);
            }
            (_, Some(_)) if admits && machine.server.may_be_joining => {
                (machine.started, machine.voter) = (true, true)
            }
            _ => {}
        }
    }

    fn stop(&mut self, index: usize) {
        let machine = &mut self.machines[index];
        if machine
            .node
            .as_ref()
            .is_some_and(|node| node.member == Member::Leaving)
        {
            machine.voter = false;
            if self.has_quorum() {
                self.machines[index].node.as_mut().unwrap().member = Member::Out;
            } else {
                // etcd refuses this by itself, but we may count on that only for what we cannot know.
                assert!(self.blind, "asked for a removal that loses quorum");
                self.machines[index].voter = true;
            }
        } else if machine.server.stage == Stage::Draining {
            machine.server.stage = Stage::Held;
        } else if machine.server.stage == Stage::Released {
            assert!(
                !(machine.voter && self.founding.initialised),
                "a member was switched off"
            );
            let gone = self.machines.remove(index);
            self.founder.take_if(|name| *name == gone.server.name);
        }
    }

    /// Only crashes that the cluster can bear: no controller could help with the others.
    fn crash(&mut self, index: usize) {
        let machine = &self.machines[index];
        let is_named = machine
            .node
            .as_ref()
            .is_some_and(|node| node.member != Member::Unnamed);
        let is_unknown = !self.founding.initialised
            && !machine.server.registered
            && !matches!(
                self.controller,
                Controller::Decided(Step::RecordInitialised)
            );
        if machine.started && !machine.down && (is_named || is_unknown) {
            self.machines[index].down = true;
            self.machines[index].down = is_unknown || self.has_quorum();
            self.blind |= self.machines[index].down;
        }
    }
}

impl Machine {
    fn delete(&mut self) {
        if self.server.stage == Stage::Running {
            self.server.stage = Stage::Draining;
        }
    }

    fn publish(&mut self) {
        if let Some(node) = self
            .node
            .as_mut()
            .filter(|node| node.member != Member::Unnamed)
        {
            node.alive = !self.down;
            node.healthy = self.voter && !self.down;
        }
    }

    fn time_out(&mut self) {
        let never_starts = self.broken && !self.started && self.data.is_some();
        self.server.condemned |= self.down || never_starts;
        self.server.may_be_joining &= !never_starts;
    }
}
