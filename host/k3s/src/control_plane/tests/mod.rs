//! The decisions, driven through a model.

mod world;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::world::{Event, World};
use super::decide::{Step, Wait, decide};
use super::facts::{Facts, Member, Node, Server, Stage};
use crate::api::Datastore;

const SETTLED: Step = Step::Wait(Wait::Settled);

/// `None` is a round in which everybody gets on.
fn event() -> impl Strategy<Value = Option<Event>> {
    (0..100, 0..840_usize).prop_map(|(kind, machine)| {
        Some(match kind {
            0..22 => Event::ControlPlane,
            22..27 => Event::Bootstrap(machine),
            27..37 => Event::Start(machine),
            37..42 => Event::Publish(machine),
            42..50 => Event::Stop(machine),
            50 => Event::Timeout(machine),
            51..55 => Event::Crash(machine),
            55 => Event::Recover(machine),
            56 => Event::Break(machine),
            57..59 => Event::Delete(machine),
            59 => Event::Condemn(machine),
            60 => Event::Scale(1 + machine % 5),
            61 if machine % 2 == 0 => Event::ChangeSpec,
            61 => Event::Add,
            62 if machine % 2 == 0 => Event::Partition,
            63 => Event::Restart,
            _ => return None,
        })
    })
}

/// Runs until the control plane is settled, and gives the fewest and most Machines on the way.
fn settle(world: &mut World) -> (usize, usize) {
    let mut counts = vec![world.machines.len()];
    let mut calm = 0;
    while calm < 3 {
        assert!(counts.len() < 400, "no convergence: {world:#?}");
        world.round();
        counts.push(world.machines.len());
        calm = if world.last_step == Some(SETTLED) {
            calm + 1
        } else {
            0
        };
    }
    assert_eq!(world.machines.len(), world.replicas);
    for machine in &world.machines {
        assert!(
            machine.voter && !machine.down && machine.spec == world.spec,
            "{machine:?}"
        );
    }
    counts.sort_unstable();
    (counts[0], counts[counts.len() - 1])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn failures_never_cost_quorum_nor_start_a_second_cluster_and_then_all_converges(
        replicas in 1..=5_usize,
        surges: bool,
        is_running: bool,
        events in prop::collection::vec(event(), 0..300),
    ) {
        let mut world = World::new(replicas, surges);
        if is_running {
            settle(&mut world);
        }
        for event in events {
            match event {
                Some(event) => world.happen(event),
                None => world.round(),
            }
        }
        world.partitioned = false;
        settle(&mut world);
    }
}

#[test]
fn a_rollout_moves_one_machine_at_a_time_and_ends_spread_out() {
    for (surges, range) in [(true, (3, 4)), (false, (2, 3))] {
        let mut world = World::new(3, surges);
        settle(&mut world);
        world.happen(Event::ChangeSpec);
        assert_eq!(settle(&mut world), range);
        let mut domains: Vec<_> = world
            .machines
            .iter()
            .map(|it| it.server.failure_domain.as_str())
            .collect();
        domains.sort_unstable();
        assert_eq!(domains, ["a", "b", "c"]);
    }
}

#[test]
fn a_dead_server_is_replaced_with_no_spare_machine() {
    let mut world = World::new(3, true);
    settle(&mut world);
    world.happen(Event::Crash(0));
    assert_eq!(settle(&mut world), (2, 3));
}

#[test]
fn the_only_server_stays_until_it_has_a_successor() {
    let mut world = World::new(1, true);
    settle(&mut world);
    world.happen(Event::Delete(0));
    assert_eq!(settle(&mut world), (1, 2));
}

/// Healthy servers `m0`, `m1` and so on.
fn running(count: usize, datastore: Datastore) -> Facts {
    let names = || (0..count).map(|number| format!("m{number}"));
    let member = if datastore == Datastore::External {
        Member::Out
    } else {
        Member::In
    };
    let node = |name: String| Node {
        machine: Some(name.clone()),
        name,
        alive: true,
        healthy: true,
        member,
    };
    Facts {
        replicas: count.max(1),
        surges: true,
        datastore,
        failure_domains: Vec::new(),
        initialised: true,
        can_add: true,
        machines: names()
            .map(|name| Server {
                name,
                registered: true,
                ..Server::default()
            })
            .collect(),
        nodes: (count > 0).then(|| names().map(node).collect()),
    }
}

#[test]
fn with_no_server_left_only_an_external_datastore_gets_a_new_one() {
    assert_eq!(decide(&running(0, Datastore::Etcd)), Step::Wait(Wait::Lost));
    assert_eq!(
        decide(&running(0, Datastore::External)),
        Step::Create {
            failure_domain: None
        }
    );
}

#[test]
fn with_an_external_datastore_a_server_has_no_member_to_remove() {
    let mut facts = running(2, Datastore::External);
    facts.machines[0].stage = Stage::Held;
    assert_eq!(
        decide(&facts),
        Step::Release {
            machine: "m0".into()
        }
    );
}

#[test]
fn nothing_is_taken_away_that_could_not_be_replaced() {
    let mut facts = Facts {
        surges: false,
        can_add: false,
        ..running(3, Datastore::Etcd)
    };
    facts.machines[0].outdated = true;
    assert_eq!(decide(&facts), Step::Wait(Wait::CannotAdd));
}

#[test]
fn a_member_with_no_machine_is_removed_only_when_dead_and_nobody_is_joining() {
    let mut facts = running(4, Datastore::Etcd);
    facts.replicas = 3;
    facts.machines.pop();
    facts.nodes.as_mut().unwrap()[3].machine = None;
    assert_eq!(decide(&facts), SETTLED);
    let stray = &mut facts.nodes.as_mut().unwrap()[3];
    (stray.alive, stray.healthy) = (false, false);
    assert_eq!(decide(&facts), Step::RemoveMember { node: "m3".into() });

    facts.replicas = 4;
    facts.machines.push(Server {
        name: "new".into(),
        may_be_joining: true,
        ..Server::default()
    });
    assert_eq!(decide(&facts), Step::Wait(Wait::Health("new".into())));
}

#[test]
fn a_marked_machine_goes_first() {
    let mut facts = Facts {
        replicas: 2,
        ..running(3, Datastore::Etcd)
    };
    facts.machines[1].marked = true;
    std::assert_matches!(decide(&facts), Step::Delete { machine, .. } if machine == "m1");
}
