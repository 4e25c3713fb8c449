//! Compiled programs on real hosts, as root under systemd.
#![cfg(test)]

mod cloud_init;
#[path = "../common/mod.rs"]
mod common;
mod ignition;
mod safety;

use std::path::Path;

use anyhow::{Result, ensure};
use keyway_lab::{Host, Snapshot};
use keyway_userdata::Program;

const STATE: &str = "/var/lib/bootstrap-test";
const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";

/// The backups that shadow's tools keep of their own accord, and systemd's own records.
const NOT_OURS: [&str; 9] = [
    "/etc/.pwd.lock",
    "/etc/group-",
    "/etc/gshadow-",
    "/etc/passwd-",
    "/etc/shadow-",
    "/etc/subgid-",
    "/etc/subuid-",
    "/var/lib/systemd",
    STATE,
];

/// Does for a program what the engine does: backs up its files, runs it, and resets the host.
struct Run<'a> {
    host: &'a Host,
    program: Program,
    before: Snapshot,
    succeeded: bool,
    log: String,
    restore: String,
}

impl<'a> Run<'a> {
    fn new(host: &'a Host, document: &str) -> Result<Self> {
        let program = common::compile(document)?;
        let before = host.snapshot()?;
        host.sh(&format!(
            "mkdir -p -m 700 {STATE}; mount -t tmpfs -o noexec,mode=700 state {STATE}"
        ))?;
        let restore = host.sh(&backup_script(&program))?;
        let (succeeded, log) = run_as_unit(host, &program.script)?;
        Ok(Self {
            host,
            program,
            before,
            succeeded,
            log,
            restore,
        })
    }

    fn succeed(host: &'a Host, document: &str) -> Result<Self> {
        let run = Self::new(host, document)?;
        ensure!(run.succeeded, "{}", run.log);
        Ok(run)
    }

    /// Fails unless the host is then as it was before, but for what commands made.
    fn reset(self, made_by_commands: &[&str]) -> Result<()> {
        let (undone, log) = run_as_unit(self.host, self.program.undo.as_bytes())?;
        ensure!(undone, "{log}");
        self.host.sh(&format!("{}\numount {STATE}", self.restore))?;
        let left = self
            .before
            .diff(&self.host.snapshot()?)
            .without(&NOT_OURS)
            .without(made_by_commands);
        ensure!(left.is_empty(), "left after the reset:\n{left}");
        Ok(())
    }
}

/// Copies the program's files aside, and prints a script that restores them.
fn backup_script(program: &Program) -> String {
    let (mut files, mut folders) = (String::new(), String::new());
    for (index, path) in program.files.iter().map(|file| &file.path).enumerate() {
        let copy = format!("{STATE}/backup-{index}");
        files += &format!(
            "echo rm -f {path}; if cp -a {path} {copy} 2>/dev/null; then echo cp -a {copy} {path}; fi\n"
        );
        for parent in Path::new(path).ancestors().skip(1).map(Path::display) {
            folders += &format!("[ -e {parent} ] || echo 'rmdir {parent} 2>/dev/null || :'\n");
        }
    }
    files + &folders
}

fn run_as_unit(host: &Host, script: &[u8]) -> Result<(bool, String)> {
    host.write(&format!("{STATE}/script"), script)?;
    let status = host.sh(&format!(
        "systemd-run --quiet --wait --collect -p KillMode=process -E KEYWAY_STATE={STATE} \
         -p StandardOutput=truncate:{STATE}/log /bin/sh {STATE}/script && echo ok || :"
    ))?;
    Ok((
        status == "ok",
        host.sh(&format!("cat {STATE}/log; rm {STATE}/script"))?,
    ))
}
