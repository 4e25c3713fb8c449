//! `cargo xtask generate`: the CRDs and the reference pages.

use std::env;
use std::process::Command;

use anyhow::{Context, ensure};

/// Options of `cargo xtask generate`.
#[derive(clap::Args)]
pub struct Options {
    /// Write nothing, and fail if a file is out of date.
    #[arg(long)]
    check: bool,
}

/// Builds `keyway`, which has the types and the command line, and lets it write the files.
pub fn run(options: &Options) -> anyhow::Result<()> {
    let root = crate::root();
    // With `-p`, cargo would choose other features and build every dependency again.
    let mut build = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    succeed(build.args(["build", "--workspace"]).current_dir(root))?;

    let target = root.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let mut generate = Command::new(target.join("debug/keyway"));
    succeed(
        generate
            .arg("generate")
            .arg(root)
            .args(options.check.then_some("--check")),
    )
}

fn succeed(command: &mut Command) -> anyhow::Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
