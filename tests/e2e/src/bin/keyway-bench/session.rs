//! The floor's work on one host: one OpenSSH connection, one tar stream, and then a shell.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use keyway_lab::Lab;
use serde_json::Value;

use crate::payload::Payload;

pub struct Session {
    pub host: String,
    ssh: Command,
    archive: PathBuf,
    start_script: String,
}

impl Session {
    /// For an entry of `nodes.instances`. It does not connect yet.
    pub fn new(lab: &Lab, payload: &Payload, instance: &Value) -> Self {
        let [host, address] =
            ["name", "address"].map(|key| instance[key].as_str().unwrap_or_default());
        let mut ssh = lab.command("ssh");
        ssh.args([
            "-F/dev/null",
            "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null",
            "-oLogLevel=error",
            // Its defaults are slower.
            "-oKexAlgorithms=curve25519-sha256",
            "-caes128-gcm@openssh.com",
            &format!("-p{}", instance["auth"]["port"]),
            "-i",
        ])
        .arg(lab.private_key())
        .arg(format!("root@{address}"))
        .arg(format!(
            "head -c {} | tar -xP && exec sh -e >/dev/null 2>&1",
            payload.size
        ));
        Self {
            host: host.into(),
            ssh,
            archive: payload.archive.clone(),
            start_script: payload.start_script(host, address),
        }
    }

    /// Sends the files, starts the runtime, and then runs `script` as soon as it is known.
    pub fn run(mut self, script: impl FnOnce() -> Result<String>) -> Result<()> {
        let mut ssh = self.ssh.stdin(Stdio::piped()).spawn()?;
        let mut stdin = ssh.stdin.take().context("ssh has no input")?;
        io::copy(&mut File::open(&self.archive)?, &mut stdin)?;
        stdin.write_all(self.start_script.as_bytes())?;
        stdin.write_all(script()?.as_bytes())?;
        drop(stdin);
        ensure!(ssh.wait()?.success(), "the script failed on {}", self.host);
        Ok(())
    }
}
