//! One host's job, from all the objects that bear on it.

use std::collections::BTreeMap;

use keyway_api::capi::ClusterSpec;
use keyway_api::{KKClusterSpec, KKHostSpec, KKMachineSpec};
use keyway_artifacts::LocalFiles;
use keyway_engine::{Claim, Fault, Job};

use crate::lineup::lineup;
use crate::registry::Access;
use crate::request::request;
use crate::sources::{image_archives, sources};
use crate::{Secrets, given, kubernetes_version, target};

/// The objects that bear on one host.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub cluster_name: &'a str,
    /// For its network, and for its endpoint where the KKCluster has none.
    pub cluster: &'a ClusterSpec,
    pub kk_cluster: &'a KKClusterSpec,
    pub host_name: &'a str,
    /// With its inline credentials, if it has any.
    pub host: &'a KKHostSpec,
    /// The addresses of the cluster's other hosts, which a proxy must not be asked for.
    pub peers: &'a [String],
    pub machine: &'a KKMachineSpec,
    pub kubernetes_version: &'a str,
    pub control_plane: bool,
    /// The versions that the cluster started with, by artifact id.
    pub default_versions: &'a BTreeMap<String, String>,
}

/// The job for a host that `claim` holds. What an earlier run has recorded is the caller's to set.
pub async fn job(
    inputs: Inputs<'_>,
    claim: Claim,
    secrets: &dyn Secrets,
    files: &LocalFiles,
) -> Result<Job, Fault> {
    let Inputs {
        kk_cluster, host, ..
    } = inputs;
    let registry = Access::read(&kk_cluster.registry, secrets, files).await?;
    let lineup = lineup(inputs, registry.secret, secrets).await?;
    let has_proxy = lineup.secrets.contains_key(keyway_model::PROXY_SECRET);
    let mut sources = sources(&kk_cluster.component, secrets).await?;
    sources.site_mirror = given(&host.host.site_mirror).or(sources.site_mirror);
    let version = kubernetes_version(inputs.kubernetes_version)?;
    Ok(Job {
        target: target(
            &host.host,
            Some(&kk_cluster.nodes.auth),
            &host.seen_keys,
            secrets,
            files,
        )
        .await?,
        claim,
        request: request(inputs, registry.ca, has_proxy).await?,
        sources,
        lineup,
        image_archives: image_archives(&kk_cluster.component, &version)?,
        pins: None,
        bootstrap_started: false,
        revisit_node: false,
    })
}
