//! Finds two entries that are one machine, or clones of one, before either is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;
use std::time::Duration;

use keyway_engine::Fault;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// From the start of the run: the time in which a host that is far away, but alive, answers.
const TIME_TO_ANSWER: Duration = Duration::from_millis(500);
/// From the first machine ID: the time in which the hosts that have answered tell theirs.
const TIME_TO_ENTER: Duration = Duration::from_secs(2);
/// In a fleet of clones, each host would otherwise name all.
const MOST_NAMED: usize = 8;

/// The machine IDs of one run's hosts. One that comes too late to be waited for is still compared
/// with those before it, so no two with one ID ever pass.
pub struct Census {
    roll: watch::Sender<Roll>,
    answers_due: Instant,
    entries_due: OnceLock<Instant>,
}

#[derive(Default)]
struct Roll {
    silent: BTreeSet<String>,
    logging_in: BTreeSet<String>,
    by_machine_id: BTreeMap<String, BTreeSet<String>>,
}

impl Census {
    /// A census of these hosts, which are about to be dialled.
    pub fn new(hosts: &BTreeSet<String>) -> Self {
        Self {
            roll: watch::Sender::new(Roll {
                silent: hosts.clone(),
                ..Roll::default()
            }),
            answers_due: Instant::now() + TIME_TO_ANSWER,
            entries_due: OnceLock::new(),
        }
    }

    /// Notes that a host is alive, and so worth waiting for.
    pub fn answered(&self, host: &str) {
        self.roll.send_if_modified(|roll| {
            roll.logging_in.extend(roll.silent.take(host));
            false
        });
    }

    /// Enters a host, and names those so far with the same ID.
    pub fn enter(&self, host: &str, machine_id: &str) -> Option<Fault> {
        self.roll.send_if_modified(|roll| {
            let same = roll.by_machine_id.entry(machine_id.to_owned());
            same.or_default().insert(host.to_owned());
            false
        });
        self.entries_due();
        self.leave(host);
        self.duplicates(machine_id)
    }

    /// Stops waiting for a host.
    pub fn leave(&self, host: &str) {
        self.roll.send_if_modified(|roll| {
            let was_awaited = roll.silent.remove(host) || roll.logging_in.remove(host);
            was_awaited && roll.logging_in.is_empty()
        });
    }

    /// Waits for the hosts that are on their way, and names those with this ID.
    pub async fn verdict(&self, machine_id: &str) -> Option<Fault> {
        let all_are_in = |roll: &Roll| roll.silent.is_empty() && roll.logging_in.is_empty();
        self.wait(self.answers_due, all_are_in).await;
        self.wait(self.entries_due(), |roll| roll.logging_in.is_empty())
            .await;
        self.duplicates(machine_id)
    }

    /// The first call sets it.
    fn entries_due(&self) -> Instant {
        *(self.entries_due).get_or_init(|| Instant::now() + TIME_TO_ENTER)
    }

    async fn wait(&self, deadline: Instant, until: impl FnMut(&Roll) -> bool) {
        let _ = timeout_at(deadline, self.roll.subscribe().wait_for(until)).await;
    }

    fn duplicates(&self, machine_id: &str) -> Option<Fault> {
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
}

#[cfg(test)]
mod tests {
    use tokio::time::{sleep, timeout};

    use super::*;

    const NONE: Duration = Duration::ZERO;
    const ENDLESS: Duration = Duration::from_secs(3600);

    /// With so much time left to answer, and to enter.
    fn census(hosts: &[&str], to_answer: Duration, to_enter: Duration) -> Census {
        Census {
            answers_due: Instant::now() + to_answer,
            entries_due: (Instant::now() + to_enter).into(),
            ..Census::new(&hosts.iter().map(|host| host.to_string()).collect())
        }
    }

    /// What a host is told that is the first with its ID.
    async fn first(census: &Census, host: &str, machine_id: &str) -> Option<Fault> {
        census.answered(host);
        assert!(census.enter(host, machine_id).is_none());
        let verdict = timeout(Duration::from_secs(60), census.verdict(machine_id));
        verdict.await.expect("it waits for too many")
    }

    #[tokio::test]
    async fn both_entries_with_one_machine_id_are_refused_and_a_third_is_not() {
        for (has_answered, to_answer) in [(true, NONE), (false, ENDLESS)] {
            let census = census(&["a", "b", "c", "refusing"], to_answer, ENDLESS);
            census.leave("refusing");
            if has_answered {
                census.answered("b");
            }
            let slower = async {
                sleep(Duration::from_millis(20)).await;
                census.enter("b", "1")
            };
            let (a, b, c) =
                tokio::join!(first(&census, "a", "1"), slower, first(&census, "c", "2"));
            for fault in [a, b] {
                assert!(fault.unwrap().cause.contains("a and b"));
            }
            assert!(c.is_none());
        }
    }

    #[tokio::test]
    async fn a_silent_host_is_not_waited_for_and_is_still_compared_when_it_comes() {
        let census = census(&["a", "late"], NONE, ENDLESS);
        assert!(first(&census, "a", "1").await.is_none());
        let cause = census.enter("late", "1").unwrap().cause;
        assert!(cause.contains("a and late"), "{cause}");
    }

    #[tokio::test]
    async fn a_host_that_answers_and_then_hangs_is_given_up_on() {
        let census = census(&["a", "hanging"], NONE, NONE);
        census.answered("hanging");
        assert!(first(&census, "a", "1").await.is_none());
    }

    #[tokio::test]
    async fn a_host_that_reconnects_is_no_duplicate_of_itself() {
        let census = census(&["a"], ENDLESS, ENDLESS);
        assert!(first(&census, "a", "1").await.is_none());
        assert!(first(&census, "a", "1").await.is_none());
    }

    #[test]
    fn of_a_fleet_of_clones_only_the_first_are_named() {
        let census = census(&[], NONE, NONE);
        for number in 0..100 {
            census.enter(&format!("h{number:02}"), "1");
        }
        let cause = census.enter("last", "1").unwrap().cause;
        assert!(cause.contains("h06 and h07 and others have"), "{cause}");
    }
}
