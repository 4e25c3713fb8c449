//! What each plugin name means for one cluster. It never waits for a plugin to load.

use std::collections::BTreeMap;
use std::sync::Arc;

use keyway_api::names::DEFAULT_RUNTIME_PLUGIN;
use keyway_api::{KKCluster, PluginEntry, PluginStatus};
use keyway_engine::Fault;
use keyway_model::Role;
use keyway_sandbox::{Plugin, built_in_digest};

use super::load::{Load, Source};
use super::{entry, names, source};
use crate::context::Context;
use crate::job::operator_group;
use crate::meta::cluster_name;
use crate::report::{Mood, Report, some_of};
use crate::runtime::{Group, Key, Next, Reader, Task, lock};

pub(crate) struct Survey {
    pub statuses: Vec<PluginStatus>,
    /// On the plugins that the cluster uses.
    pub report: Report,
}

/// The survey, unless a plugin is still loading, and when to look again.
pub(crate) fn survey(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    cluster: &KKCluster,
) -> (Option<Survey>, Next) {
    cx.operator_plugins
        .follow_members(reader, &operator_group(cx, Group::All));
    let (mut statuses, mut faults, mut complaints) = (Vec::new(), Vec::new(), BTreeMap::new());
    let (mut complete, mut next) = (true, None);
    let mut all = names(cx, Some(cluster));
    let named = [cluster.spec.os_plugin(), cluster.spec.distribution_plugin()];
    all.extend(
        cluster
            .spec
            .plugins
            .iter()
            .map(|entry| entry.name.as_str())
            .chain(named)
            .map(str::to_owned),
    );
    all.sort();
    all.dedup();
    for name in all {
        let (entry, roles) = (
            entry(Some(cluster), &name),
            roles(cx, reader, cluster, &name),
        );
        let mut status = PluginStatus {
            name: name.clone(),
            ..PluginStatus::default()
        };
        let source = source(cx, Some(cluster), &name)
            .and_then(|source| source.ok_or_else(|| unknown(&name)));
        status.source = source.as_ref().map(Source::describe).unwrap_or_default();
        let config_map = source.as_ref().ok().and_then(Source::config_map);
        let fault = match source {
            Err(fault) => Some(fault),
            Ok(Source::BuiltIn) if entry.is_none() => {
                status.digest = built_in_digest(&name).unwrap_or_default().into();
                None
            }
            Ok(source) => {
                let load = Load::current(cx, &name, source);
                let Some(loaded) = load.poll(cx, reader) else {
                    complete = false;
                    continue;
                };
                next = next.into_iter().chain(load.expiry()).min();
                loaded
                    .and_then(|plugin| check(&mut status, &plugin, entry, &roles))
                    .err()
            }
        };
        if let Some(fault) = fault {
            status.error = fault.to_string();
            complaints.extend(config_map.map(|key| (key, fault.clone())));
            // A repository plugin is used without being named, so any replacement of a built-in one counts.
            if entry.is_some() || !roles.is_empty() || built_in_digest(&name).is_some() {
                faults.push(fault);
            }
        }
        statuses.push(status);
    }
    if !complete {
        return (None, next);
    }
    complain(cx, &Key::of(cluster), complaints);
    let entries: Vec<_> = cluster
        .spec
        .plugins
        .iter()
        .filter(|entry| entry.has_source())
        .map(|entry| &entry.name)
        .collect();
    lock(&cx.catalog.loads).retain(|(scope, name), _| {
        scope.as_ref() != Some(&Key::of(cluster)) || entries.contains(&name)
    });
    let report = faults.first().map_or_else(
        || Report::good("Resolved"),
        |first| Report::new(Mood::Bad, first.reason, some_of(&faults, "; ")),
    );
    (Some(Survey { statuses, report }), next)
}

/// Loads the plugins that a new cluster's first machine is about to need.
pub(crate) fn warm_up(cx: &Arc<Context>, cluster: &KKCluster) {
    for name in [
        cluster.spec.distribution_plugin(),
        DEFAULT_RUNTIME_PLUGIN,
        cluster.spec.os_plugin(),
    ] {
        if let Ok(Some(source)) = source(cx, Some(cluster), name) {
            Load::current(cx, name, source);
        }
    }
}

/// Drops what is held for a KKCluster that has gone.
pub(crate) fn forget(cx: &Context, cluster: &Key) {
    complain(cx, cluster, BTreeMap::new());
    lock(&cx.catalog.loads).retain(|(scope, _), _| scope.as_ref() != Some(cluster));
}

fn complain(cx: &Context, cluster: &Key, complaints: BTreeMap<Key, Fault>) {
    let mut all = lock(&cx.catalog.complaints);
    let former = all.remove(cluster).unwrap_or_default();
    former
        .keys()
        .chain(complaints.keys())
        .for_each(|key| cx.queue.wake(Task::ConfigMap(key.clone())));
    if !complaints.is_empty() {
        all.insert(cluster.clone(), complaints);
    }
}

/// The roles that the cluster and its machines use a name in.
fn roles(cx: &Context, reader: &Reader<'_>, cluster: &KKCluster, name: &str) -> Vec<Role> {
    let (key, owner) = (Key::of(cluster), cluster_name(cluster).unwrap_or_default());
    let is_used = |role: &Role| match role {
        Role::Os => cluster.spec.os_plugin() == name,
        Role::Distribution => cluster.spec.distribution_plugin() == name,
        role => cx
            .kk_machines
            .has_members(reader, &Group::Uses(owner, name, *role).beside(&key)),
    };
    [
        Role::Os,
        Role::Repository,
        Role::Runtime,
        Role::Distribution,
        Role::Step,
    ]
    .into_iter()
    .filter(is_used)
    .collect()
}

/// Describes a plugin in `status`, and checks it against its uses.
fn check(
    status: &mut PluginStatus,
    plugin: &Plugin,
    entry: Option<&PluginEntry>,
    roles: &[Role],
) -> Result<(), Fault> {
    let description = plugin.description();
    status.digest = plugin.digest().into();
    status.version.clone_from(&description.version);
    status.role = description.role.to_string();
    entry
        .map(|entry| keyway_jobs::check_digest(entry, plugin.digest()))
        .transpose()?;
    roles
        .iter()
        .try_for_each(|role| check_role(&status.name, plugin, *role))?;
    let settings = entry
        .map(|entry| entry.settings.clone())
        .unwrap_or_default();
    // A step's settings may come with each use, and a plugin that nobody uses needs none.
    if settings.is_null() && (description.role == Role::Step || roles.is_empty()) {
        return Ok(());
    }
    plugin.check_settings(&settings).map_err(|error| Fault {
        reason: "PluginInvalid",
        ..error.into()
    })
}

pub(super) fn check_role(name: &str, plugin: &Plugin, role: Role) -> Result<(), Fault> {
    let described = plugin.description().role;
    if described == role {
        return Ok(());
    }
    let cause = format!(
        "plugin {name} has the role {described}, but stands in the place of one with the role {role}"
    );
    Err(Fault::new(
        "PluginInvalid",
        cause,
        format!("supply a plugin whose role is {role}, or use another name"),
    ))
}

fn unknown(name: &str) -> Fault {
    Fault::new(
        "UnknownPlugin",
        format!("there is no plugin named {name:?}"),
        "correct the name, or supply the plugin; `keyway plugin list` shows those there are",
    )
}
