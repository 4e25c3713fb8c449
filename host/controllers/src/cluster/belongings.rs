//! The Secrets and ConfigMaps that KKClusters and KKHosts name. They are the user's, so they get no
//! owner: a label makes `clusterctl move` carry them, and a finalizer keeps a login for its resets.

use keyway_api::names::LOGIN_FINALIZER;
use keyway_api::{Auth, KKCluster};
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use crate::context::Context;
use crate::meta::{
    DELETE_FOR_MOVE, MOVE_LABEL, OURS, after_deletion, annotation, is_deleting, label,
    set_finalizer,
};
use crate::runtime::{Group, Key, Next, Reader, Task};

/// Has all that a KKCluster names marked.
pub(super) fn mark(cx: &Context, cluster: &KKCluster) {
    let key = Key::of(cluster);
    for name in keyway_jobs::secret_names(&cluster.spec) {
        cx.queue.wake(Task::Secret(key.sibling(name)));
    }
    for entry in cluster
        .spec
        .plugins
        .iter()
        .filter(|entry| !entry.config_map.is_empty())
    {
        cx.queue
            .wake(Task::ConfigMap(key.sibling(&entry.config_map)));
    }
}

/// Has the Secrets of a host's login marked.
pub(crate) fn mark_login(cx: &Context, host: &Key, auth: &Auth) {
    for name in keyway_jobs::login_secret_names(auth) {
        cx.queue.wake(Task::Secret(host.sibling(name)));
    }
}

/// The finalizer is there from the first mention on. If it came and went with each claim, the
/// Secret would seem to change, and a refused login would be tried again without end.
pub(crate) async fn reconcile_secret(
    cx: &Context,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let hosts = |group: Group<'_>| cx.hosts.has_members(reader, &group.beside(key));
    let clusters = |group: Group<'_>| cx.kk_clusters.has_members(reader, &group.beside(key));
    let is_login = hosts(Group::LogsInWith(&key.name)) || clusters(Group::LogsInWith(&key.name));
    let is_named = is_login || clusters(Group::ReadsSecret(&key.name));
    let secret = cx.secrets.get(reader, key);
    if !is_named {
        reader.follow_nothing();
    }
    let Some(secret) = secret else {
        return Ok(None);
    };
    let (mut keep, mut next) = (is_login, None);
    if annotation(&*secret, DELETE_FOR_MOVE).is_some() {
        return Ok(None);
    } else if is_deleting(&*secret) {
        // A dirty host may never come back.
        let deadline = after_deletion(&*secret, cx.options.reset_timeout);
        next = Some(deadline)
            .filter(|deadline| Instant::now() < *deadline && hosts(Group::DirtyWith(&key.name)));
        keep = next.is_some() || hosts(Group::HeldWith(&key.name));
    }
    let change = |secret: &mut _| {
        set_move_label(secret, is_named);
        set_finalizer(secret, LOGIN_FINALIZER, keep);
    };
    cx.secrets.update(&secret, change).await.map(|_| next)
}

pub(crate) async fn reconcile_config_map(
    cx: &Context,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<()> {
    let is_named = cx
        .kk_clusters
        .has_members(reader, &Group::ReadsConfigMap(&key.name).beside(key));
    let config_map = cx.config_maps.get(reader, key);
    if !is_named {
        reader.follow_nothing();
    }
    if let Some(config_map) = config_map {
        cx.config_maps
            .update(&config_map, |map| set_move_label(map, is_named))
            .await?;
    }
    Ok(())
}

/// A label that the user has set is left as it is.
fn set_move_label(object: &mut impl Resource, wanted: bool) {
    match (label(object, MOVE_LABEL), wanted) {
        (None, true) => drop(object.labels_mut().insert(MOVE_LABEL.into(), OURS.into())),
        (Some(OURS), false) => drop(object.labels_mut().remove(MOVE_LABEL)),
        _ => {}
    }
}
