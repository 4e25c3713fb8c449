//! Hardened, odd and unfit machines, and the ways to reach them.

mod checks;
mod controller;
mod firewalls;
mod hardened;
mod links;
mod logins;
mod system;

use std::process::Command;

use anyhow::Result;
use keyway_e2e::{Cli, Report};
use keyway_lab::{Host, Lab, Process, Run, wait_for};

use crate::support::TIMEOUT;

const PASSWORD: &str = r#"it's "$HOME" \n `pässwörd` %s! MARKER"#;

/// Replaces sshd's whole configuration, which leaves it without SFTP and `AcceptEnv`.
fn configure_sshd(host: &Host, settings: &str) -> Result<()> {
    host.write("/etc/ssh/sshd_config", format!("UsePAM yes\n{settings}\n"))?;
    host.sh("systemctl reset-failed ssh; systemctl restart ssh")
        .map(drop)
}

/// Starts a service that listens on a port.
fn listen(host: &Host, unit: &str, port: u16) -> Result<()> {
    let program = format!(
        "use IO::Socket; my $s = IO::Socket::INET->new(LocalPort => {port}, Listen => 9, ReuseAddr => 1) or die; 1 while $s->accept"
    );
    host.write("/root/listen.pl", program)?;
    host.sh(&format!(
        "systemd-run --quiet --unit {unit} perl /root/listen.pl"
    ))?;
    wait_for("the listener", TIMEOUT, || {
        host.sh(&format!("ss -ltn | grep ':{port} '"))
    })
    .map(drop)
}

/// Makes a key in the lab's folder, and gives its path.
fn new_key(lab: &Lab, name: &str, options: &[&str]) -> Result<String> {
    let path = lab.dir().join(name).display().to_string();
    Command::new("ssh-keygen")
        .args(["-q", "-N", "", "-f", &path])
        .args(options)
        .run()?;
    Ok(path)
}

/// A `keyway host apply` that runs while the test acts on the host.
struct Applying(Process);

impl Applying {
    fn start(lab: &Lab, cli: &Cli, arguments: &[&str]) -> Result<Self> {
        let mut command = cli.command("apply", arguments)?;
        lab.spawn("apply", command.args(["--output", "json"]))
            .map(Self)
    }

    fn wait_until_it_says(&self, words: &str, times: usize) -> Result<()> {
        self.0.wait_for_log(words, times, TIMEOUT)
    }

    fn finish(mut self) -> Result<Report> {
        Ok(Report {
            succeeded: self.0.wait()?.success(),
            stdout: self.0.log()?,
            stderr: String::new(),
        })
    }
}
