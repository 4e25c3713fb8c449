//! Finds two entries that are one machine, or clones of one, before either is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;

use keyway_engine::Fault;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// How long a slow or dead host may hold up the others.
const PATIENCE: Duration = Duration::from_secs(2);
/// In a fleet of clones, each host would otherwise name all.
const MOST_NAMED: usize = 8;

/// The machine IDs of one run's hosts.
pub struct Census {
    roll: watch::Sender<Roll>,
    deadline: OnceLock<Instant>,
}

struct Roll {
    awaited: BTreeSet<String>,
    by_machine_id: BTreeMap<String, BTreeSet<String>>,
}

impl Census {
    /// A census that waits for these hosts.
    pub fn new(hosts: &BTreeSet<String>) -> Self {
        let roll = Roll {
            awaited: hosts.clone(),
            by_machine_id: BTreeMap::new(),
        };
        Self {
            roll: watch::Sender::new(roll),
            deadline: OnceLock::new(),
        }
    }

    /// Enters a host, waits briefly for the others, and names those with the same ID.
    pub async fn enter(&self, host: &str, machine_id: &str) -> Option<Fault> {
        self.roll.send_if_modified(|roll| {
            roll.by_machine_id
                .entry(machine_id.to_owned())
                .or_default()
                .insert(host.to_owned());
            false
        });
        self.leave(host);
        let deadline = *self.deadline.get_or_init(|| Instant::now() + PATIENCE);
        // A host that comes later is still compared with those that came before it.
        let _ = timeout_at(
            deadline,
            self.roll
                .subscribe()
                .wait_for(|roll| roll.awaited.is_empty()),
        )
        .await;
        let roll = self.roll.borrow();
        let same = roll
            .by_machine_id
            .get(machine_id)
            .filter(|same| same.len() > 1 && !machine_id.is_empty())?;
        let more = (same.len() > MOST_NAMED).then_some("others");
        let names = same.iter().map(String::as_str).take(MOST_NAMED).chain(more);
        let names = names.collect::<Vec<_>>().join(" and ");
        Some(Fault::new(
            "DuplicateHost",
            format!("the hosts {names} have the same machine ID, {machine_id}"),
            "list a machine once; on a clone, empty /etc/machine-id and run systemd-machine-id-setup",
        ))
    }

    /// Stops waiting for a host.
    pub fn leave(&self, host: &str) {
        self.roll
            .send_if_modified(|roll| roll.awaited.remove(host) && roll.awaited.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn census(hosts: &[&str]) -> Census {
        Census::new(&hosts.iter().map(|host| host.to_string()).collect())
    }

    #[tokio::test]
    async fn both_entries_with_one_machine_id_are_refused_and_a_third_is_not() {
        let census = census(&["a", "b", "c", "dead"]);
        census.leave("dead");
        let (a, b, c) = tokio::join!(
            census.enter("a", "1"),
            census.enter("b", "1"),
            census.enter("c", "2")
        );
        for fault in [a, b] {
            assert!(fault.unwrap().cause.contains("a and b"));
        }
        assert!(c.is_none());
    }

    #[tokio::test]
    async fn of_a_fleet_of_clones_only_the_first_are_named() {
        let census = census(&[]);
        for number in 0..100 {
            census.enter(&format!("h{number:02}"), "1").await;
        }
        let cause = census.enter("last", "1").await.unwrap().cause;
        assert!(cause.contains("h06 and h07 and others have"), "{cause}");
    }

    #[tokio::test]
    async fn a_host_that_reconnects_is_no_duplicate_of_itself() {
        let census = census(&["a"]);
        assert!(census.enter("a", "1").await.is_none());
        assert!(census.enter("a", "1").await.is_none());
    }

    #[tokio::test]
    async fn a_silent_host_is_given_up_on_and_is_still_compared_when_it_comes() {
        let census = census(&["a", "late"]);
        census.deadline.set(Instant::now()).unwrap();
        assert!(census.enter("a", "1").await.is_none());
        assert!(
            census
                .enter("late", "1")
                .await
                .unwrap()
                .cause
                .contains("a and late")
        );
    }
}
