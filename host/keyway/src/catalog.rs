//! What a plugin name means on the command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keyway_api::Step;
use keyway_api::names::PLUGIN_LABEL;
use keyway_engine::{Engine, Fault};
use keyway_jobs::{check_digest, config_map_plugin, entry_plugin};
use keyway_model::Role;
use keyway_sandbox::{MAX_COMPONENT_BYTES, Plugin, built_in_names};
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

use crate::inventory::Inventory;

type Loaded = Result<Option<Arc<Plugin>>, Fault>;

/// Plugins by name: from `--plugin`, else from the manifests, else built in.
pub struct Catalog {
    engine: Engine,
    inventory: Arc<Inventory>,
    files: Vec<Arc<Plugin>>,
    /// Each is loaded once for all hosts, when the first needs it.
    others: BTreeMap<String, OnceCell<Loaded>>,
    names: Vec<String>,
}

impl Catalog {
    /// Loads `files` now, and the other plugins when they are asked for.
    pub async fn new(
        engine: Engine,
        inventory: Arc<Inventory>,
        files: &[PathBuf],
    ) -> Result<Self, Fault> {
        let mut loaded: Vec<Arc<Plugin>> = Vec::new();
        for path in files {
            let bytes = read_at_most(path, MAX_COMPONENT_BYTES, "--plugin").await?;
            let plugin = engine.sandbox().load(bytes.into()).await.map_err(|error| {
                Fault::new(
                    "PluginFailed",
                    format!("{}: {error}", path.display()),
                    error.remedy(),
                )
            })?;
            if loaded
                .iter()
                .any(|other| name_of(other) == name_of(&plugin))
            {
                let cause = format!("two `--plugin` files are both {}", name_of(&plugin));
                return Err(Fault::new("DuplicatePlugin", cause, "give one of them"));
            }
            loaded.push(plugin);
        }
        let manifests = &inventory.manifests;
        let entries = manifests
            .kk_cluster
            .spec
            .plugins
            .iter()
            .filter(|entry| entry.has_source());
        let labelled = manifests
            .config_maps
            .values()
            .filter_map(|map| map.metadata.labels.as_ref()?.get(PLUGIN_LABEL));
        let mut names: Vec<String> = Vec::new();
        let all = loaded
            .iter()
            .map(|plugin| name_of(plugin))
            .chain(entries.map(|entry| entry.name.as_str()))
            .chain(labelled.map(String::as_str));
        let mut others = BTreeMap::new();
        for name in all
            .map(str::to_owned)
            .chain(built_in_names().map(str::to_owned))
        {
            if others.insert(name.clone(), OnceCell::new()).is_none() {
                names.push(name);
            }
        }
        Ok(Self {
            engine,
            inventory,
            files: loaded,
            others,
            names,
        })
    }

    /// Every name, the operator's before the built-in ones.
    pub fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    /// The plugin that a name means, if it means one.
    pub async fn plugin(&self, name: &str) -> Loaded {
        if let Some(plugin) = self.files.iter().find(|plugin| name_of(plugin) == name) {
            return Ok(Some(plugin.clone()));
        }
        match self.others.get(name) {
            Some(cell) => cell.get_or_init(|| self.load(name)).await.clone(),
            None => Ok(None),
        }
    }

    /// A step for each `--plugin` of that role that no template lists.
    pub fn unlisted_steps(&self) -> impl Iterator<Item = Step> {
        let templates = self.inventory.manifests.templates.values();
        let listed: Vec<&str> = templates
            .flat_map(|template| &template.spec.template.spec.steps)
            .map(|step| step.plugin.as_str())
            .collect();
        let steps = self.files.iter().filter(move |plugin| {
            plugin.description().role == Role::Step && !listed.contains(&name_of(plugin))
        });
        steps.map(|plugin| Step {
            plugin: name_of(plugin).to_owned(),
            ..Step::default()
        })
    }

    async fn load(&self, name: &str) -> Loaded {
        let manifests = &self.inventory.manifests;
        let entry = manifests
            .kk_cluster
            .spec
            .plugins
            .iter()
            .find(|entry| entry.name == name);
        if let Some(entry) = entry.filter(|entry| entry.has_source()) {
            let config_map = manifests.config_maps.get(&entry.config_map);
            let candidate =
                entry_plugin(self.engine.store(), entry, config_map, &manifests.secrets).await?;
            return candidate.load(self.engine.sandbox()).await.map(Some);
        }
        let mut labelled = manifests.config_maps.values().filter(|map| {
            map.metadata
                .labels
                .as_ref()
                .and_then(|labels| labels.get(PLUGIN_LABEL))
                .is_some_and(|label| label == name)
        });
        let plugin = match (labelled.next(), labelled.next()) {
            (None, _) => self.engine.sandbox().built_in(name).await.transpose()?,
            (Some(map), None) => Some(
                config_map_plugin(map)
                    .await?
                    .load(self.engine.sandbox())
                    .await?,
            ),
            (Some(_), Some(_)) => {
                let cause = format!("several ConfigMaps are labelled as plugin {name}");
                return Err(Fault::new("DuplicatePlugin", cause, "keep one of them"));
            }
        };
        if let Some((entry, plugin)) = entry.zip(plugin.as_ref()) {
            check_digest(entry, plugin.digest())?;
        }
        Ok(plugin)
    }
}

fn name_of(plugin: &Plugin) -> &str {
    &plugin.description().name
}

/// The file that `option` names, unless it is larger than `limit`.
pub async fn read_at_most(path: &Path, limit: usize, option: &str) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    let read = async {
        tokio::fs::File::open(path)
            .await?
            .take(limit as u64 + 1)
            .read_to_end(&mut bytes)
            .await
    };
    let cause = match read.await {
        Ok(length) if length <= limit => return Ok(bytes),
        Ok(_) => format!("{} is larger than {} MiB", path.display(), limit >> 20),
        Err(error) => format!("cannot read {}: {error}", path.display()),
    };
    Err(Fault::new(
        "FileUnusable",
        cause,
        format!("give `{option}` another file"),
    ))
}
