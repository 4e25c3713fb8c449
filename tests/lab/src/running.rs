//! A lab that another process owns, as the `keyway-lab` program sees it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::host::{host_dir, runc};
use crate::namespace::Network;
use crate::parts;
use crate::site::{Site, labs_dir};
use crate::wait::wait_for;

/// The owner of a lab that stays up ends it when this file is gone.
const MARKER: &str = "up";
const END_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn stay_up(site: &Site, announce: impl FnOnce() -> Result<()>) -> Result<()> {
    let marker = site.dir.join(MARKER);
    File::create(&marker)?;
    announce()?;
    while marker.exists() {
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// A lab found by its name.
#[derive(Debug)]
pub struct RunningLab {
    dir: PathBuf,
}

impl RunningLab {
    /// The lab of this name. With no name, the only one that stays up.
    pub fn find(name: Option<&str>) -> Result<Self> {
        let labs = labs_dir()?;
        let entries = fs::read_dir(&labs).into_iter().flatten().flatten();
        let names: Vec<_> = entries
            .filter(|entry| match name {
                Some(name) => entry.file_name() == name,
                None => entry.path().join(MARKER).exists(),
            })
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        match (&names[..], name) {
            ([found], _) => Ok(Self {
                dir: labs.join(found),
            }),
            ([], Some(name)) => bail!("there is no lab named {name}"),
            ([], None) => bail!("no lab is up"),
            _ => bail!("several labs are up; name one of {}", names.join(", ")),
        }
    }

    /// The lab's network, unless its reaper is gone, as after a crash of the machine.
    fn network(&self) -> Option<Network> {
        let pid = fs::read_to_string(self.dir.join("namespace.pid"))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        let arguments = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
        let dir = self.dir.as_os_str().as_encoded_bytes();
        arguments
            .split(|byte| *byte == 0)
            .any(|argument| argument == dir)
            .then_some(Network(pid))
    }

    /// A command in the lab's network.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        Ok(self
            .network()
            .context("the lab has ended")?
            .command(program))
    }

    /// A command on one of its hosts, with a terminal of its own if `terminal` is set.
    pub fn host_command(
        &self,
        host: &str,
        program: impl AsRef<OsStr>,
        terminal: bool,
    ) -> Result<Command> {
        let dir = host_dir(&self.dir, host);
        ensure!(dir.join("pid").exists(), "the lab has no host named {host}");
        let mut command = runc(&parts::host_runc()?, &dir);
        command
            .arg("exec")
            .args(terminal.then_some("--tty"))
            .arg("host")
            .arg(program);
        Ok(command)
    }

    /// Ends a lab that stays up, and waits until all of it is gone.
    pub fn down(self) -> Result<()> {
        if self.network().is_none() {
            return Ok(fs::remove_dir_all(&self.dir)?);
        }
        fs::remove_file(self.dir.join(MARKER))
            .context("this lab belongs to a running test, and ends with it")?;
        wait_for("the lab to end", END_TIMEOUT, || {
            ensure!(!self.dir.exists(), "{} is still there", self.dir.display());
            Ok(())
        })
    }
}
