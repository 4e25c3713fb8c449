//! Developer commands, run as `cargo xtask`.

mod generate;
mod plugins;
mod wasm_toolchain;

use std::path::Path;

use clap::Parser;

/// Developer commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the built-in plugins and the examples as components.
    Plugins(plugins::Options),
    /// Write the CRDs and the reference pages from the code.
    Generate(generate::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Plugins(options) => plugins::run(&options),
        Task::Generate(options) => generate::run(&options),
    }
}

/// The root of the checkout.
fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
