//! What a plugin is told in each call.

use keyway_model::{Facts, Progress, Request, Task};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Exports, Problem, Result, Version};

/// The request and the machine's facts, with the plugin's own settings.
#[derive(Clone, Debug)]
pub struct Context<S> {
    pub request: Request,
    pub settings: S,
    pub facts: Facts,
    pub progress: Progress,
    /// What the plugins have exported, taken together. During `resolve` it holds those so far,
    /// in the order distribution, runtime, os, steps, repository.
    pub exports: Exports,
    /// The ids of artifacts that are OCI image archives, for the runtime to import.
    pub image_archives: Vec<String>,
    /// No repository plugin suits the machine, so exported packages will not be installed.
    pub lacks_repository: bool,
    /// How often this call has been repeated because of [`crate::Changes::again`].
    pub round: u32,
    /// The files and links that this plugin was the last to place or remove.
    pub own_files: Vec<String>,
}

impl<S: DeserializeOwned + Default> TryFrom<keyway_model::Context> for Context<S> {
    type Error = Problem;

    fn try_from(raw: keyway_model::Context) -> Result<Self> {
        let settings = match &raw.settings {
            Value::Null => S::default(),
            given => from_value(given).map_err(|error| {
                Problem::new(
                    format!("the plugin's settings are invalid: {error}"),
                    "correct them; `keyway plugin inspect` shows their schema",
                )
            })?,
        };
        let mut exports = Exports::default();
        for (plugin, value) in raw.exports.iter().filter(|(_, value)| value.is_object()) {
            exports.merge(from_value(value).map_err(|error| {
                Problem::new(
                    format!("the exports of {plugin} are invalid: {error}"),
                    "correct that plugin's `resolve`",
                )
            })?);
        }
        Ok(Self {
            request: raw.request,
            settings,
            facts: raw.facts,
            progress: raw.progress,
            exports,
            image_archives: raw.image_archives,
            lacks_repository: raw.lacks_repository,
            round: raw.round,
            own_files: raw.own_files,
        })
    }
}

/// Goes through text, so that a component holds one deserialiser and not two.
fn from_value<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_str(&serde_json::to_string(value)?)
}

impl<S> Context<S> {
    /// The Kubernetes version of the request.
    pub fn kubernetes(&self) -> Result<Version> {
        Version::named("Kubernetes", &self.request.kubernetes_version)
    }

    /// A component's version: from its own field, else from an override, else the default.
    pub fn version(&self, id: &str, field: Option<&str>, default: &str) -> Result<Version> {
        Version::named(id, self.named_version(id, field).unwrap_or(default))
    }

    /// The version that the operator has named for a component, if any.
    pub fn named_version<'a>(&'a self, id: &str, field: Option<&'a str>) -> Option<&'a str> {
        let overridden = self.request.versions.get(id).map(String::as_str);
        field.filter(|version| !version.is_empty()).or(overridden)
    }

    /// Whether the ledger lists a path as placed by Keyway.
    pub fn manages(&self, path: &str) -> bool {
        self.facts
            .managed_paths
            .iter()
            .any(|managed| managed == path)
    }

    /// Whether only the registry, the proxy and the secrets are to change.
    pub fn is_reconfiguring(&self) -> bool {
        self.progress.task == Task::Reconfigure
    }

    /// A value of os-release, or the empty string.
    pub fn os(&self, key: &str) -> &str {
        self.facts.os_release.get(key).map_or("", String::as_str)
    }
}
