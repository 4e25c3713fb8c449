//! Whose turn it is. A node holds its turn, as a `change` in its claim, until the change succeeds.

use keyway_api::NodeChange;

use crate::report::Report;

/// A node that has a turn, or wants one.
#[derive(Clone, Debug)]
pub(super) struct Seat {
    pub host: String,
    pub change: NodeChange,
    /// A worker whose MachineDeployment decides how many may be upgraded at once.
    pub paced: bool,
    pub paused: bool,
}

impl Seat {
    fn holds_up(&self, wish: &Self) -> bool {
        // Pausing a host that is out of reach lets the others have their new settings.
        let stands_aside = self.paused && self.change.upgrade_to.is_none();
        let shares = self.paced && wish.paced && !self.change.failed;
        !stands_aside && !shares
    }
}

/// Why `wish` has to wait, while `holders` have their turns.
pub(super) fn obstacle(wish: &Seat, holders: &[Seat]) -> Option<Report> {
    let in_the_way = holders.iter().filter(|holder| holder.holds_up(wish));
    let holder = in_the_way.max_by_key(|holder| holder.change.failed)?;
    Some(if holder.change.failed {
        let message = format!(
            "this node is behind, and waits because the change of host {} has failed. To fix: see `kubectl get kkhosts --output wide`",
            holder.host
        );
        Report::pending("StoppedByFailure", message)
    } else {
        waiting()
    })
}

/// It names no host, or each turn would rewrite the status of all that wait.
pub(super) fn waiting() -> Report {
    Report::pending(
        "WaitingForTurn",
        "this node is behind, and waits for its turn",
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn seat(host: usize, upgrades: bool, paced: bool) -> Seat {
        Seat {
            host: format!("host-{host}"),
            change: NodeChange {
                upgrade_to: upgrades.then(|| "v1.34.3".into()),
                ..NodeChange::default()
            },
            paced: upgrades && paced,
            paused: false,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// Each event is a node that asks for a turn, and then fails (0), ends (1) or works on.
        #[test]
        fn only_paced_workers_share_a_turn_and_none_starts_after_a_failure(
            events in prop::collection::vec((0..6usize, any::<bool>(), any::<bool>(), 0..4u8), 0..60),
        ) {
            let mut holders = Vec::<Seat>::new();
            for (host, upgrades, paced, outcome) in events {
                let wish = seat(host, upgrades, paced);
                match (holders.iter().position(|holder| holder.host == wish.host), outcome) {
                    (Some(index), 0) => holders[index].change.failed = true,
                    (Some(index), 1) => drop(holders.remove(index)),
                    (Some(_), _) => {}
                    (None, _) if obstacle(&wish, &holders).is_none() => {
                        prop_assert!(holders.iter().all(|holder| !holder.change.failed));
                        holders.push(wish);
                    }
                    (None, _) => prop_assert!(!holders.is_empty()),
                }
                prop_assert!(holders.len() < 2 || holders.iter().all(|holder| holder.paced));
            }
        }
    }

    #[test]
    fn those_who_wait_name_the_host_that_failed() {
        let mut failed = seat(1, true, true);
        failed.change.failed = true;
        let report = obstacle(&seat(0, false, false), &[failed, seat(2, true, true)]).unwrap();
        assert!(report.message.contains("host-1"), "{report:?}");
        assert!(obstacle(&seat(0, true, true), &[seat(2, true, true)]).is_none());
    }

    #[test]
    fn a_paused_host_stands_aside_for_settings_but_not_in_an_upgrade() {
        for upgrades in [false, true] {
            let mut holder = seat(1, upgrades, false);
            (holder.paused, holder.change.failed) = (true, true);
            assert_eq!(
                obstacle(&seat(0, false, false), &[holder]).is_some(),
                upgrades
            );
        }
    }
}
