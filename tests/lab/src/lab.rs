//! A lab: a closed network and all that is in it.

use std::borrow::BorrowMut;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::{Error, Result};

use crate::host::Host;
use crate::parts;
use crate::prerequisites::{install_tools, prerequisites};
use crate::process::Process;
use crate::run::Run;
use crate::site::{Reaper, Site};
use crate::wait::in_parallel;

/// A closed network for hosts and servers. All of it is removed when this is dropped, or when
/// the process ends in any way.
pub struct Lab {
    site: Site,
    hosts_made: AtomicU16,
    _reaper: Reaper,
}

impl Lab {
    /// Makes an empty lab.
    pub fn new() -> Result<Self> {
        prerequisites().map_err(Error::msg)?;
        install_tools()?;
        let (site, reaper) = Site::create()?;
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f"])
            .arg(site.private_key())
            .run()?;
        Ok(Self {
            site,
            hosts_made: AtomicU16::new(0),
            _reaper: reaper,
        })
    }

    /// The name by which the `keyway-lab` program knows it.
    pub fn name(&self) -> &str {
        &self.site.name
    }

    /// Its folder, where tests may keep files.
    pub fn dir(&self) -> &Path {
        &self.site.dir
    }

    /// The file of the OpenSSH key that logs in to every host as root. Beside it is the `.pub`.
    pub fn private_key(&self) -> PathBuf {
        self.site.private_key()
    }

    /// A command that runs in the lab's network, with this machine's files.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.site.network.command(program)
    }

    /// Moves the calling thread into the lab's network, and so all threads that it starts later.
    pub fn enter(&self) -> Result<()> {
        self.site.network.enter()
    }

    /// Starts `command` in the background of the lab's network, with its output in `logs/NAME.log`.
    pub fn spawn(&self, name: &str, mut command: impl BorrowMut<Command>) -> Result<Process> {
        Process::spawn(&self.site, name, command.borrow_mut())
    }

    /// Boots a host.
    pub fn host(&self, name: &str) -> Result<Host> {
        self.host_with(name, &[])
    }

    /// Boots a host that has these Debian packages as well.
    pub fn host_with(&self, name: &str, packages: &[&str]) -> Result<Host> {
        Host::create(&self.site, name, self.next_number(), layers(packages)?)
    }

    /// Boots several hosts at once.
    pub fn hosts(&self, names: &[&str]) -> Result<Vec<Host>> {
        self.hosts_with(names, &[])
    }

    /// Boots several hosts at once, which have these Debian packages as well.
    pub fn hosts_with(&self, names: &[&str], packages: &[&str]) -> Result<Vec<Host>> {
        let layers = layers(packages)?;
        let numbered: Vec<_> = names
            .iter()
            .map(|name| (name, self.next_number()))
            .collect();
        in_parallel(&numbered, |(name, number)| {
            Host::create(&self.site, name, *number, layers.clone())
        })
    }

    fn next_number(&self) -> u16 {
        self.hosts_made.fetch_add(1, Ordering::Relaxed)
    }
}

fn layers(packages: &[&str]) -> Result<Vec<PathBuf>> {
    Ok(match packages {
        [] => vec![parts::root()?],
        _ => vec![parts::layer(packages)?, parts::root()?],
    })
}
