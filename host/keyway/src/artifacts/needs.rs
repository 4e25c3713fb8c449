//! What the plugins want on each kind of machine, in each role and for each template.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keyway_api::{Host, KKClusterSpec, KKHostSpec, KKMachineSpec};
use keyway_artifacts::{LocalFiles, Sources};
use keyway_engine::{Claim, Engine, Fault, Job};
use keyway_jobs::Inputs;
use keyway_model::{Artifact, Facts};

use super::front::PullFront;
use super::machines::Kind;
use crate::inventory::Inventory;

/// All that one architecture needs.
#[derive(Default)]
pub struct Needs {
    pub files: Vec<Artifact>,
    /// What only some machines would ask for.
    pub alternatives: Vec<Artifact>,
    pub images: BTreeSet<String>,
}

/// By architecture.
pub async fn gather(
    kinds: &BTreeSet<Kind>,
    inventory: &Inventory,
    sources: &Sources,
    engine: &Engine,
    front: &Arc<PullFront>,
) -> Result<BTreeMap<String, Needs>, Fault> {
    let mut all: BTreeMap<String, Needs> = BTreeMap::new();
    for mut machine in inventory.machines()? {
        machine.steps.extend(front.catalog.unlisted_steps());
        for (arch, system) in kinds {
            let facts = Facts {
                arch: arch.clone(),
                os_release: system.clone(),
                ..Facts::default()
            };
            let needs = all.entry(arch.clone()).or_default();
            for control_plane in [true, false] {
                let job = job_for(inventory, &machine, arch, control_plane).await?;
                let resolved = engine.resolve_for(&job, &facts, front.clone()).await;
                for resolution in resolved.map_err(|failure| failure.fault)? {
                    let alternatives = resolution.alternatives.into_iter();
                    needs
                        .alternatives
                        .extend(alternatives.filter(|file| !sources.single_out(file, arch)));
                    needs.files.extend(resolution.artifacts);
                    needs.images.extend(resolution.images);
                }
            }
        }
    }
    Ok(all)
}

/// The job of a machine that does not exist and is never reached, so it needs no host's login.
async fn job_for(
    inventory: &Inventory,
    machine: &KKMachineSpec,
    arch: &str,
    control_plane: bool,
) -> Result<Job, Fault> {
    let manifests = &inventory.manifests;
    let mut kk_cluster = KKClusterSpec {
        nodes: Default::default(),
        ..manifests.kk_cluster.spec.clone()
    };
    kk_cluster.component.image_archives = false;
    let host = Host {
        address: "127.0.0.1".into(),
        arch: arch.into(),
        ..Host::default()
    };
    let inputs = Inputs {
        cluster_name: &manifests.cluster_name(),
        cluster: &inventory.cluster(),
        kk_cluster: &kk_cluster,
        host_name: arch,
        host: &KKHostSpec {
            host,
            ..KKHostSpec::default()
        },
        peers: &[],
        machine,
        kubernetes_version: &inventory.kubernetes_version()?,
        control_plane,
        default_versions: &BTreeMap::new(),
    };
    let nobody = Claim {
        holder: String::new(),
        token: None,
    };
    keyway_jobs::job(inputs, nobody, &manifests.secrets, &LocalFiles::Anywhere).await
}
