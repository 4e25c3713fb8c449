//! Loads the plugin that an argument names.

use std::path::Path;
use std::sync::Arc;

use keyway_artifacts::oci;
use keyway_engine::{Engine, Fault};
use keyway_sandbox::{MAX_COMPONENT_BYTES, Plugin, built_in_names};

use super::registry;
use crate::catalog::read_at_most;

/// Marks an OCI reference, so that a mistyped path is never sent to a registry.
const OCI: &str = "oci://";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// A file, plain or gzipped; the name of a built-in plugin; or oci://REFERENCE
    #[arg(default_value = super::COMPONENT)]
    plugin: String,
    #[command(flatten)]
    registry: registry::Options,
}

impl Options {
    pub async fn load(&self, engine: &Engine) -> Result<Arc<Plugin>, Fault> {
        self.load_if(engine, |_| Ok(())).await
    }

    /// `admit` sees a file's or a registry's bytes before they are compiled, which may take long.
    pub async fn load_if(
        &self,
        engine: &Engine,
        admit: fn(&[u8]) -> Result<(), Fault>,
    ) -> Result<Arc<Plugin>, Fault> {
        let Self { plugin, registry } = self;
        let path = Path::new(plugin);
        let bytes = if plugin.starts_with(OCI) {
            let login = registry.login(plugin).await?;
            let pulled = oci::pull_plugin(
                engine.store(),
                plugin,
                login,
                registry.plain_http,
                MAX_COMPONENT_BYTES,
            );
            pulled.await.map_err(registry::explain)?.into()
        } else if path.exists() && !path.is_dir() {
            read(path).await?
        } else {
            return Ok(engine
                .sandbox()
                .built_in(plugin)
                .await
                .ok_or_else(|| unknown(plugin))??);
        };
        admit(&bytes)?;
        compile(engine, bytes, plugin).await
    }
}

/// The plugin in a file.
pub async fn file(engine: &Engine, path: &Path) -> Result<Arc<Plugin>, Fault> {
    compile(engine, read(path).await?, &path.to_string_lossy()).await
}

async fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    read_at_most(path, MAX_COMPONENT_BYTES, "keyway plugin").await
}

async fn compile(engine: &Engine, bytes: Vec<u8>, origin: &str) -> Result<Arc<Plugin>, Fault> {
    engine
        .sandbox()
        .load(bytes.into())
        .await
        .map_err(|error| Fault {
            cause: format!("{origin}: {error}"),
            ..error.into()
        })
}

fn unknown(plugin: &str) -> Fault {
    let names = built_in_names().collect::<Vec<_>>().join(", ");
    Fault::new(
        "UnknownPlugin",
        format!("there is no file or built-in plugin {plugin:?}"),
        format!(
            "name the file that `keyway plugin build` makes, {OCI}REFERENCE, or one of {names}"
        ),
    )
}
