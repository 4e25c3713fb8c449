//! The lab that the cases share, with small files. Each case leaves its hosts bare.

use std::fs;
use std::process::Command;
use std::slice;
use std::time::Duration;

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, Report, serve_light_files, version};
use keyway_lab::{Host, Lab, Mirror, in_parallel, sha256};

use crate::stage::{Link, Stage};

/// The version to upgrade to. Only stand-ins have it.
pub const NEXT: &str = "v1.34.99";
/// No case takes nearly this long.
pub const TIMEOUT: Duration = Duration::from_secs(180);

pub struct Ground(Stage);

impl Ground {
    /// The plugins are compiled and the files are in the cache.
    pub fn new() -> Result<Self> {
        let ground = Self(Stage::new(13, Link::Direct)?);
        serve_light_files(ground.lab())?;
        serve_next_release(ground.lab().mirror()?)?;
        let cli = Cli::new(ground.lab(), slice::from_ref(ground.spares()[0]))?;
        cli.run("apply", &[])?;
        cli.run("reset", &["--purge"])?;
        Ok(ground)
    }

    pub fn lab(&self) -> &Lab {
        &self.0.lab
    }

    /// The usual number of hosts and ten times it, each with its words for the table.
    pub fn sizes(&self) -> [(&'static str, &[Host]); 2] {
        let hosts = &self.0.hosts;
        [("1 host", &hosts[..1]), ("10 hosts", &hosts[1..11])]
    }

    pub fn one(&self) -> &[Host] {
        self.sizes()[0].1
    }

    pub fn spares(&self) -> [&Host; 2] {
        [&self.0.hosts[11], &self.0.hosts[12]]
    }
}

/// `keyway` in the lab's network, with the state folder that [`Cli`] uses.
pub fn keyway(cli: &Cli<'_>, lab: &Lab, arguments: &[&str]) -> Command {
    let mut command = lab.command(&cli.program);
    command
        .args(arguments)
        .env("KEYWAY_STATE_DIR", lab.dir().join("state"));
    command
}

/// Removes a state folder, or any other that is in the lab's.
pub fn remove(lab: &Lab, folder: &str) -> Result<()> {
    let path = lab.dir().join(folder);
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}

/// Fails unless the script succeeds on each host.
pub fn ensure_on(hosts: &[Host], script: &str) -> Result<()> {
    in_parallel(hosts, |host| host.sh(script)).map(drop)
}

pub fn ensure_prepared(hosts: &[Host]) -> Result<()> {
    ensure_on(hosts, "systemctl is-active containerd")
}

pub fn ensure_bare(hosts: &[Host]) -> Result<()> {
    ensure_on(hosts, "test ! -e /usr/local/bin/kubelet")
}

/// Fails unless each host has ended well, and with changes or none as `wanted` says.
pub fn ensure_changes(report: &Report, hosts: &[Host], wanted: bool) -> Result<()> {
    hosts.iter().try_for_each(|host| {
        report.done(host.name())?;
        let changes = report.changes(host.name());
        let has_some = !changes.is_empty();
        ensure!(has_some == wanted, "{} has {changes:?}", host.name());
        Ok(())
    })
}

/// An upgrade asks kubelet for its version.
fn serve_next_release(mirror: &Mirror) -> Result<()> {
    let (present, kubelet) = (version(), mirror.path_of("kubelet")?);
    for path in mirror.paths().iter().filter(|path| path.contains(&present)) {
        mirror.put(&path.replace(&present, NEXT), mirror.read(path)?);
    }
    for release in [present.as_str(), NEXT] {
        let path = kubelet.replace(&present, release);
        let script = format!("#!/bin/sh\necho Kubernetes {release}\n");
        mirror.put(&format!("{path}.sha256"), sha256(script.as_bytes())?);
        mirror.put(&path, script);
    }
    Ok(())
}
