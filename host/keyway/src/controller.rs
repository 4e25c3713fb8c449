//! `keyway controller`.

use std::process::ExitCode;

use anyhow::anyhow;
use keyway_controllers::run_provider;
use keyway_k3s::{Scope, run_bootstrap, run_control_plane};

use crate::{logging, state};

#[derive(clap::Args)]
#[group(id = "controller")]
pub struct Options {
    /// Which provider to run
    #[arg(long, value_enum, default_value_t)]
    provider: Provider,
    #[command(flatten)]
    controllers: keyway_controllers::Options,
    /// How the log is written
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t)]
    pub log_format: logging::Format,
    #[command(flatten)]
    state: state::Options,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Provider {
    #[default]
    Infrastructure,
    K3sBootstrap,
    K3sControlPlane,
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let flags = options.controllers;
    let ended = match options.provider {
        Provider::Infrastructure => {
            let engine = options.state.open()?.engine_with(flags.files())?;
            keyway_controllers::run(flags, engine).await
        }
        Provider::K3sBootstrap => {
            let provider = async |client, flags| run_bootstrap(client, scope(flags)).await;
            run_provider(flags, "keyway-k3s-bootstrap", provider).await
        }
        Provider::K3sControlPlane => {
            let provider = async |client, flags| run_control_plane(client, scope(flags)).await;
            run_provider(flags, "keyway-k3s-control-plane", provider).await
        }
    };
    ended
        .map(|()| ExitCode::SUCCESS)
        .map_err(|error| anyhow!("{error}. To fix: {}", error.remedy()))
}

fn scope(flags: keyway_controllers::Options) -> Scope {
    Scope {
        namespace: flags.namespace,
        watch_filter: flags.watch_filter,
    }
}
