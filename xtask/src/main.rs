//! Developer commands, run as `cargo xtask`.

mod chart;
mod dist;
mod generated;
mod plugins;
mod templates;
mod testing;
mod workspace;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::{Profile, program, run};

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
    /// Time a release build beside the floor.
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
        Task::Demo => in_lab("keyway-demo", Profile::Dev, &[]),
        Task::Test => testing::test(),
        Task::E2e { scenario } => testing::e2e(scenario.as_deref()),
        Task::Bench(PassedOn { arguments }) => in_lab("keyway-bench", Profile::Release, &arguments),
        Task::Lab(PassedOn { arguments }) => in_lab("keyway-lab", Profile::Dev, &arguments),
        Task::Plugins(options) => plugins::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Generate { check } => {
            templates::generate(check)?;
            chart::generate(check)?;
            run(program("keyway", Profile::Dev)?
                .arg("generate")
                .arg(root())
                .args(check.then_some("--check")))
        }
    }
}

fn in_lab(name: &str, profile: Profile, arguments: &[OsString]) -> Result<()> {
    need_lab()?;
    run(program(name, profile)?.args(arguments))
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
