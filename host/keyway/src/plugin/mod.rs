//! `keyway plugin`.

mod build;
mod inspect;
mod list;
mod new;
mod pack;
mod push;
mod registry;
mod source;
mod trial;

use std::process::ExitCode;

/// What `build` writes, and the other commands read unless they are told another.
const COMPONENT: &str = keyway_api::names::PLUGIN_KEY;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a plugin in Rust, with a copy of the SDK.
    New(new::Options),
    /// Build a Rust project as a component, and check that it loads.
    Build(build::Options),
    /// Show a plugin's digest, role, capabilities and settings.
    Inspect(inspect::Options),
    /// Check on a spare host that apply works, a second apply changes nothing, and reset restores the host.
    Test(trial::Options),
    /// Print a ConfigMap that holds a plugin.
    Pack(pack::Options),
    /// Publish a plugin in an OCI registry.
    Push(push::Options),
    /// Show what each plugin name means in a management cluster.
    List(list::Options),
}

pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(options) => new::run(&options)?,
        Command::Build(options) => build::run(options).await?,
        Command::Inspect(options) => inspect::run(options).await?,
        Command::Test(options) => trial::run(options).await?,
        Command::Pack(options) => pack::run(options).await?,
        Command::Push(options) => push::run(options).await?,
        Command::List(options) => list::run(options).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Accepts what is fit for a plugin's name.
fn name(text: &str) -> Result<String, &'static str> {
    keyway_sandbox::is_plugin_name(text)
        .then(|| text.to_owned())
        .ok_or("give 1 to 63 lower-case letters, digits and inner dashes")
}
