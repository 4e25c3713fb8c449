//! `keyway controller`.

use std::process::ExitCode;

use anyhow::anyhow;

use crate::state;

#[derive(clap::Args)]
#[group(id = "controller")]
pub struct Options {
    #[command(flatten)]
    controllers: keyway_controllers::Options,
    #[command(flatten)]
    state: state::Options,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let engine = options
        .state
        .open()?
        .engine_with(options.controllers.files())?;
    let ended = keyway_controllers::run(options.controllers, engine).await;
    ended
        .map(|()| ExitCode::SUCCESS)
        .map_err(|error| anyhow!("{error}. To fix: {}", error.remedy()))
}
