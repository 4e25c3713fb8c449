//! What a kind of machine asks of a host, and the search for one.

use std::sync::Arc;

use keyway_api::capi::Cluster;
use keyway_api::names::CONTROL_PLANE_ROLE;
use keyway_api::{KKCluster, KKHost, KKMachineSpec};
use keyway_engine::Fault;
use kube::ResourceExt;
use serde_json::json;

use crate::context::Context;
use crate::host::{Listing, Offer, Record, Shortlist};
use crate::meta::{is_deleting, is_paused};
use crate::runtime::{Group, Key, Reader};

#[derive(Clone, Copy)]
pub(super) struct Demand<'a> {
    pub cluster: &'a Cluster,
    pub kk_cluster: &'a Arc<KKCluster>,
    pub spec: &'a KKMachineSpec,
    pub control_plane: bool,
    /// Empty for any.
    pub domain: &'a str,
}

impl Demand<'_> {
    /// `None` if the host does not suit, else the place of its role in the machine's list.
    pub fn preference(&self, listing: &Listing, host: &KKHost) -> Result<Option<usize>, Fault> {
        let in_domain = self.domain.is_empty() || self.domain == host.spec.host.failure_domain;
        if !(in_domain && listing.includes(host)?) {
            return Ok(None);
        }
        keyway_jobs::preference(
            self.spec,
            self.control_plane,
            &host.spec.host,
            host.labels(),
        )
    }

    /// The best free host that is not `withheld`, and whether it may be taken now.
    pub fn best(
        &self,
        cx: &Context,
        reader: &Reader<'_>,
        withheld: impl Fn(&Arc<KKHost>) -> bool,
    ) -> Result<Option<(Arc<KKHost>, bool)>, Fault> {
        self.with_shortlist(cx, reader, |list| {
            list.best(|name| self.free(cx, name), withheld)
        })
    }

    /// The first `count` free hosts that would suit, had they not just failed.
    pub fn resting(
        &self,
        cx: &Context,
        reader: &Reader<'_>,
        count: usize,
    ) -> Result<Vec<Arc<KKHost>>, Fault> {
        self.with_shortlist(cx, reader, |list| {
            let free = list.resting.iter().filter_map(|name| self.free(cx, name));
            free.take(count).collect()
        })
    }

    fn free(&self, cx: &Context, name: &str) -> Option<Arc<KKHost>> {
        let host = cx.hosts.peek(&Key::of(self.cluster).sibling(name))?;
        (host.spec.claim.is_none() && !is_deleting(&*host)).then_some(host)
    }

    fn with_shortlist<T>(
        &self,
        cx: &Context,
        reader: &Reader<'_>,
        read: impl FnOnce(&mut Shortlist) -> T,
    ) -> Result<T, Fault> {
        let free = Group::Free.beside(&Key::of(self.cluster));
        let kind = json!([
            self.spec.roles,
            self.spec.host_selector,
            self.control_plane,
            self.domain,
            self.endpoint()
        ]);
        cx.listings.of(self.kk_cluster).with_shortlist(
            kind.to_string(),
            cx.hosts.edition(reader, &free),
            || self.rank(cx, &cx.hosts.peek_group(&free)),
            read,
        )
    }

    /// Those of `hosts` that suit.
    pub fn rank(&self, cx: &Context, hosts: &[Arc<KKHost>]) -> Result<Shortlist, Fault> {
        let (listing, endpoint) = (cx.listings.of(self.kk_cluster), self.endpoint());
        let mut offers = Vec::new();
        for host in hosts {
            if !cx.looks_after(&**host) || is_paused(&**host, None) {
                continue;
            }
            let Some(preference) = self.preference(&listing, host)? else {
                continue;
            };
            let run = cx.jobs.peek(&Key::of(&**host));
            let record = match run.filter(|run| run.has_failed()) {
                None => Record::Clear,
                Some(run) if run.is_forgiven() => Record::Due,
                Some(_) => Record::Resting,
            };
            offers.push(Offer {
                host,
                preference,
                record,
                position: listing.position(host).unwrap_or(usize::MAX),
                is_endpoint: self.control_plane
                    && host.spec.host.has_role(CONTROL_PLANE_ROLE)
                    && host.spec.host.has_address(&endpoint),
            });
        }
        Ok(Shortlist::rank(offers))
    }

    fn endpoint(&self) -> String {
        crate::cluster::endpoint_host(self.kk_cluster, self.cluster)
    }
}
