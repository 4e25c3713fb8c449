//! `keyway host`: the engine, with no management cluster.

mod census;
mod front;
mod login;
mod report;
mod rig;
mod run;

use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use keyway_engine::Fault;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::login::login_target;
pub use self::rig::{Rig, RigOptions};
use self::run::Run;
use crate::{inventory, state, terminal};

/// What a shell reports for a program that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// What to do with the machines.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Report all that makes each machine unfit. Changes nothing.
    Check(Options),
    /// Show each command and file difference that `apply` would make. Changes nothing.
    Plan(Options),
    /// Prepare each machine, then run the bootstrap data if there is any.
    Apply(Options),
    /// Move each node to the Kubernetes and runtime versions asked for: one host at a time, control
    /// planes first, stopping at the first failure. It does not drain them.
    Upgrade(Options),
    /// Give each node the registry and proxy settings of the file: one host at a time, stopping at
    /// the first failure. It restarts no pod.
    Reconfigure(Options),
    /// Undo all that Keyway did to each machine.
    Reset {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        reset: Reset,
    },
}

/// What all commands take.
#[derive(clap::Args)]
pub struct Options {
    /// The hosts to act on [default: all that are not in maintenance]
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,
    #[command(flatten)]
    inventory: inventory::Options,
    /// Bootstrap data: cloud-config, Ignition or a shell script. It runs at most once on a machine
    #[arg(long, value_name = "FILE")]
    bootstrap: Option<PathBuf>,
    /// A plugin that stands in for the one of its name. One of role `step` that no template lists
    /// is added as a step. Repeat it for more
    #[arg(long = "plugin", value_name = "FILE.wasm")]
    plugins: Vec<PathBuf>,
    #[command(flatten)]
    state: state::Options,
    /// How to report progress
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: report::Format,
    /// Also show each request of each plugin, with its verdict
    #[arg(short, long)]
    verbose: bool,
}

/// What only a reset takes.
#[derive(clap::Args)]
#[group(skip)]
pub struct Reset {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Also remove the machine's cache of downloads
    #[arg(long)]
    purge: bool,
    /// Reset a machine that this holder has claimed, as when its management cluster is lost. A
    /// refused reset names the holder
    #[arg(long, value_name = "HOLDER")]
    claim: Option<String>,
    /// Only undo the ledger, past a plugin whose own reset fails. What only a plugin knows of, such
    /// as packages and network devices, stays
    #[arg(long)]
    without_plugins: bool,
}

/// Which command is running.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Check,
    Plan,
    Apply,
    Upgrade,
    Reconfigure,
    Reset,
}

impl Verb {
    /// A fault in a change to running nodes must not reach them all.
    fn takes_turns(self) -> bool {
        matches!(self, Self::Upgrade | Self::Reconfigure)
    }
}

/// Runs the command on all chosen hosts.
pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let (verb, options, reset) = match command {
        Command::Check(options) => (Verb::Check, options, None),
        Command::Plan(options) => (Verb::Plan, options, None),
        Command::Apply(options) => (Verb::Apply, options, None),
        Command::Upgrade(options) => (Verb::Upgrade, options, None),
        Command::Reconfigure(options) => (Verb::Reconfigure, options, None),
        Command::Reset { options, reset } => (Verb::Reset, options, Some(reset)),
    };
    let inventory = options.inventory.read()?;
    let hosts = inventory.select(&options.hosts)?;
    if reset.as_ref().is_some_and(|reset| !reset.yes) {
        let names = Vec::from_iter(hosts.iter().map(String::as_str)).join(", ");
        let warning = format!("This removes Kubernetes and its data from {names}.");
        confirm(&warning, "nothing was reset")?;
    }
    let run = Run::prepare(verb, &options, reset, inventory, hosts).await?;
    let all_well = run.all_hosts(cancel_on_signal()?).await;
    Ok(if all_well {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn confirm(warning: &str, refusal: &str) -> Result<(), Fault> {
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{warning} Go on? [y/N] ")
        .and_then(|()| io::stdin().lock().take(64).read_line(&mut answer));
    if asked.is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        return Ok(());
    }
    if !answer.ends_with('\n') {
        terminal::eprint("");
    }
    Err(Fault::new(
        "NotConfirmed",
        refusal,
        "answer `y`, or give `--yes`",
    ))
}

/// The first Ctrl-C or SIGTERM stops the jobs between changes, and the second ends the program.
pub fn cancel_on_signal() -> io::Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let cancel = CancellationToken::new();
    let jobs = cancel.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if jobs.is_cancelled() {
                std::process::exit(INTERRUPTED);
            }
            jobs.cancel();
        }
    });
    Ok(cancel)
}
