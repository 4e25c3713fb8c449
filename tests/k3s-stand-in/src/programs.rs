//! The real programs, which k3s has inside it and the stand-in borrows from the lab.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use serde::Deserialize;

const LOGS: &str = "/var/log/k3s-stand-in";

/// The line that a test appends to this program, to make a release of it.
#[derive(Deserialize)]
struct Release {
    version: String,
    /// The folders of the programs, joined by colons.
    path: String,
    cni: String,
}

pub struct Programs {
    release: Release,
    /// Each with its name, and where its output begins in its log.
    running: RefCell<Vec<(&'static str, Child, u64)>>,
}

impl Programs {
    pub fn of_this_release() -> Result<Self> {
        let (mut own, mut end) = (File::open("/proc/self/exe")?, Vec::new());
        own.seek(SeekFrom::End(-4096))?;
        own.read_to_end(&mut end)?;
        let line = end.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        Ok(Self {
            release: serde_json::from_slice(line).context("no test has made a release of this")?,
            running: RefCell::default(),
        })
    }

    pub fn version(&self) -> &str {
        &self.release.version
    }

    pub fn cni_folder(&self) -> &str {
        &self.release.cni
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        let path = format!("{}:/usr/sbin:/usr/bin", self.release.path);
        // A lab's many servers share few cores, and have memory to spare.
        command.env("PATH", path).env("GOGC", "300");
        command.env_remove("NOTIFY_SOCKET");
        command
    }

    pub fn start(&self, name: &'static str, flags: impl IntoIterator<Item = String>) -> Result<()> {
        fs::create_dir_all(LOGS)?;
        let path = format!("{LOGS}/{name}.log");
        let log = File::options().create(true).append(true).open(path)?;
        let (start, mut command) = (log.metadata()?.len(), self.command(name));
        command.args(flags).stdout(log.try_clone()?).stderr(log);
        let child = command.spawn().with_context(|| format!("running {name}"))?;
        self.running.borrow_mut().push((name, child, start));
        Ok(())
    }

    /// What a program has printed since this process started it.
    pub fn output(&self, name: &str) -> String {
        let running = self.running.borrow();
        let log = fs::read(format!("{LOGS}/{name}.log")).unwrap_or_default();
        let start = running.iter().find(|(started, ..)| *started == name);
        let own = start.and_then(|(.., start)| log.get(usize::try_from(*start).ok()?..));
        String::from_utf8_lossy(own.unwrap_or_default()).into_owned()
    }

    /// k3s is one process, so it ends with any of its parts.
    pub async fn first_to_end(&self) -> Error {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let ended = (self.running.borrow_mut().iter_mut())
                .find_map(|(name, child, _)| Some((*name, child.try_wait().ok()??)));
            if let Some((name, status)) = ended {
                let output = self.output(name);
                let last = output.lines().last().unwrap_or_default();
                return anyhow!("{name} has ended with {status}: {last}");
            }
        }
    }

    /// Pods and their shims go on.
    pub fn stop(&self) {
        for (_, child, _) in self.running.borrow_mut().iter_mut().rev() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}
