//! `machine.tar.xz`: all that the controller had written to a bootstrapped worker. That is its
//! ledger, the files that the ledger lists, and the copies of the plugins that installed it.

use std::process::Command;
use std::slice;

use anyhow::Result;
use keyway_e2e::Cli;
use keyway_lab::{Host, Lab, Run};

use super::{HOST, fixture};
use crate::support::Before;

const FORWARDING: &str = "sysctl -n net.ipv4.ip_forward";

/// Makes a new host that worker, and gives what a reset must bring back.
pub fn install(host: &Host) -> Result<Before> {
    // The worker's had this mode, and so has the backup.
    host.sh("chmod 755 /etc/hostname")?;
    let before = Before::take(slice::from_ref(host))?;
    let mut unpack = Command::new("xzcat");
    let archive = unpack.arg(fixture("machine.tar.xz")).run_with(&[])?;
    host.command("tar")
        .args(["--extract", "--directory=/", "--file=-"])
        .run_with(&archive)?;
    host.reboot()?;
    host.sh("systemctl is-active containerd")?;
    assert_eq!(host.sh(FORWARDING)?, "1");
    Ok(before)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_ledger_guards_its_machine_and_is_undone_whole() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&[HOST])?;
    let before = install(&hosts[0])?;
    let cli = Cli::new(&lab, &hosts)?;

    let refusal = cli.attempt("reset", &[])?;
    refusal.failed(HOST, "connect", &["default/worker holds it"])?;

    cli.run("reset", &["--claim", "default/worker"])?;
    assert_eq!(hosts[0].sh(FORWARDING)?, "0");
    before.assert_all_restored()
}
