//! `keyway artifacts`: all that a cluster downloads, for a place with no internet.

mod front;
mod machines;
mod needs;
mod pull;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use tokio::signal::unix::{SignalKind, signal};

use crate::{inventory, state};

/// What to do with a cluster's files.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a folder with every file and image that a cluster needs, to be its `component.host`.
    Pull(Options),
}

/// What `pull` takes.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    inventory: inventory::Options,
    /// The folder to write. Sound files that it has already are kept
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Where files come from: a mirror's URL, or `publishers` [default: `component.host`, unless
    /// that is the folder itself or not set]
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// One more image, such as the network plugin's. Repeat it for more
    #[arg(long = "image", value_name = "REF")]
    images: Vec<String>,
    /// An architecture to pull for. Repeat it for more [default: those of the hosts]
    #[arg(long = "arch", value_name = "ARCH", value_parser = PossibleValuesParser::new(keyway_jobs::ARCHITECTURES))]
    architectures: Vec<String>,
    /// A system to pull a package ISO for, as its os-release has it: `debian:12`. Repeat it for
    /// more [default: those of the hosts]
    #[arg(long = "os", value_name = "ID:VERSION_ID", value_parser = machines::system)]
    systems: Vec<machines::System>,
    /// A `config.json` with logins for registries other than the cluster's private one
    #[arg(long, value_name = "FILE")]
    registry_config: Option<PathBuf>,
    /// A plugin, as for `keyway host`. Repeat it for more
    #[arg(long = "plugin", value_name = "FILE.wasm")]
    plugins: Vec<PathBuf>,
    #[command(flatten)]
    state: state::Options,
}

/// Runs the command. A signal drops the work, and with it all unfinished files.
pub async fn run(Command::Pull(options): Command) -> anyhow::Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = pull::run(&options) => return result.map(|()| ExitCode::SUCCESS),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    anyhow::bail!("the pull was stopped. To fix: run it again to carry on")
}
