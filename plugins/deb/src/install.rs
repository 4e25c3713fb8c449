//! Installs missing packages, having recorded all that comes with them.

use keyway_sdk::packages::{self, FOLDER, RECORD};
use keyway_sdk::{Changes, Command, Machine, Problem, Result, package_lock};

use crate::Cx;
use crate::apt::{self, Apt};
use crate::dpkg::Database;

/// In the record: a package that the machine never had, which reset purges.
pub const NEW: &str = "new";
/// In the record: a package whose old configuration the machine had kept, and keeps at reset.
const RETURNED: &str = "returned";
const STALE_AFTER_SECONDS: u64 = 24 * 60 * 60;

pub fn install(
    cx: &Cx,
    machine: &dyn Machine,
    database: &Database,
    missing: &[String],
    out: &mut Changes,
) -> Result<()> {
    package_lock::wait(machine, &apt::LOCKS)?;
    out.reserve(&[FOLDER]);
    let iso = packages::iso(cx)?;
    let apt = Apt::configure(cx, machine, iso.is_some(), out)?;
    let [now, index_time, mounted, simulation] = machine.query([
        Command::new(packages::NOW),
        Command::new(apt::INDEX_TIME),
        Command::new(packages::ISO_MOUNTED),
        apt.simulate(missing),
    ])?;
    let now = now.stdout.trim();

    let repository = &cx.request.repository;
    let age = now
        .parse::<u64>()
        .ok()
        .zip(index_time.stdout.trim().parse().ok())
        .map(|(now, then)| now.saturating_sub(then));
    let stale = !simulation.ok() || age.is_none_or(|age| age > STALE_AFTER_SECONDS);
    if cx.round == 0
        && (stale || repository.update || iso.is_some() || !repository.sources.is_empty())
    {
        if let Some(iso) = iso.filter(|_| !mounted.ok()) {
            packages::mount_iso(out, &iso, now);
        }
        out.run(&format!("refresh-{now}"), apt.update());
        out.again();
        return Ok(());
    }
    if !simulation.ok() {
        return Err(Problem::new(
            format!(
                "apt cannot install {}: {}",
                missing.join(", "),
                simulation.complaint()
            ),
            "check the names, and that the machine's package sources have them and can be reached",
        ));
    }

    let [record] = machine.read([RECORD])?;
    let mut record = record.unwrap_or_default();
    for name in simulation.stdout.lines().filter_map(added_package) {
        if !record
            .lines()
            .any(|line| line.split(' ').nth(1) == Some(name))
        {
            let kind = if database.has_configuration_of(name) {
                RETURNED
            } else {
                NEW
            };
            record.push_str(&format!("{kind} {name}\n"));
        }
    }
    out.write(RECORD, record);
    out.run(&format!("install-{now}"), apt.install(missing));
    if iso.is_some() {
        out.run(&format!("unmount-{now}"), Command::new(packages::UNMOUNT));
    }
    Ok(())
}

/// The name in `Inst name (version …)`. An upgrade has its old version, in brackets, first.
fn added_package(line: &str) -> Option<&str> {
    let (name, rest) = line.strip_prefix("Inst ")?.split_once(' ')?;
    rest.starts_with('(').then_some(name)
}
