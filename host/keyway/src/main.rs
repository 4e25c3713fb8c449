//! The `keyway` program. Each subcommand has a module of its own.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod artifacts;
mod catalog;
mod controller;
mod generate;
mod host;
mod inventory;
mod logging;
mod logs;
mod management;
mod plugin;
mod precompiled;
mod state;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::available_parallelism;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

/// The work is waiting on networks, and each thread costs memory.
const MAX_WORKERS: usize = 4;
/// kube logs each refused connection as an error, though its caller reports those that matter.
const CONTROLLER_LOG: &str = "warn,keyway=info,kube_client::client::builder=off";

/// Turns Linux machines that answer SSH into Kubernetes nodes.
#[derive(Parser)]
#[command(name = "keyway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the Cluster API provider.
    Controller(controller::Options),
    /// Check, provision or reset machines, with no management cluster.
    #[command(subcommand)]
    Host(host::Command),
    /// Prepare for a place with no internet.
    #[command(subcommand)]
    Artifacts(artifacts::Command),
    /// Work with plugins.
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Show what the plugins did on a machine, and the output of its bootstrap data.
    Logs(logs::Options),
    /// Print the script that completes keyway's commands in a shell.
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
    /// Write the CRDs and the reference pages into a checkout.
    #[command(hide = true)]
    Generate(generate::Options),
    /// Compile the built-in plugins into a folder, for a release to embed.
    #[command(hide = true)]
    Precompile { folder: PathBuf },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Host(command) => host::run(command).await,
            Self::Controller(options) => controller::run(options).await,
            Self::Artifacts(command) => artifacts::run(command).await,
            Self::Plugin(command) => plugin::run(command).await,
            Self::Logs(options) => logs::run(options).await,
            Self::Completions { shell } => Ok(print_completions(shell)),
            Self::Generate(options) => generate::run(&options),
            Self::Precompile { folder } => precompiled::write(&folder),
        }
    }
}

fn print_completions(shell: Shell) -> ExitCode {
    // Given a closed pipe, the generator would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "keyway", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
    ExitCode::SUCCESS
}

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::give_memory_back();
    // It fails only if there is a provider already.
    #[expect(deprecated, reason = "ring is the one crypto library linked")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let command = Cli::parse().command;
    let (level, format) = match &command {
        Command::Controller(options) => (CONTROLLER_LOG, options.log_format),
        _ => ("warn", logging::Format::Text),
    };
    logging::init(level, format);
    run(command).unwrap_or_else(|error| {
        match format {
            logging::Format::Json => tracing::error!("{error:#}"),
            logging::Format::Text => format!("{error:#}")
                .lines()
                .for_each(|line| terminal::eprint(&format!("keyway: {line}"))),
        }
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let workers = available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_WORKERS);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()?;
    let result = runtime.block_on(command.run());
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
