//! Keeps a KKHost for each host that a KKCluster lists.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use keyway_api::names::{CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use keyway_api::{InlineHost, KKCluster, KKHost};
use keyway_engine::Fault;
use kube::api::PostParams;
use kube::{Resource, ResourceExt};

use crate::context::Context;
use crate::host::{Listing, delete_if_free, listed_as, with_fixed_addresses};
use crate::meta::{LISTED_AS, LISTED_LABELS, OUTLIVED, cluster_name, label};
use crate::runtime::{Key, Reader, is_race};

const CREATED_AT_ONCE: usize = 8;

/// `hosts` are all those of the namespace. One that fails does not hold up the others.
pub(super) async fn sync(
    cx: &Context,
    reader: &Reader<'_>,
    cluster: &KKCluster,
    listing: &Listing,
    hosts: &[Arc<KKHost>],
) -> kube::Result<()> {
    let (key, mut present, mut result) = (Key::of(cluster), HashSet::new(), Ok(()));
    for host in hosts {
        let Some((_, name)) = listed_as(host).filter(|(owner, _)| *owner == key.name) else {
            continue;
        };
        present.insert(name);
        result = result.and(match listing.entry(host) {
            Some(entry) => cx
                .hosts
                .update(host, |host| shape(host, cluster, entry))
                .await
                .map(drop),
            // A mistake in the list must not cost a host its first-seen key.
            None if listing.pool.duplicates.contains_key(name) => Ok(()),
            None => match cx.hosts.get(reader, &Key::of(&**host)) {
                Some(unlisted) => delete_if_free(cx, &unlisted).await,
                None => Ok(()),
            },
        });
    }
    let missing: Vec<_> = listing
        .pool
        .hosts
        .iter()
        .filter(|entry| !present.contains(entry.name.as_str()))
        .map(|entry| create(cx, cluster, entry))
        .collect();
    let created: Vec<_> = stream::iter(missing)
        .buffered(CREATED_AT_ONCE)
        .collect()
        .await;
    created.into_iter().fold(result, Result::and)
}

/// The first entry with new addresses that its KKHost cannot take. Follows all such hosts.
pub(super) fn readdressed(
    cx: &Context,
    reader: &Reader<'_>,
    listing: &Listing,
    hosts: &[Arc<KKHost>],
) -> Option<Fault> {
    let refused = hosts.iter().filter_map(|host| {
        let (entry, own) = (listing.entry(host)?, &host.spec.host);
        if (&entry.host.address, &entry.host.internal_address) == (&own.address, &own.internal_address) {
            return None;
        }
        let host = cx.hosts.get(reader, &Key::of(&**host))?;
        if !host.spec.has_fixed_addresses() {
            return None;
        }
        Some(Fault::new(
            "AddressInUse",
            format!("host {} is in use at {}, so its new addresses in the list are ignored", entry.name, own.address),
            format!("put the old ones back, or if the machine has really moved set spec.maintenance on KKHost {}", host.name_any()),
        ))
    });
    refused.reduce(|first, _| first)
}

fn shape(host: &mut KKHost, cluster: &KKCluster, entry: &InlineHost) {
    host.spec.host = with_fixed_addresses(&entry.host, &host.spec).without_credentials();
    host.annotations_mut().remove(OUTLIVED);
    host.annotations_mut().insert(
        LISTED_AS.into(),
        format!("{}/{}", cluster.name_any(), entry.name),
    );

    for stale in host
        .annotations_mut()
        .remove(LISTED_LABELS)
        .unwrap_or_default()
        .split(',')
    {
        host.labels_mut().remove(stale);
    }
    if !entry.labels.is_empty() {
        let names: Vec<_> = entry.labels.keys().map(String::as_str).collect();
        host.annotations_mut()
            .insert(LISTED_LABELS.into(), names.join(","));
    }
    host.labels_mut().extend(entry.labels.clone());
    for (name, value) in [
        (CLUSTER_NAME_LABEL, cluster_name(cluster)),
        (WATCH_FILTER_LABEL, label(cluster, WATCH_FILTER_LABEL)),
    ] {
        host.labels_mut()
            .extend(value.map(|value| (name.into(), value.into())));
    }

    if let Some(owner) = cluster
        .controller_owner_ref(&())
        .filter(|owner| !host.owner_references().contains(owner))
    {
        host.owner_references_mut()
            .retain(|old| old.kind != owner.kind);
        host.owner_references_mut().push(owner);
    }
}

/// Makes the KKHost under the host's own name or, if that is taken, with the KKCluster's added.
async fn create(cx: &Context, cluster: &KKCluster, entry: &InlineHost) -> kube::Result<()> {
    let key = Key::of(cluster);
    let api = cx.hosts.api(&key.namespace);
    let mut host = KKHost::default();
    shape(&mut host, cluster, entry);
    let mut result = Ok(());
    for name in [entry.name.clone(), format!("{}.{}", entry.name, key.name)] {
        host.metadata.name = Some(name.clone());
        result = api.create(&PostParams::default(), &host).await.map(drop);
        if !result.as_ref().is_err_and(is_race) {
            break;
        }
        // It may be our own, which the cache has yet to show.
        if listed_as(&api.get(&name).await?) == listed_as(&host) {
            return Ok(());
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster() -> KKCluster {
        let mut cluster = KKCluster::new("demo", Default::default());
        cluster.metadata.uid = Some("1".into());
        cluster
    }

    #[test]
    fn inline_credentials_are_not_copied() {
        let mut entry = InlineHost::default();
        entry.host.auth.login.password = "marker".into();
        entry.host.auth.login.private_key = "marker".into();
        let mut host = KKHost::default();
        shape(&mut host, &cluster(), &entry);
        assert!(!serde_json::to_string(&host).unwrap().contains("marker"));
    }

    #[test]
    fn a_label_that_leaves_the_list_goes_and_the_operators_own_stay() {
        let mut entry = InlineHost {
            labels: [("rack".into(), "a".into())].into(),
            ..InlineHost::default()
        };
        let mut host = KKHost::default();
        shape(&mut host, &cluster(), &entry);
        host.labels_mut().insert("own".into(), "x".into());
        let settled = host.clone();
        shape(&mut host, &cluster(), &entry);
        assert_eq!(host, settled);
        entry.labels.clear();
        shape(&mut host, &cluster(), &entry);
        assert_eq!(host.labels().keys().collect::<Vec<_>>(), ["own"]);
    }
}
