//! `keyway plugin list`: what each plugin name means.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use keyway_api::names::PLUGIN_LABEL;
use keyway_api::{KKCluster, PluginStatus};
use keyway_controllers::{BUILT_IN, DEFAULT_NAMESPACE, PLUGIN_ERROR};
use keyway_sandbox::{built_in_digest, built_in_names};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::management::{self, unreadable};
use crate::terminal;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    management: management::Options,
    /// List the KKClusters of all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Where the controller runs, for when there is no KKCluster to ask
    #[arg(long, value_name = "NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    controller_namespace: String,
}

/// Stands for any cluster that names no plugins of its own.
const ANY: &str = "*";

pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    match options.management.connect().await {
        Ok(client) => {
            let clusters = if options.all_namespaces {
                Api::all(client.clone())
            } else {
                Api::default_namespaced(client.clone())
            };
            for cluster in clusters
                .list(&ListParams::default())
                .await
                .map_err(unreadable)?
            {
                let KKCluster {
                    metadata, status, ..
                } = cluster;
                let name = format!(
                    "{}/{}",
                    metadata.namespace.unwrap_or_default(),
                    metadata.name.unwrap_or_default()
                );
                rows.extend(
                    status
                        .unwrap_or_default()
                        .plugins
                        .iter()
                        .map(|plugin| row(&name, plugin)),
                );
            }
            if rows.is_empty() {
                rows.extend(
                    shared(client, &options.controller_namespace)
                        .await?
                        .values()
                        .map(|plugin| row(ANY, plugin)),
                );
            }
        }
        Err(_) => {
            terminal::eprint(
                "keyway: there is no usable kubeconfig, so these are only the built-in plugins",
            );
            rows.extend(built_in().values().map(|plugin| row(ANY, plugin)));
        }
    }
    rows.insert(
        0,
        ["CLUSTER", "NAME", "SOURCE", "DIGEST", "ERROR"].map(String::from),
    );
    terminal::print(&table(&rows));
    Ok(())
}

fn built_in() -> BTreeMap<String, PluginStatus> {
    let status = |name: &str| PluginStatus {
        name: name.into(),
        source: BUILT_IN.into(),
        digest: built_in_digest(name).unwrap_or_default().into(),
        ..PluginStatus::default()
    };
    built_in_names()
        .map(|name| (name.into(), status(name)))
        .collect()
}

/// The built-in plugins, and over them the labelled ConfigMaps.
async fn shared(client: Client, namespace: &str) -> anyhow::Result<BTreeMap<String, PluginStatus>> {
    let mut plugins = built_in();
    let labelled = ListParams::default().labels(PLUGIN_LABEL);
    for map in Api::<ConfigMap>::namespaced(client, namespace)
        .list_metadata(&labelled)
        .await
        .map_err(unreadable)?
    {
        let status = PluginStatus {
            name: map.labels().get(PLUGIN_LABEL).cloned().unwrap_or_default(),
            source: format!("ConfigMap {namespace}/{}", map.name_any()),
            error: map
                .annotations()
                .get(PLUGIN_ERROR)
                .cloned()
                .unwrap_or_default(),
            ..PluginStatus::default()
        };
        plugins.insert(status.name.clone(), status);
    }
    Ok(plugins)
}

fn row(cluster: &str, plugin: &PluginStatus) -> [String; 5] {
    [
        cluster,
        &plugin.name,
        &plugin.source,
        &plugin.digest,
        &plugin.error,
    ]
    .map(terminal::one_line)
}

fn table(rows: &[[String; 5]]) -> String {
    let widths: [usize; 5] = std::array::from_fn(|column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(String::len)
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; 5]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.len() + 2));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
