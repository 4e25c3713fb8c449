//! Fills the folder.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::anyhow;
use futures::{StreamExt, stream};
use indicatif::DecimalBytes;
use keyway_artifacts::oci::Registries;
use keyway_artifacts::{Error, Folder, Kept, LocalFiles, Sources};
use keyway_engine::Fault;

use super::front::PullFront;
use super::needs::{self, Needs};
use super::{Options, machines};
use crate::catalog::{Catalog, read_at_most};
use crate::terminal;

const FILES_AT_ONCE: usize = 4;
const MAX_REGISTRY_CONFIG_BYTES: usize = 1 << 20;
const PUBLISHERS: &str = "publishers";

/// Pulls all that it can, and then reports all that it could not.
pub async fn run(options: &Options) -> anyhow::Result<()> {
    let inventory = Arc::new(options.inventory.read()?);
    let version = inventory.kubernetes_version()?;
    for image in &options.images {
        keyway_artifacts::oci::registry(image).map_err(|error| {
            let remedy = "write it as a pod does: registry.example.com/team/app:1.2";
            Fault::new(error.reason(), format!("--image: {error}"), remedy)
        })?;
    }
    let (spec, secrets) = (
        &inventory.manifests.kk_cluster.spec,
        &inventory.manifests.secrets,
    );
    let sources = keyway_jobs::sources(&spec.component, secrets).await?;
    let mut registries =
        keyway_jobs::registries(&spec.registry, secrets, &LocalFiles::Anywhere).await?;
    if let Some(path) = &options.registry_config {
        registries.logins =
            Some(read_at_most(path, MAX_REGISTRY_CONFIG_BYTES, "--registry-config").await?);
    }
    let state = options.state.open()?;
    let engine = state.engine()?;
    let front = Arc::new(PullFront {
        catalog: Catalog::new(engine.clone(), inventory.clone(), &options.plugins).await?,
        keys: state.seen_keys()?,
        seen: Default::default(),
    });
    let kinds = machines::kinds(options, &inventory, &engine, &front).await?;
    let needs = needs::gather(&kinds, &inventory, &sources, &engine, &front).await?;

    let folder = Folder::open(&options.to, engine.store(), &sources).map_err(Fault::from)?;
    let from = match options.from.as_deref() {
        Some(PUBLISHERS) => sources.without_mirror(),
        Some(mirror) => Sources {
            host: Some(mirror.to_owned()),
            ..sources.clone()
        },
        None if folder.is_mirror_of(&sources) => sources.without_mirror(),
        None => sources.clone(),
    };
    let mut faults = Vec::new();
    for (arch, mut needs) in needs {
        needs.images.extend(options.images.iter().cloned());
        faults.extend(files(&folder, &arch, &needs, &from).await?);
        faults.extend(
            images(&folder, &arch, &needs.images, &version, &registries)
                .await
                .err(),
        );
    }
    if !faults.is_empty() {
        let lines: Vec<_> = faults.iter().map(Fault::to_string).collect();
        return Err(anyhow!(lines.join("\n")));
    }
    terminal::print(&format!(
        "{} is complete. Serve it as `component.host`, and set `component.imageArchives: true`.",
        options.to.display()
    ));
    Ok(())
}

/// Gives a fault for each file that could not be had.
async fn files(
    folder: &Folder,
    arch: &str,
    needs: &Needs,
    from: &Sources,
) -> Result<Vec<Fault>, Fault> {
    let mut by_path = BTreeMap::new();
    for (artifacts, is_needed) in [(&needs.alternatives, false), (&needs.files, true)] {
        for artifact in artifacts {
            by_path.insert(folder.path_of(artifact, arch)?, (artifact, is_needed));
        }
    }
    let pulls = stream::iter(by_path.into_values()).map(async |(artifact, is_needed)| {
        if from.bypass_mirror(artifact, arch) {
            let id = &artifact.id;
            tracing::warn!(
                "the override of {id} has a URL: remove that where only the folder can be reached"
            );
        }
        match folder.add(artifact, arch, from).await {
            Ok(kept) => show(&kept),
            Err(error @ Error::Missing { .. }) if !is_needed => {
                tracing::warn!("{error}; only some systems need it");
            }
            Err(error) => return Some(with_other_source(error, from)),
        }
        None
    });
    let faults: Vec<_> = pulls.buffered(FILES_AT_ONCE).collect().await;
    Ok(faults.into_iter().flatten().collect())
}

async fn images(
    folder: &Folder,
    arch: &str,
    names: &BTreeSet<String>,
    kubernetes_version: &str,
    from: &Registries,
) -> Result<(), Fault> {
    let archive = keyway_jobs::image_archive(kubernetes_version, arch);
    show(
        &folder
            .add_images(&archive, arch, names, from)
            .await
            .map_err(of_image)?,
    );
    names
        .iter()
        .for_each(|name| terminal::print(&format!("         {name}")));
    Ok(())
}

fn show(kept: &Kept) {
    let verb = if kept.unchanged { "kept" } else { "pulled" };
    terminal::print(&format!(
        "{verb:<7}{} ({})",
        kept.path.display(),
        DecimalBytes(kept.size)
    ));
}

/// The manifests may name a mirror that exists only where the folder is going.
fn with_other_source(error: Error, from: &Sources) -> Fault {
    let is_absent = matches!(error, Error::Missing { .. } | Error::Failed { .. });
    let mut fault = Fault::from(error);
    if is_absent && from.host.is_some() {
        fault.remedy += "; or pull with `--from publishers`";
    }
    fault
}

fn of_image(error: Error) -> Fault {
    let remedy = match error {
        Error::Missing { .. } => "check the image's name and tag, and `registry.privateRegistry`",
        Error::Denied { .. } => {
            "check the image's name, and the login in `registry.auth` or `--registry-config`"
        }
        Error::Failed { .. } => {
            "check that Keyway can reach the registry, and the TLS settings in `registry.auth`"
        }
        _ => error.remedy(),
    };
    Fault::new(error.reason(), error.to_string(), remedy)
}
