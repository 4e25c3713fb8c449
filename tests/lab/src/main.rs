//! `keyway-lab`: a lab to work in by hand.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Args, Parser};
use keyway_lab::{Lab, RunningLab, in_background, parts};

/// Throw-away hosts, a mirror, a registry and a management plane on a closed network.
#[derive(Parser)]
enum Action {
    /// Starts a lab, which stays up in the background
    Up(Contents),
    /// Ends a lab, and removes all of it
    Down {
        /// May be left out when only one is up
        lab: Option<String>,
    },
    /// Runs a command in a lab's network
    Run {
        lab: String,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Runs a command, or a shell, on a host, without SSH
    Shell {
        lab: String,
        host: String,
        #[arg(last = true, default_value = "bash")]
        command: Vec<OsString>,
    },
    /// Builds all parts ahead of their first use
    Prepare,
}

#[derive(Args)]
struct Contents {
    /// How many hosts to boot
    #[arg(long, default_value_t = 3)]
    hosts: u8,
    /// Also start a management cluster with Cluster API
    #[arg(long)]
    management: bool,
    /// Debian packages to add to each host
    #[arg(long, value_delimiter = ',')]
    packages: Vec<String>,
}

fn main() -> ExitCode {
    perform(Action::parse()).unwrap_or_else(|error| {
        eprintln!("keyway-lab: {error:#}");
        ExitCode::FAILURE
    })
}

fn perform(action: Action) -> Result<ExitCode> {
    match action {
        Action::Up(contents) => return in_background(|lab| fill(lab, &contents)),
        Action::Down { lab } => RunningLab::find(lab.as_deref())?.down()?,
        Action::Prepare => parts::prepare()?,
        Action::Run { lab, command } => {
            let (program, arguments) = command.split_first().context("name a command")?;
            bail!(
                RunningLab::find(Some(&lab))?
                    .command(program)?
                    .args(arguments)
                    .exec()
            );
        }
        Action::Shell { lab, host, command } => {
            let (program, arguments) = command.split_first().context("name a command")?;
            let terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
            bail!(
                RunningLab::find(Some(&lab))?
                    .host_command(&host, program, terminal)?
                    .args(arguments)
                    .exec()
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn fill(lab: &Lab, contents: &Contents) -> Result<Box<dyn Send>> {
    let (name, program) = (lab.name(), env::current_exe()?);
    let mut rows = vec![("lab".to_owned(), name.to_owned())];
    let mut row = |label: &str, value: String| rows.push((label.to_owned(), value));

    let names: Vec<_> = (1..=contents.hosts)
        .map(|number| format!("host{number}"))
        .collect();
    for host in lab.hosts_with(&borrowed(&names), &borrowed(&contents.packages))? {
        row(
            host.name(),
            format!("{} {}", host.address(), host.address_v6()),
        );
    }
    row("key", lab.private_key().display().to_string());
    row("mirror", lab.mirror()?.url());
    row("registry", lab.registry()?.address());
    if contents.management {
        row(
            "kubeconfig",
            lab.management()?.kubeconfig().display().to_string(),
        );
    }
    row(
        "kubectl",
        parts::kubernetes(parts::KUBERNETES)?
            .join("kubectl")
            .display()
            .to_string(),
    );
    row(
        "run",
        format!("{} run {name} -- COMMAND", program.display()),
    );
    row(
        "shell",
        format!("{} shell {name} HOST [-- COMMAND]", program.display()),
    );
    row("end", format!("{} down {name}", program.display()));

    let table: String = rows
        .iter()
        .map(|(label, value)| format!("{label:<11}{value}\n"))
        .collect();
    write!(io::stdout(), "{table}")?;
    Ok(Box::new(()))
}

fn borrowed(strings: &[String]) -> Vec<&str> {
    strings.iter().map(String::as_str).collect()
}
