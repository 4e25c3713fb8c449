//! `keyway plugin`.

mod list;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what each plugin name means in a management cluster.
    List(list::Options),
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::List(options) => list::run(options).await,
    }
}
