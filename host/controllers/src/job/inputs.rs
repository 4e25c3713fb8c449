//! What a piece of work has read, so that it can be done again as soon as any of that changes.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Mutex;

use crate::context::Context;
use crate::kinds::{ConfigMapMeta, SecretMeta};
use crate::meta::label;
use crate::runtime::{Cached, Group, Key, Reader, Topic, lock};
use keyway_api::names::PLUGIN_LABEL;
use keyway_api::{KKCluster, KKHost, KKMachine, KKMachineSpec};
use kube::{Resource, ResourceExt};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    KKCluster(Key),
    KKMachine(Key),
    Host(Key),
    SeenKeys(Key),
    Secret(Key),
    ConfigMap(Key),
    /// All labelled ConfigMaps of the controller's namespace.
    OperatorPlugins,
}

impl Input {
    /// Changes with what users set, and not with claims or statuses. `None` if there is no object.
    fn version(&self, cx: &Context) -> Option<u64> {
        match self {
            Self::KKCluster(key) => cx
                .kk_clusters
                .peek(key)
                .map(|object| spec_version(&*object)),
            Self::KKMachine(key) => cx
                .kk_machines
                .peek(key)
                .map(|machine| machine_version(&machine)),
            Self::Host(key) => cx.hosts.peek(key).map(|host| host_version(&host)),
            Self::SeenKeys(key) => cx.hosts.peek(key).map(|host| hash(&host.spec.seen_keys)),
            Self::Secret(key) => cx
                .secrets
                .peek(key)
                .map(|object| hash(object.resource_version())),
            Self::ConfigMap(key) => {
                let found = cx
                    .operator_plugins
                    .peek(key)
                    .or_else(|| cx.config_maps.peek(key));
                found.map(|object| hash(object.resource_version()))
            }
            Self::OperatorPlugins => {
                let all = cx
                    .operator_plugins
                    .peek_group(&operator_group(cx, Group::All));
                Some(hash(
                    all.iter()
                        .map(|map| (label(&**map, PLUGIN_LABEL), map.resource_version()))
                        .collect::<Vec<_>>(),
                ))
            }
        }
    }

    fn topic(&self, cx: &Context) -> Topic {
        match self {
            Self::KKCluster(key) => Topic::Object(KKCluster::NAME, key.clone()),
            Self::KKMachine(key) => Topic::Object(KKMachine::NAME, key.clone()),
            Self::Host(key) | Self::SeenKeys(key) => Topic::Object(KKHost::NAME, key.clone()),
            Self::Secret(key) => Topic::Object(SecretMeta::NAME, key.clone()),
            Self::ConfigMap(key) => Topic::Object(ConfigMapMeta::NAME, key.clone()),
            Self::OperatorPlugins => {
                Topic::Group(ConfigMapMeta::NAME, operator_group(cx, Group::All))
            }
        }
    }
}

/// A group in the controller's own namespace.
pub(crate) fn operator_group(cx: &Context, group: Group<'_>) -> Key {
    group.beside(&Key::new(&cx.options.controller_namespace, ""))
}

fn spec_version(object: &impl Resource) -> u64 {
    hash((&object.meta().uid, object.meta().generation))
}

/// The IDs that a machine gets on one host change nothing for another that it found unfit.
fn machine_version(machine: &KKMachine) -> u64 {
    let wishes = KKMachineSpec {
        provider_id: String::new(),
        instance_id: String::new(),
        ..machine.spec.clone()
    };
    hash((&machine.metadata.uid, serde_json::json!(wishes).to_string()))
}

fn host_version(host: &KKHost) -> u64 {
    hash((
        serde_json::json!(host.spec.host).to_string(),
        host.spec.maintenance,
    ))
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[derive(Default)]
pub(crate) struct Inputs(Mutex<HashMap<Input, Option<u64>>>);

impl Inputs {
    /// Call this before reading the input.
    pub fn note(&self, cx: &Context, input: Input) {
        let version = input.version(cx);
        lock(&self.0).insert(input, version);
    }

    /// Likewise, for an input that is read several times: the first one counts.
    pub fn note_once(&self, cx: &Context, input: Input) {
        let version = input.version(cx);
        lock(&self.0).entry(input).or_insert(version);
    }

    /// Notes the very version of a KKCluster that is used.
    pub fn note_spec(&self, input: Input, object: &impl Resource) {
        lock(&self.0).insert(input, Some(spec_version(object)));
    }

    pub fn note_machine(&self, machine: &KKMachine) {
        let input = Input::KKMachine(Key::of(machine));
        lock(&self.0).insert(input, Some(machine_version(machine)));
    }

    pub fn note_host(&self, host: &KKHost) {
        lock(&self.0).insert(Input::Host(Key::of(host)), Some(host_version(host)));
        self.note_keys(host);
    }

    pub fn note_keys(&self, host: &KKHost) {
        lock(&self.0).insert(
            Input::SeenKeys(Key::of(host)),
            Some(hash(&host.spec.seen_keys)),
        );
    }

    /// Takes on what another piece of work has read.
    pub fn include(&self, other: &Self) {
        let theirs = lock(&other.0).clone();
        lock(&self.0).extend(theirs);
    }

    pub fn follow(&self, cx: &Context, reader: &Reader<'_>) {
        lock(&self.0)
            .keys()
            .for_each(|input| reader.follow(input.topic(cx)));
    }

    pub fn have_changed(&self, cx: &Context) -> bool {
        lock(&self.0)
            .iter()
            .any(|(input, version)| input.version(cx) != *version)
    }
}
