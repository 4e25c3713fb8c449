//! Whose containerd runs on the machine: ours, or one that was there before.

use keyway_sdk::{Changes, Command, Machine, Problem, Result, UnitFile, Version, runtime};

use crate::{Cx, DROP_INS, downloads};

pub const VERSION: &str = "containerd --version";
pub const UNIT: &str = "/etc/systemd/system/containerd.service";
const PROGRAM: &str = "/usr/local/bin/containerd";
const RUNC: &str = "/usr/local/sbin/runc";
pub const PATHS: [&str; 5] = [
    UNIT,
    PROGRAM,
    RUNC,
    "/usr/local/bin/containerd-shim-runc-v2",
    "/usr/local/bin/ctr",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The machine had none.
    Ours,
    /// The machine's own, which gets our configuration.
    Found,
    /// The machine's own service, running our newer programs until reset.
    Overlaid,
}

pub struct Installation {
    pub origin: Origin,
    pub version: Version,
}

/// A service that the machine had gets this drop-in, which later runs know it by.
pub fn drop_in() -> String {
    format!("{DROP_INS}/keyway.conf")
}

/// Refuses to replace programs of ours by those of an earlier release line.
pub fn ensure_no_way_back(cx: &Cx, machine: &dyn Machine) -> Result<()> {
    if !cx.manages(PROGRAM) {
        return Ok(());
    }
    let [answer] = machine.query([Command::new(VERSION)])?;
    let wanted = downloads::version(cx)?;
    match Version::find(&answer.stdout) {
        Some(found) if !wanted.at_least(found.major, found.minor) => Err(too_old(
            &found,
            &wanted,
            "name that version or a later one, or replace the Machine",
        )),
        _ => Ok(()),
    }
}

fn too_old(found: &Version, wanted: &Version, remedy: &str) -> Problem {
    Problem::new(
        format!("the machine has containerd {found}, whose data the older {wanted} may not read"),
        remedy,
    )
}

impl Installation {
    /// A running node, which has a `previous` context, keeps the machine's own programs until
    /// another version is named.
    pub fn find(cx: &Cx, previous: Option<&Cx>, machine: &dyn Machine) -> Result<Self> {
        let wanted = downloads::version(cx)?;
        if cx.manages(UNIT) {
            return Ok(Self {
                origin: Origin::Ours,
                version: wanted,
            });
        }
        if cx.manages(&drop_in()) && cx.manages(PROGRAM) {
            return Ok(Self {
                origin: Origin::Overlaid,
                version: wanted,
            });
        }
        let [answer] = machine.query([Command::new(VERSION)])?;
        if answer.not_found() {
            return Ok(Self {
                origin: Origin::Ours,
                version: wanted,
            });
        }
        let found = Version::find(&answer.stdout).ok_or_else(|| {
            Problem::new(
                format!(
                    "the machine's containerd does not tell its version: {}",
                    answer.complaint()
                ),
                "repair or remove it",
            )
        })?;
        let named = runtime::names_anew(cx, previous, "containerd", |manager| &manager.version);
        if named && !wanted.at_least(found.major, found.minor) {
            let remedy = "leave the version out to use the machine's own, or remove that one";
            return Err(too_old(&found, &wanted, remedy));
        }
        if named && wanted.numbers() < found.numbers() {
            machine.log(&format!(
                "keeping the machine's containerd {found}, a later patch of {wanted}"
            ));
        }
        if (!found.at_least(1, 6) && !cx.is_reconfiguring())
            || (named && wanted.numbers() > found.numbers())
        {
            return Ok(Self {
                origin: Origin::Overlaid,
                version: wanted,
            });
        }
        Ok(Self {
            origin: Origin::Found,
            version: found,
        })
    }

    /// The unit comes before the programs, so that an interrupted install is known as ours.
    pub fn apply(&self, out: &mut Changes) {
        if self.origin == Origin::Ours {
            out.write_unit(
                UNIT,
                &runtime::container_service("containerd", PROGRAM, &[]),
            );
        } else {
            let mut unit = UnitFile::new("Service")
                .set("Delegate", "yes")
                .set("KillMode", "process");
            if self.origin == Origin::Overlaid {
                unit = unit.set("ExecStart", "").exec("ExecStart", PROGRAM, &[]);
            }
            out.write_unit(&drop_in(), &unit);
        }
        if self.origin != Origin::Found {
            out.install_programs("containerd", &downloads::PROGRAMS, "/usr/local/bin");
            out.install("runc", RUNC, 0o755);
        }
    }
}
