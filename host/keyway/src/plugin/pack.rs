//! `keyway plugin pack`: a plugin as a ConfigMap.

use std::io::{self, Read, Write};

use anyhow::Context;
use flate2::Compression;
use flate2::read::GzEncoder;
use k8s_openapi::ByteString;
use keyway_api::names::{GZIPPED_PLUGIN_KEY, PLUGIN_LABEL};
use keyway_controllers::DEFAULT_NAMESPACE;
use keyway_engine::Fault;
use serde_json::{Value, json};

use super::source;
use crate::{state, terminal};

/// The API server's limit on a ConfigMap's data.
const LIMIT_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: source::Options,
    /// The name that clusters know it by [default: its own]
    #[arg(long, value_parser = super::name)]
    name: Option<String>,
    /// In the controller's namespace it serves all clusters; in another, those there that name it in `spec.plugins`
    #[arg(short, long, default_value = DEFAULT_NAMESPACE, value_parser = super::name)]
    namespace: String,
    #[command(flatten)]
    state: state::Options,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let engine = options.state.open()?.engine()?;
    let plugin = options
        .source
        .load_if(&engine, |bytes| gzip(bytes).map(drop))
        .await?;
    let name = options.name.as_ref().unwrap_or(&plugin.description().name);
    let manifest = serde_saphyr::to_string(&config_map(name, &options.namespace, plugin.bytes())?)?;
    io::stdout()
        .write_all(manifest.as_bytes())
        .context("cannot write the ConfigMap")?;
    terminal::eprint(&format!(
        "Packed {name}, {}. Apply it with\n    kubectl apply --server-side -f FILE\n\
         Without --server-side, kubectl copies it into an annotation, which holds only 256 KiB.",
        plugin.digest()
    ));
    Ok(())
}

fn config_map(name: &str, namespace: &str, component: &[u8]) -> Result<Value, Fault> {
    Ok(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": format!("keyway-plugin-{name}"), "namespace": namespace, "labels": {PLUGIN_LABEL: name}},
        "binaryData": {GZIPPED_PLUGIN_KEY: ByteString(gzip(component)?)},
    }))
}

/// Gives up as soon as the result is past the limit.
fn gzip(bytes: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut packed = Vec::new();
    let mut encoder = GzEncoder::new(bytes, Compression::best()).take(LIMIT_BYTES as u64 + 1);
    match encoder.read_to_end(&mut packed) {
        Ok(..=LIMIT_BYTES) => Ok(packed),
        _ => Err(Fault::new(
            "PluginTooLarge",
            "the plugin is too large even when gzipped: a ConfigMap holds at most 1 MiB",
            "publish it with `keyway plugin push`",
        )),
    }
}
