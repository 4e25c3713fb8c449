//! Finds the plugins that objects hold or point to.

use std::sync::Arc;

use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use keyway_api::PluginEntry;
use keyway_api::names::{GZIPPED_PLUGIN_KEY, PLUGIN_KEY};
use keyway_artifacts::{Store, oci};
use keyway_engine::Fault;
use keyway_sandbox::{MAX_COMPONENT_BYTES, Plugin, Sandbox};
use kube::ResourceExt;

use crate::Secrets;
use crate::registry::pull_login;

const INVALID: &str = "PluginInvalid";

/// A plugin that has not been compiled, so that it can be refused by its digest first.
pub struct Candidate {
    pub digest: String,
    bytes: Bytes,
    source: String,
}

impl Candidate {
    async fn new(bytes: Bytes, source: &str) -> Result<Self, Fault> {
        let (digest, bytes) = keyway_sandbox::unpack(bytes)
            .await
            .map_err(|error| invalid(source, &error))?;
        Ok(Self {
            digest,
            bytes,
            source: source.into(),
        })
    }

    /// Compiles it, and has it describe itself.
    pub async fn load(self, sandbox: &Sandbox) -> Result<Arc<Plugin>, Fault> {
        sandbox
            .load(self.bytes)
            .await
            .map_err(|error| invalid(&self.source, &error))
    }
}

/// The plugin in a ConfigMap.
pub async fn config_map_plugin(config_map: &ConfigMap) -> Result<Candidate, Fault> {
    let source = format!("ConfigMap {}", config_map.name_any());
    let under = |key| config_map.binary_data.as_ref()?.get(key);
    let ((Some(bytes), None) | (None, Some(bytes))) =
        (under(PLUGIN_KEY), under(GZIPPED_PLUGIN_KEY))
    else {
        let cause = format!(
            "{source} must have either {PLUGIN_KEY} or {GZIPPED_PLUGIN_KEY} in its binaryData"
        );
        return Err(Fault::new(
            INVALID,
            cause,
            "make it with `keyway plugin pack`",
        ));
    };
    Candidate::new(Bytes::copy_from_slice(&bytes.0), &source).await
}

/// The plugin of a `spec.plugins` entry that has a source, checked against its digest.
/// `config_map` is the one that the entry names, if it exists.
pub async fn entry_plugin(
    store: &Store,
    entry: &PluginEntry,
    config_map: Option<&ConfigMap>,
    secrets: &dyn Secrets,
) -> Result<Candidate, Fault> {
    let plugin = match (&entry.oci, config_map) {
        (Some(source), _) => {
            let reference = &source.reference;
            let login =
                pull_login(secrets, &source.pull_secret, &oci::registry(reference)?).await?;
            let bytes = oci::pull_plugin(
                store,
                reference,
                login,
                source.plain_http,
                MAX_COMPONENT_BYTES,
            )
            .await?;
            Candidate::new(bytes, reference).await?
        }
        (None, Some(config_map)) => config_map_plugin(config_map).await?,
        (None, None) => {
            let cause = format!(
                "there is no ConfigMap {:?} for plugin {}",
                entry.config_map, entry.name
            );
            return Err(Fault::new(
                "PluginNotFound",
                cause,
                "put that ConfigMap beside the KKCluster, or correct the name",
            ));
        }
    };
    check_digest(entry, &plugin.digest)?;
    Ok(plugin)
}

/// Refuses a plugin other than the one that the entry pins, wherever it comes from.
pub fn check_digest(entry: &PluginEntry, digest: &str) -> Result<(), Fault> {
    let wanted = format!(
        "sha256:{}",
        entry
            .digest
            .trim_start_matches("sha256:")
            .to_ascii_lowercase()
    );
    if entry.digest.is_empty() || wanted == digest {
        return Ok(());
    }
    Err(Fault::new(
        "PluginDigestMismatch",
        format!(
            "plugin {} has the digest {digest}, but {wanted} is pinned",
            entry.name
        ),
        "restore the pinned plugin, or pin this one if you trust it",
    ))
}

fn invalid(source: &str, error: &keyway_sandbox::Error) -> Fault {
    Fault::new(INVALID, format!("{source}: {error}"), error.remedy())
}
