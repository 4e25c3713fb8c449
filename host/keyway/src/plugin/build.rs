//! `keyway plugin build`: from a Rust project to a component that is known to load.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, anyhow, bail, ensure};
use keyway_engine::Fault;
use serde_json::Value;

use crate::{state, terminal};

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(clap::Args)]
pub struct Options {
    /// The project's folder. It is built with $CARGO, or else the cargo on the PATH
    #[arg(value_name = "DIR", default_value = ".")]
    project: PathBuf,
    /// The file to write [default: plugin.wasm in the project]
    #[arg(long, value_name = "FILE")]
    to: Option<PathBuf>,
    #[command(flatten)]
    state: state::Options,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let Options { project, to, state } = options;
    ensure!(
        project.join("Cargo.toml").is_file(),
        "{} has no Cargo.toml. To fix: name a plugin's folder, or make one with `keyway plugin new`",
        project.display()
    );
    let engine = state.open()?.engine()?;
    let to = to.unwrap_or_else(|| project.join(super::COMPONENT));
    let module = tokio::task::spawn_blocking(move || compile(&project)).await??;
    let component = keyway_sandbox::componentize(&module).map_err(Fault::from)?;
    let plugin = engine.sandbox().load(component.into()).await.map_err(|error| {
        anyhow!("{error}. To fix: correct the plugin's `describe`, and see that `keyway_sdk::export!` names the plugin")
    })?;
    fs::write(&to, plugin.bytes()).map_err(|error| {
        anyhow!(
            "cannot write {}: {error}. To fix: name another file with `--to`",
            to.display()
        )
    })?;
    let (description, size) = (plugin.description(), plugin.bytes().len().div_ceil(1 << 10));
    terminal::print(&format!(
        "{}: {} {}, role {}, {size} KiB, {}",
        to.display(),
        description.name,
        description.version,
        description.role,
        plugin.digest()
    ));
    Ok(())
}

/// Gives the project's core module.
fn compile(project: &Path) -> anyhow::Result<Vec<u8>> {
    ensure!(
        !lacks_target(project),
        "this Rust toolchain cannot build for {TARGET}. To fix: run `rustup target add {TARGET}`, or set CARGO and RUSTC to a toolchain that can"
    );
    let built = tool("CARGO", "cargo", project)
        .args(["build", "--release", "--lib", "--target", TARGET])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            anyhow!("cannot run cargo: {error}. To fix: install Rust, or set CARGO to its cargo")
        })?;
    ensure!(
        built.status.success(),
        "the plugin does not compile. To fix: see cargo's messages above"
    );
    let Some(module) = last_module(&String::from_utf8_lossy(&built.stdout)) else {
        bail!(
            "cargo made no .wasm file. To fix: put `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml"
        );
    };
    fs::read(&module).with_context(|| format!("cannot read {module}"))
}

/// Where rustc cannot be asked, cargo will say what is wrong.
fn lacks_target(project: &Path) -> bool {
    let answer = tool("RUSTC", "rustc", project)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output();
    answer.is_ok_and(|answer| {
        answer.status.success()
            && !Path::new(String::from_utf8_lossy(&answer.stdout).trim_end()).is_dir()
    })
}

/// It runs in the project, whose files may choose a toolchain.
fn tool(variable: &str, default: &str, project: &Path) -> Command {
    let program = env::var_os(variable).filter(|program| !program.is_empty());
    let mut command = Command::new(program.unwrap_or_else(|| default.into()));
    command.current_dir(project);
    command
}

/// cargo reports a package after its dependencies.
fn last_module(messages: &str) -> Option<String> {
    messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message
            .get("filenames")?
            .as_array()?
            .iter()
            .filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(String::from)
    })
}
