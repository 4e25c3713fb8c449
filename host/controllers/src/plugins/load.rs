//! Loads a plugin once for all who need it, and again when its source changes.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use keyway_api::PluginEntry;
use keyway_engine::Fault;
use keyway_sandbox::Plugin;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use crate::context::Context;
use crate::job::{Input, Inputs, NotedSecrets, fetch};
use crate::runtime::{Key, Reader, Topic, lock};

/// How long a failure is believed that a registry or the API server may have caused.
const PASSING_FAILURE: Duration = Duration::from_secs(30);

pub(super) type Loaded = Result<Arc<Plugin>, Fault>;

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// In this KKCluster's `spec.plugins`.
    Entry(Key, Box<PluginEntry>),
    Labelled(Key),
    BuiltIn,
}

impl Source {
    pub fn config_map(&self) -> Option<Key> {
        match self {
            Self::Entry(cluster, entry) => {
                (!entry.config_map.is_empty()).then(|| cluster.sibling(&entry.config_map))
            }
            Self::Labelled(key) => Some(key.clone()),
            Self::BuiltIn => None,
        }
    }

    /// For `status.plugins`.
    pub fn describe(&self) -> String {
        match (self, self.config_map()) {
            (_, Some(key)) => format!("ConfigMap {key}"),
            (Self::Entry(_, entry), None) => format!(
                "OCI {}",
                entry.oci.as_ref().map_or("", |oci| &oci.reference)
            ),
            _ => crate::BUILT_IN.into(),
        }
    }
}

pub(super) struct Load {
    name: String,
    pub source: Source,
    pub inputs: Inputs,
    loaded: SetOnce<Loaded>,
    expiry: OnceLock<Instant>,
}

impl Load {
    /// The load of what the source holds now, which is started if there is none.
    pub fn current(cx: &Arc<Context>, name: &str, source: Source) -> Arc<Self> {
        let scope = if let Source::Entry(cluster, _) = &source {
            Some(cluster.clone())
        } else {
            None
        };
        let mut loads = lock(&cx.catalog.loads);
        let slot = (scope, name.to_owned());
        let is_current = |load: &&Arc<Self>| {
            load.source == source
                && !load.inputs.have_changed(cx)
                && load.expiry().is_none_or(|expiry| Instant::now() < expiry)
        };
        if let Some(load) = loads.get(&slot).filter(is_current) {
            return load.clone();
        }
        let load = Arc::new(Self {
            name: name.into(),
            source,
            inputs: Inputs::default(),
            loaded: SetOnce::new(),
            expiry: OnceLock::new(),
        });
        if let Some(key) = load.source.config_map() {
            load.inputs.note(cx, Input::ConfigMap(key));
        }
        // Held until the new one is there, so that the same bytes are not compiled again.
        let former = loads.insert(slot, load.clone());
        let (cx, running) = (cx.clone(), load.clone());
        tokio::spawn(async move {
            let loaded = running.run(&cx).await;
            drop(former);
            let is_remote =
                matches!(&running.source, Source::Entry(_, entry) if entry.oci.is_some());
            if loaded
                .as_ref()
                .is_err_and(|fault| is_remote || fault.reason == crate::job::API_SERVER_FAILED)
            {
                running
                    .expiry
                    .get_or_init(|| Instant::now() + PASSING_FAILURE);
            }
            // Nobody else sets it.
            let _ = running.loaded.set(loaded);
            cx.queue.publish(&running.topic());
        });
        load
    }

    pub async fn wait(&self) -> Loaded {
        self.loaded.wait().await.clone()
    }

    /// The outcome, if there is one yet. The reader is woken when there is, and when it is out of date.
    pub fn poll(&self, cx: &Context, reader: &Reader<'_>) -> Option<Loaded> {
        reader.follow(self.topic());
        self.inputs.follow(cx, reader);
        if self.inputs.have_changed(cx) {
            reader.again();
        }
        self.loaded.get().cloned()
    }

    /// When a failure is worth another try.
    pub fn expiry(&self) -> Option<Instant> {
        self.expiry.get().copied()
    }

    fn topic(&self) -> Topic {
        Topic::Object("plugin", Key::new("", &self.name))
    }

    async fn run(&self, cx: &Context) -> Loaded {
        let (sandbox, name) = (cx.engine.sandbox(), &self.name);
        let missing = || {
            Fault::new(
                "PluginNotFound",
                format!("{} has gone", self.source.describe()),
                "supply the plugin again",
            )
        };
        let config_map: Option<ConfigMap> = match self.source.config_map() {
            Some(key) => fetch(cx, &key).await?,
            None => None,
        };
        let candidate = match &self.source {
            Source::BuiltIn => return Ok(sandbox.built_in(name).await.ok_or_else(missing)??),
            Source::Labelled(_) => {
                keyway_jobs::config_map_plugin(&config_map.ok_or_else(missing)?).await?
            }
            Source::Entry(cluster, entry) => {
                let secrets = NotedSecrets::new(cx, &self.inputs, &cluster.namespace);
                keyway_jobs::entry_plugin(cx.engine.store(), entry, config_map.as_ref(), &secrets)
                    .await?
            }
        };
        if !super::admits(cx, &candidate.digest) {
            return Err(Fault::not_admitted(name, &candidate.digest));
        }
        let plugin = candidate.load(sandbox).await?;
        // Otherwise a search for a repository plugin would pass over it in silence.
        if let Some(original) = sandbox.built_in(name).await.transpose()? {
            super::survey::check_role(name, &plugin, original.description().role)?;
        }
        Ok(plugin)
    }
}
