//! Says on a plugin's ConfigMap why it cannot be used.

use std::sync::Arc;

use keyway_api::names::PLUGIN_LABEL;
use kube::Resource;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::load::{Load, Source};
use super::source;
use crate::context::Context;
use crate::job::operator_group;
use crate::meta::{PLUGIN_ERROR, annotation, label};
use crate::report::Report;
use crate::runtime::{Group, Key, Next, Reader, lock};

pub(crate) async fn reconcile(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    key: &Key,
) -> kube::Result<Next> {
    let labelled = cx.operator_plugins.peek(key);
    let name = labelled
        .as_ref()
        .and_then(|map| label(&**map, PLUGIN_LABEL));
    let is_stale = |held: &str, load: &Load| {
        load.source == Source::Labelled(key.clone()) && name != Some(held)
    };
    lock(&cx.catalog.loads).retain(|(_, held), load| !is_stale(held, load));
    let Some(config_map) = labelled.clone().or_else(|| cx.config_maps.peek(key)) else {
        lock(&cx.catalog.verdicts).remove(key);
        return Ok(None);
    };

    let (mut fault, mut next) = (None, None);
    if let Some(name) = name {
        cx.operator_plugins
            .follow_members(reader, &operator_group(cx, Group::Plugin(name)));
        fault = source(cx, None, name).err();
        if fault.is_none() {
            let load = Load::current(cx, name, Source::Labelled(key.clone()));
            let Some(loaded) = load.poll(cx, reader) else {
                return Ok(None);
            };
            (fault, next) = (loaded.err(), load.expiry());
        }
    }
    let report = fault.or_else(|| {
        let complaints = lock(&cx.catalog.complaints);
        let (cluster, fault) = complaints
            .iter()
            .find_map(|(cluster, faults)| Some((cluster, faults.get(key)?.clone())))?;
        Some(keyway_engine::Fault {
            cause: format!("for KKCluster {cluster}, {}", fault.cause),
            ..fault
        })
    });
    let report = report.map(Report::from);

    let (verdict, shown) = (
        report.as_ref().map(|report| report.message.clone()),
        annotation(&*config_map, PLUGIN_ERROR),
    );
    // Controllers that share a fleet may disagree, and must not overwrite each other for ever.
    let is_new = lock(&cx.catalog.verdicts).get(key) != Some(&verdict);
    if shown != verdict.as_deref() && (is_new || shown.is_none()) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {PLUGIN_ERROR: verdict}}}));
        let patched = cx
            .config_maps
            .api(&key.namespace)
            .patch(&key.name, &PatchParams::default(), &patch)
            .await?;
        cx.operator_plugins.learn(patched.clone());
        cx.config_maps.learn(patched);
        if let Some(report) = report {
            report
                .announce(&cx.client, config_map.object_ref(&()))
                .await;
        }
    }
    lock(&cx.catalog.verdicts).insert(key.clone(), verdict);
    Ok(next)
}
