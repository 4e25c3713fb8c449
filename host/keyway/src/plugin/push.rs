//! `keyway plugin push`: a plugin as an OCI artifact.

use std::path::PathBuf;

use keyway_api::{OciSource, PluginEntry};
use keyway_artifacts::oci;

use super::{registry, source};
use crate::{state, terminal};

#[derive(clap::Args)]
pub struct Options {
    /// Where to publish it, such as registry.example/plugins/chrony:1.0
    reference: String,
    /// The plugin, plain or gzipped
    #[arg(default_value = super::COMPONENT)]
    file: PathBuf,
    #[command(flatten)]
    registry: registry::Options,
    #[command(flatten)]
    state: state::Options,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let reference = options.reference.trim_start_matches("oci://");
    // Otherwise it would go to Docker Hub, unasked.
    anyhow::ensure!(
        reference
            .strip_prefix(&oci::registry(reference).map_err(registry::explain)?)
            .is_some_and(|rest| rest.starts_with('/')),
        "{reference:?} names no registry. To fix: write it as registry.example/plugins/NAME:VERSION"
    );
    let login = options.registry.login(reference).await?;
    let (logged_in, plain_http) = (login.is_some(), options.registry.plain_http);
    let plugin = source::file(&options.state.open()?.engine()?, &options.file).await?;
    oci::push_plugin(reference, login, plain_http, plugin.bytes().clone())
        .await
        .map_err(registry::explain)?;

    terminal::eprint(&format!(
        "Pushed {}. This is its entry in a KKCluster's `spec.plugins`.",
        plugin.digest()
    ));
    if logged_in {
        terminal::eprint("If pulling needs a login too, name a Secret in `oci.pullSecret`.");
    }
    let entry = PluginEntry {
        name: plugin.description().name.clone(),
        oci: Some(OciSource {
            reference: reference.into(),
            plain_http,
            ..OciSource::default()
        }),
        digest: plugin.digest().into(),
        ..PluginEntry::default()
    };
    terminal::print(serde_saphyr::to_string(&[entry])?.trim_end());
    Ok(())
}
