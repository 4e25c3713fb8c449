//! Developer commands, run as `cargo xtask`.

mod chart;
mod dist;
mod generated;
mod plugins;
mod templates;
mod testing;
mod workspace;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;

use crate::workspace::{cargo, program, run, target_dir};

/// Developer commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Turn three throw-away hosts into a cluster, through Cluster API.
    Demo,
    /// Run all tests but the long scenarios. Without root, those that need the lab are skipped.
    Test,
    /// Run the end-to-end tests.
    E2e {
        /// Only this one.
        scenario: Option<String>,
    },
    /// Time the program of a release beside the floor.
    #[command(disable_help_flag = true)]
    Bench(PassedOn),
    /// Start (`up`), enter (`run`, `shell`) or remove (`down`) a lab to work in by hand.
    #[command(disable_help_flag = true)]
    Lab(PassedOn),
    /// Build the built-in plugins and the examples as components.
    Plugins(plugins::Options),
    /// Build a release: the providers for clusterctl, the program's archive and its image.
    Dist(dist::Options),
    /// Write the CRDs, the cluster templates, the chart and the reference pages from their sources.
    Generate {
        /// Write nothing, and fail if a file is out of date.
        #[arg(long)]
        check: bool,
    },
}

#[derive(clap::Args)]
struct PassedOn {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    match perform(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cargo xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<()> {
    match task {
        Task::Demo => in_lab("keyway-demo", &[]),
        Task::Test => testing::test(),
        Task::E2e { scenario } => testing::e2e(scenario.as_deref()),
        Task::Bench(PassedOn { arguments }) => bench(&arguments),
        Task::Lab(PassedOn { arguments }) => in_lab("keyway-lab", &arguments),
        Task::Plugins(options) => plugins::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Generate { check } => {
            templates::generate(check)?;
            chart::generate(check)?;
            run(program("keyway")?
                .arg("generate")
                .arg(root())
                .args(check.then_some("--check")))
        }
    }
}

fn in_lab(name: &str, arguments: &[OsString]) -> Result<()> {
    need_lab()?;
    run(program(name)?.args(arguments))
}

/// Times the program of a release, unless `KEYWAY_PROGRAM` names another. The harness is optimised
/// too, since the floor and the relays are part of it.
fn bench(arguments: &[OsString]) -> Result<()> {
    need_lab()?;
    let release = target_dir().join("release");
    let mut harness = Command::new(release.join("keyway-bench"));
    if !is_set("KEYWAY_PROGRAM") {
        dist::Program::build()?;
        harness.env("KEYWAY_PROGRAM", release.join("keyway"));
    }
    // With `keyway` among the packages, the dependencies have the features that they have for it.
    let mut build = cargo(&["build", "--release", "--bin=keyway-bench"]);
    run(build.args(["--package=keyway", "--package=keyway-e2e"]))?;
    run(harness.args(arguments))
}

/// Whether an environment variable has a value.
fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// Fails in one line, before anything is built, if the lab cannot run here.
fn need_lab() -> Result<()> {
    keyway_lab::prerequisites().map_err(anyhow::Error::msg)
}

/// The root of the checkout.
fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
