//! One host's job as `keyway host apply` would make it, for a command that drives the engine itself.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use keyway_engine::{Engine, Front, Job};

use super::report::Format;
use super::run::Run;
use super::{Options, Verb, confirm};
use crate::{inventory, state};

/// Which host, and what to install on it.
#[derive(clap::Args)]
#[group(skip)]
pub struct RigOptions {
    #[command(flatten)]
    inventory: inventory::Options,
    /// The host to use, if the manifests have several
    #[arg(long)]
    host: Option<String>,
    /// Bootstrap data to run after the plugins
    #[arg(long, value_name = "FILE")]
    bootstrap: Option<PathBuf>,
    /// Another plugin to use beside it, as with `keyway host --plugin`. Repeat it for more
    #[arg(long = "with", value_name = "FILE.wasm")]
    others: Vec<PathBuf>,
    #[command(flatten)]
    state: state::Options,
    /// Also show each request of each plugin, with its verdict
    #[arg(short, long)]
    verbose: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

/// All that the engine needs for one host.
pub struct Rig {
    pub engine: Engine,
    pub job: Job,
    pub front: Arc<dyn Front>,
}

impl RigOptions {
    /// Reads the manifests and asks for the user's consent. It reaches no host.
    pub async fn prepare(self) -> anyhow::Result<Rig> {
        let inventory = self.inventory.read()?;
        let hosts = inventory.select(self.host.as_slice())?;
        let (Some(host), 1) = (hosts.first().cloned(), hosts.len()) else {
            bail!(
                "the manifests have {} hosts. To fix: choose one with `--host`",
                hosts.len()
            );
        };
        if !self.yes {
            let warning =
                format!("This lets the plugin change {host} as root, and then resets it.");
            confirm(&warning, "nothing was done")?;
        }
        let options = Options {
            hosts: Vec::new(),
            inventory: self.inventory,
            bootstrap: self.bootstrap,
            plugins: self.others,
            state: self.state,
            output: Format::Text,
            verbose: self.verbose,
        };
        let run = Run::prepare(Verb::Apply, &options, None, inventory, hosts).await?;
        Ok(Arc::new(run).rig(&host).await?)
    }
}
