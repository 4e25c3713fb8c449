//! Every command and controller path, at its usual size and at ten times it.

mod bootstrap;
mod commands;
mod controller;
mod cost;
mod files;
mod ground;
mod links;
mod plugins;
mod table;
mod watch;

use anyhow::Result;
use clap::ValueEnum;

use self::ground::Ground;
use self::table::Table;

/// Cases that share their set-up.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Group {
    /// Each `keyway host` command, on 1 and 10 hosts.
    Commands,
    /// A sudo user, a bastion, delay, and dead and slow hosts.
    Links,
    /// Large bootstrap documents.
    Bootstrap,
    /// A node's real files: a cold cache and `artifacts pull`.
    Files,
    /// Each `keyway plugin` command that needs no management cluster.
    Plugins,
    /// The controller's paths, `keyway logs` and `keyway plugin list`.
    Controller,
}

/// Prints a Markdown table. A group that fails does not stop the others, which get new hosts.
pub fn run(groups: &[Group]) -> Result<()> {
    let mut ground = Ground::new()?;
    let (mut table, mut outcome) = (Table::default(), Ok(()));
    for group in crate::or_all(groups) {
        let result = match group {
            Group::Commands => commands::run(&ground, &mut table),
            Group::Links => links::run(&ground, &mut table),
            Group::Bootstrap => bootstrap::run(&ground, &mut table),
            Group::Files => files::run(&mut table),
            Group::Plugins => plugins::run(&ground, &mut table),
            Group::Controller => controller::run(&ground, &mut table),
        };
        if let Err(error) = result {
            eprintln!("  {group:?} failed: {error:#}");
            outcome = Err(anyhow::anyhow!("the table is not whole"));
            ground = Ground::new()?;
        }
    }
    print!("{table}");
    outcome
}
