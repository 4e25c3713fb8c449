//! Installs missing packages in three rounds: refresh, record and install, record the keys.

use keyway_sdk::packages::{self, FOLDER};
use keyway_sdk::{Changes, Command, Machine, Output, Problem, Result, package_lock};

use crate::dnf::{self, Dnf};
use crate::record::Record;
use crate::{Cx, database};

/// The round after the install.
pub const AFTERWARDS: u32 = 2;

pub fn install(
    cx: &Cx,
    machine: &dyn Machine,
    missing: &[String],
    out: &mut Changes,
) -> Result<()> {
    package_lock::wait(machine, &database::LOCKS)?;
    let [now, mounted, probe] =
        machine.query([packages::NOW, packages::ISO_MOUNTED, dnf::PROBE].map(Command::new))?;
    let now = now.stdout.trim();
    out.reserve(&[FOLDER]);
    let iso = packages::iso(cx)?;
    let dnf = Dnf::configure(cx, machine, !probe.not_found(), iso.is_some(), out)?;

    if cx.round == 0 {
        if let Some(iso) = iso.filter(|_| !mounted.ok()) {
            packages::mount_iso(out, &iso, now);
        }
        // A second try may follow a fix to the sources, which an index that is still valid hides.
        if cx.request.repository.update || cx.manages(packages::RECORD) {
            out.run(&format!("expire-{now}"), dnf.expire());
        }
        Record::read(machine)?.unwrap_or_default().write(out);
        out.run(&format!("refresh-{now}"), dnf.refresh());
        out.again();
        return Ok(());
    }

    // A declined transaction ends with a failure too, so only its table tells.
    let [simulation] = machine.query([dnf.simulate(missing)])?;
    let text = format!("{}\n{}", simulation.stdout, simulation.stderr);
    let unknown = text
        .lines()
        .find(|line| line.starts_with("No package ") || line.starts_with("No match for "));
    if unknown.is_some() || !(simulation.ok() || text.contains("Transaction Summary")) {
        return Err(refusal(dnf.program, missing, unknown, &simulation));
    }
    let mut record = Record::read(machine)?.unwrap_or_default();
    record.open(dnf::coming(&text), &database::installed(machine)?);
    record.write(out);
    out.run(&format!("install-{now}"), dnf.install(missing));
    if iso.is_some() {
        out.run(&format!("unmount-{now}"), Command::new(packages::UNMOUNT));
    }
    out.again();
    Ok(())
}

pub fn record_keys(machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    let mut record = Record::read(machine)?.unwrap_or_default();
    record.close(&database::installed(machine)?);
    record.write(out);
    Ok(())
}

fn refusal(
    program: &str,
    missing: &[String],
    unknown: Option<&str>,
    simulation: &Output,
) -> Problem {
    Problem::new(
        format!(
            "{program} cannot install {}: {}",
            missing.join(", "),
            unknown.unwrap_or(simulation.complaint())
        ),
        "check the names, and that the machine's package sources have them",
    )
}
