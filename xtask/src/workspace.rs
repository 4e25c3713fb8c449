//! Builds and runs the workspace's programs.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, Command};

use anyhow::{Context, Result};

/// cargo, in the checkout.
pub fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments).current_dir(crate::root());
    // `cargo run` has set these for us, and build scripts that watch them would run again.
    for (name, _) in env::vars_os().filter(|(name, _)| is_set_by_cargo_run(name)) {
        cargo.env_remove(name);
    }
    cargo
}

fn is_set_by_cargo_run(name: &OsString) -> bool {
    name.to_str()
        .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
}

/// Builds all programs, and gives one of them. With `-p`, cargo would choose other features
/// and build every dependency again.
pub fn program(name: &str) -> Result<Command> {
    run(&mut cargo(&["build", "--workspace"]))?;
    Ok(Command::new(target_dir().join("debug").join(name)))
}

/// Where cargo puts what it builds.
pub fn target_dir() -> PathBuf {
    crate::root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Runs a command. If it fails it has said why, so we end with its status and add nothing.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    if !status.success() {
        process::exit(status.code().unwrap_or(1));
    }
    Ok(())
}
