//! The free hosts that suit one kind of machine, best first. All machines of that kind share the
//! list, so the pool is searched once for each change to it, however many of them wait.

use std::collections::VecDeque;

use keyway_api::KKHost;
use keyway_api::names::{CONTROL_PLANE_ROLE, WORKER_ROLE};
use kube::ResourceExt;

/// A free host whose roles, labels and failure domain suit the machines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer<'a> {
    pub host: &'a KKHost,
    /// The place of its role in the machines' list.
    pub preference: usize,
    pub record: Record,
    /// Its place in the KKCluster's list.
    pub position: usize,
    /// Whether the machines are a control plane whose endpoint is this host's own address.
    pub is_endpoint: bool,
}

/// How the last attempt on a host went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Record {
    Clear,
    /// It failed, and may be tried again.
    Due,
    /// It failed a short while ago, and nothing has changed.
    Resting,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Candidate {
    /// The KKHost's name.
    pub name: String,
    /// If not, it has to be waited for: another host could never answer at the endpoint.
    pub usable: bool,
}

pub(crate) struct Shortlist {
    best_first: VecDeque<Candidate>,
    /// The KKHosts that would suit, had they not just failed.
    pub resting: Vec<String>,
}

impl Shortlist {
    pub fn rank(mut offers: Vec<Offer<'_>>) -> Self {
        offers.sort_by_key(|offer| {
            let host = &offer.host.spec.host;
            // Each side leaves the hosts that could be either for last.
            let versatile = host.has_role(CONTROL_PLANE_ROLE) && host.has_role(WORKER_ROLE);
            (
                !offer.is_endpoint,
                offer.record,
                offer.preference,
                versatile,
                offer.position,
            )
        });
        let candidates = offers.iter().filter_map(|offer| {
            let usable = !offer.host.spec.maintenance && offer.record != Record::Resting;
            (usable || offer.is_endpoint).then(|| Candidate {
                name: offer.host.name_any(),
                usable,
            })
        });
        let resting = offers
            .iter()
            .filter(|offer| offer.record == Record::Resting && !offer.host.spec.maintenance);
        Self {
            best_first: candidates.collect(),
            resting: resting.map(|offer| offer.host.name_any()).collect(),
        }
    }

    /// The best host that is not `withheld`. `free` finds one that is still free; the others are
    /// struck off, so that no later machine looks at them.
    pub fn best<H>(
        &mut self,
        free: impl Fn(&str) -> Option<H>,
        withheld: impl Fn(&H) -> bool,
    ) -> Option<(H, bool)> {
        let mut place = 0;
        loop {
            let candidate = self.best_first.get(place)?;
            match free(&candidate.name) {
                None => drop(self.best_first.remove(place)),
                Some(host) if withheld(&host) => place += 1,
                Some(host) => return Some((host, candidate.usable)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;

    use super::*;

    fn host(number: usize, roles: &[&str], maintenance: bool) -> KKHost {
        let mut host = KKHost::new(&number.to_string(), Default::default());
        host.spec.host.roles = roles.iter().map(|role| role.to_string()).collect();
        host.spec.maintenance = maintenance;
        host
    }

    fn offers(hosts: &[(KKHost, Record)]) -> Vec<Offer<'_>> {
        let numbered = hosts.iter().enumerate();
        numbered
            .map(|(position, (host, record))| Offer {
                host,
                preference: 0,
                record: *record,
                position,
                is_endpoint: false,
            })
            .collect()
    }

    fn best(offers: Vec<Offer<'_>>) -> Option<(usize, bool)> {
        Shortlist::rank(offers).best(|name| name.parse().ok(), |_| false)
    }

    fn pool() -> impl Strategy<Value = Vec<(KKHost, Record)>> {
        let roles = prop::sample::select(vec![&[][..], &[WORKER_ROLE]]);
        let record = prop::sample::select(vec![Record::Clear, Record::Due, Record::Resting]);
        prop::collection::vec((roles, prop::bool::weighted(0.2), record), 0..12).prop_map(|all| {
            let numbered = all.into_iter().enumerate();
            numbered
                .map(|(number, (roles, away, record))| (host(number, roles, away), record))
                .collect()
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_host_is_offered_exactly_when_one_is_fit(hosts in pool()) {
            let fit = |(host, record): &(KKHost, Record)| !host.spec.maintenance && *record != Record::Resting;
            match best(offers(&hosts)) {
                Some((number, usable)) => prop_assert!(usable && fit(&hosts[number])),
                None => prop_assert!(!hosts.iter().any(fit)),
            }
        }

        #[test]
        fn a_worker_takes_a_sound_worker_only_host_if_there_is_one(hosts in pool()) {
            let ideal = hosts.iter().position(|(host, record)| {
                *record == Record::Clear && !host.spec.maintenance && host.spec.host.roles == [WORKER_ROLE]
            });
            if let Some(number) = ideal {
                prop_assert_eq!(best(offers(&hosts)), Some((number, true)));
            }
        }
    }

    #[test]
    fn a_control_plane_waits_for_the_host_at_its_endpoint() {
        for (record, usable) in [(Record::Due, true), (Record::Resting, false)] {
            let hosts = [
                (host(0, &[], false), Record::Clear),
                (host(1, &[], false), record),
            ];
            let mut offers = offers(&hosts);
            offers[1].is_endpoint = true;
            assert_eq!(best(offers), Some((1, usable)));
        }
    }

    #[test]
    fn thousands_of_machines_look_at_a_few_hosts_each() {
        const HOSTS: usize = 5000;
        const RESERVED: usize = 3;
        let hosts: Vec<_> = (0..HOSTS)
            .map(|number| (host(number, &[], false), Record::Clear))
            .collect();
        let mut list = Shortlist::rank(offers(&hosts));
        let (mut taken, looks) = (vec![false; HOSTS], Cell::new(0));
        for _ in 0..2 * HOSTS {
            let free = |name: &str| {
                looks.set(looks.get() + 1);
                name.parse::<usize>().ok().filter(|number| !taken[*number])
            };
            if let Some((number, _)) = list.best(free, |number| *number < RESERVED) {
                taken[number] = true;
            }
        }
        assert_eq!(
            taken.iter().filter(|taken| **taken).count(),
            HOSTS - RESERVED
        );
        assert!(looks.get() <= 2 * HOSTS * (RESERVED + 1), "{}", looks.get());
    }
}
