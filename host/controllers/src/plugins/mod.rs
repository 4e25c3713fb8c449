//! What a plugin name means: a KKCluster's entry, else a labelled ConfigMap of the controller's
//! namespace, else a built-in plugin. A broken one is an error, never a reason to take the next.

mod config_map;
mod load;
mod survey;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use keyway_api::names::PLUGIN_LABEL;
use keyway_api::{KKCluster, PluginEntry};
use keyway_engine::Fault;
use keyway_sandbox::{Plugin, built_in_digest, built_in_names};

pub(crate) use config_map::reconcile;
use load::{Load, Source};
pub(crate) use survey::{forget, survey, warm_up};

use crate::context::Context;
use crate::job::{Input, Inputs, operator_group};
use crate::meta::label;
use crate::report::some_of;
use crate::runtime::{Group, Key};

/// A KKCluster, or `None` for what all share, and a plugin name.
type Slot = (Option<Key>, String);

#[derive(Default)]
pub(crate) struct Catalog {
    loads: Mutex<HashMap<Slot, Arc<Load>>>,
    /// By KKCluster and ConfigMap: what the one finds wrong with the other.
    complaints: Mutex<BTreeMap<Key, BTreeMap<Key, Fault>>>,
    /// By ConfigMap: what this process last had to say of it.
    verdicts: Mutex<HashMap<Key, Option<String>>>,
}

fn entry<'a>(cluster: Option<&'a KKCluster>, name: &str) -> Option<&'a PluginEntry> {
    cluster?
        .spec
        .plugins
        .iter()
        .find(|entry| entry.name == name)
}

fn source(cx: &Context, cluster: Option<&KKCluster>, name: &str) -> Result<Option<Source>, Fault> {
    if let Some((cluster, entry)) = cluster
        .zip(entry(cluster, name))
        .filter(|(_, entry)| entry.has_source())
    {
        return Ok(Some(Source::Entry(
            Key::of(cluster),
            Box::new(entry.clone()),
        )));
    }
    let labelled = cx
        .operator_plugins
        .peek_group(&operator_group(cx, Group::Plugin(name)));
    match labelled.as_slice() {
        [] => Ok(built_in_digest(name).map(|_| Source::BuiltIn)),
        [one] => Ok(Some(Source::Labelled(Key::of(&**one)))),
        several => {
            let names = some_of(several.iter().map(|map| Key::of(&**map)), ", ");
            Err(Fault::new(
                "DuplicatePlugin",
                format!("the ConfigMaps {names} are all labelled as plugin {name}"),
                "keep one of them",
            ))
        }
    }
}

/// The plugin that a name means. All that decides this is added to `inputs`.
pub(crate) async fn resolve(
    cx: &Arc<Context>,
    inputs: &Inputs,
    cluster: Option<&KKCluster>,
    name: &str,
) -> Result<Option<Arc<Plugin>>, Fault> {
    inputs.note_once(cx, Input::OperatorPlugins);
    let plugin = match source(cx, cluster, name)? {
        None => return Ok(None),
        Some(source) => {
            let load = Load::current(cx, name, source);
            let loaded = load.wait().await;
            inputs.include(&load.inputs);
            loaded?
        }
    };
    entry(cluster, name)
        .map(|entry| keyway_jobs::check_digest(entry, plugin.digest()))
        .transpose()?;
    Ok(Some(plugin))
}

/// Every name that means a plugin, the operator's before the built-in ones.
pub(crate) fn names(cx: &Context, cluster: Option<&KKCluster>) -> Vec<String> {
    let entries = cluster
        .iter()
        .flat_map(|cluster| &cluster.spec.plugins)
        .filter(|entry| entry.has_source());
    let labelled = cx
        .operator_plugins
        .peek_group(&operator_group(cx, Group::All));
    let labelled = labelled
        .iter()
        .filter_map(|map| label(&**map, PLUGIN_LABEL))
        .map(str::to_owned);
    let all = entries
        .map(|entry| entry.name.clone())
        .chain(labelled)
        .chain(built_in_names().map(str::to_owned));
    let mut seen = HashSet::new();
    all.filter(|name| seen.insert(name.clone())).collect()
}

/// Whether a plugin with this digest may run.
pub(crate) fn admits(cx: &Context, digest: &str) -> bool {
    let allowed = &cx.options.allowed_plugin_digests;
    allowed.is_empty()
        || allowed.iter().any(|known| known == digest)
        || built_in_names().any(|name| built_in_digest(name) == Some(digest))
}
