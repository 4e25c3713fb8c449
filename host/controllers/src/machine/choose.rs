//! Which free host a machine takes.

use keyway_api::KKHost;
use keyway_api::names::{CONTROL_PLANE_ROLE, WORKER_ROLE};

/// What a machine asks of a host, beyond being one that it may take.
#[derive(Clone, Debug)]
pub(super) struct Wish<'a> {
    pub control_plane: bool,
    /// The cluster's endpoint, which may be one host's own address.
    pub endpoint: &'a str,
    /// How many hosts the control plane has yet to claim.
    pub reserve: usize,
}

/// A free host of the cluster.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer<'a> {
    pub host: &'a KKHost,
    /// If its roles, labels and failure domain suit the machine: the place of its role in the
    /// machine's list.
    pub preference: Option<usize>,
    pub record: Record,
    /// Its place in the KKCluster's list.
    pub position: usize,
}

/// How the last attempt on a host went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Record {
    Clear,
    /// It failed, and may be tried again.
    Due,
    /// It failed a short while ago, and nothing has changed.
    Resting,
}

#[derive(Debug, PartialEq)]
pub(super) enum Choice {
    /// An index into the offers.
    Take(usize),
    /// Those that suit are kept for the control plane.
    Reserved,
    Nothing,
}

pub(super) fn choose(wish: &Wish<'_>, offers: &[Offer<'_>]) -> Choice {
    let usable =
        |offer: &Offer<'_>| !offer.host.spec.maintenance && offer.record != Record::Resting;
    let may_lead = |offer: &Offer<'_>| offer.host.spec.host.has_role(CONTROL_PLANE_ROLE);
    let is_endpoint = |offer: &Offer<'_>| {
        let host = &offer.host.spec.host;
        may_lead(offer) && (host.address == wish.endpoint || host.internal_address == wish.endpoint)
    };
    let sound_leaders = offers
        .iter()
        .filter(|offer| usable(offer) && offer.record == Record::Clear && may_lead(offer))
        .count();
    let reserved = |offer: &Offer<'_>| {
        let left = sound_leaders - usize::from(offer.record == Record::Clear && may_lead(offer));
        !wish.control_plane
            && may_lead(offer)
            && wish.reserve > 0
            && (left < wish.reserve || is_endpoint(offer))
    };
    // Another host could never answer at the endpoint, so the control plane waits for that one.
    let pinned = wish.control_plane
        && offers
            .iter()
            .any(|offer| offer.preference.is_some() && is_endpoint(offer));

    let mut suitable = offers
        .iter()
        .enumerate()
        .filter(|(_, offer)| {
            offer.preference.is_some() && usable(offer) && (!pinned || is_endpoint(offer))
        })
        .peekable();
    if suitable.peek().is_none() {
        return Choice::Nothing;
    }
    let best = suitable
        .filter(|(_, offer)| !reserved(offer))
        .min_by_key(|(_, offer)| {
            let host = &offer.host.spec.host;
            // Each side leaves the hosts that could be either for last.
            let versatile = may_lead(offer) && host.has_role(WORKER_ROLE);
            (offer.record, offer.preference, versatile, offer.position)
        });
    best.map_or(Choice::Reserved, |(index, _)| Choice::Take(index))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn host(address: &str, roles: &[&str], maintenance: bool) -> KKHost {
        let mut host = KKHost::default();
        host.spec.host.address = address.into();
        host.spec.host.roles = roles.iter().map(|role| role.to_string()).collect();
        host.spec.maintenance = maintenance;
        host
    }

    fn wish(control_plane: bool, reserve: usize) -> Wish<'static> {
        Wish {
            control_plane,
            endpoint: "endpoint",
            reserve,
        }
    }

    fn offers<'a>(hosts: &'a [(KKHost, bool, Record)], wish: &Wish<'_>) -> Vec<Offer<'a>> {
        let role = if wish.control_plane {
            CONTROL_PLANE_ROLE
        } else {
            WORKER_ROLE
        };
        let offer =
            |(position, (host, selected, record)): (usize, &'a (KKHost, bool, Record))| Offer {
                host,
                preference: (*selected && host.spec.host.has_role(role)).then_some(0),
                record: *record,
                position,
            };
        hosts.iter().enumerate().map(offer).collect()
    }

    fn pool() -> impl Strategy<Value = Vec<(KKHost, bool, Record)>> {
        let roles = prop::sample::select(vec![&[][..], &[WORKER_ROLE], &[CONTROL_PLANE_ROLE]]);
        let record = prop::sample::select(vec![
            Record::Clear,
            Record::Clear,
            Record::Clear,
            Record::Due,
            Record::Resting,
        ]);
        let one = (
            roles,
            prop::bool::weighted(0.1),
            prop::bool::weighted(0.9),
            record,
        );
        prop::collection::vec(
            one.prop_map(|(roles, away, selected, record)| {
                (host("a", roles, away), selected, record)
            }),
            0..12,
        )
    }

    fn leaders(hosts: &[(KKHost, bool, Record)]) -> usize {
        let sound = hosts
            .iter()
            .filter(|(host, _, record)| !host.spec.maintenance && *record == Record::Clear);
        sound
            .filter(|(host, ..)| host.spec.host.has_role(CONTROL_PLANE_ROLE))
            .count()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_host_is_taken_exactly_when_one_is_fit_and_nothing_is_reserved(hosts in pool(), control_plane: bool) {
            let wish = wish(control_plane, 0);
            let offers = offers(&hosts, &wish);
            let fit = |offer: &Offer<'_>| offer.preference.is_some() && !offer.host.spec.maintenance && offer.record != Record::Resting;
            match choose(&wish, &offers) {
                Choice::Take(index) => prop_assert!(fit(&offers[index])),
                choice => prop_assert!(choice == Choice::Nothing && !offers.iter().any(fit)),
            }
        }

        #[test]
        fn no_number_of_workers_starves_the_control_plane(mut hosts in pool(), reserve in 0usize..5) {
            let (wish, before) = (wish(false, reserve), leaders(&hosts));
            while let Choice::Take(index) = choose(&wish, &offers(&hosts, &wish)) {
                hosts.remove(index);
            }
            prop_assert!(leaders(&hosts) >= before.min(reserve));
        }

        #[test]
        fn a_worker_takes_a_sound_worker_only_host_if_there_is_one(hosts in pool(), reserve in 0usize..5) {
            let wish = wish(false, reserve);
            let offers = offers(&hosts, &wish);
            let ideal = offers.iter().position(|offer| {
                offer.preference.is_some() && offer.record == Record::Clear && !offer.host.spec.maintenance && offer.host.spec.host.roles == [WORKER_ROLE]
            });
            if let Some(index) = ideal {
                prop_assert_eq!(choose(&wish, &offers), Choice::Take(index));
            }
        }
    }

    #[test]
    fn the_host_at_the_endpoint_goes_to_the_control_plane_which_takes_no_other() {
        let mut hosts =
            ["endpoint", "b"].map(|address| (host(address, &[], false), true, Record::Clear));
        let (leader, worker) = (wish(true, 1), wish(false, 1));
        assert_eq!(choose(&worker, &offers(&hosts, &worker)), Choice::Take(1));
        hosts.reverse();
        assert_eq!(choose(&leader, &offers(&hosts, &leader)), Choice::Take(1));
        hosts[1].2 = Record::Resting;
        assert_eq!(choose(&leader, &offers(&hosts, &leader)), Choice::Nothing);
    }
}
