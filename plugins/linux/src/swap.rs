//! Swap off, now and after a reboot.

use keyway_sdk::{Change, Changes, Command, UnitFile};

use crate::files::Files;

pub const FSTAB: &str = "/etc/fstab";
pub const IN_USE: &str = "/proc/swaps";
const TARGET: &str = "/etc/systemd/system/swap.target";
const EVERY_SWAP_UNIT: &str = "/etc/systemd/system/swap.d/keyway.conf";
const LIST_UNITS: &str = "systemctl list-unit-files --no-legend --no-pager *.swap";

/// Services that turn swap on by themselves.
pub const SERVICES: [&str; 4] = [
    "armbian-zram-config.service",
    "dphys-swapfile.service",
    "zram-config.service",
    "zramswap.service",
];
pub const QUERIES: [&str; 1] = ["systemctl list-unit-files"];
pub const RUNS: [&str; 2] = ["swapoff -a", "swapon -a"];
pub const WRITES: [&str; 3] = [FSTAB, TARGET, EVERY_SWAP_UNIT];

/// Lists the units that could turn swap on, generated ones too.
pub fn query() -> Command {
    Command::new(LIST_UNITS).args(SERVICES)
}

/// Whether /proc/swaps has a line below its heading.
pub fn in_use(files: &Files) -> bool {
    files.text(IN_USE).lines().nth(1).is_some()
}

pub fn apply(files: &Files, unit_files: &str, out: &mut Changes) {
    let in_use = in_use(files);
    // This comes first so that its undo comes last, when fstab is back.
    if in_use {
        let off = Command::new("swapoff -a").timeout(900);
        out.run_with_undo("swap-off", off, Command::new("swapon -a"));
    }
    let fstab = files.bytes(FSTAB).split_inclusive(|&byte| byte == b'\n');
    let mut declared = fstab.clone().any(is_swap);
    if declared {
        let comment = |line| [if is_swap(line) { "#" } else { "" }.as_bytes(), line].concat();
        out.write(FSTAB, fstab.flat_map(comment).collect::<Vec<u8>>());
    }
    for line in unit_files.lines() {
        let mut columns = line.split_whitespace();
        match (columns.next(), columns.next()) {
            (Some(name), Some("enabled")) if SERVICES.contains(&name) => out.push(Change::Unit {
                name: name.into(),
                enabled: Some(false),
                running: None,
                restart_on: Vec::new(),
            }),
            (Some(name), Some(state)) if name.ends_with(".swap") && state != "masked" => {
                declared = true
            }
            _ => {}
        }
    }
    if in_use || declared {
        // The drop-in stops every swap unit, whatever wants it. systemd before 244 ignores it,
        // and there the masked target stops those that generators make.
        out.write_unit(
            EVERY_SWAP_UNIT,
            &UnitFile::new("Unit").set("ConditionPathExists", "!/"),
        );
        out.link(TARGET, "/dev/null");
    }
}

fn is_swap(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap")
}
