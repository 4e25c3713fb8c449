//! The `systemd` section.

use std::collections::BTreeSet;

use crate::action::{Action, DEFAULT_MODE, Existing, Link, Ntp, Owner, UNIT_FOLDER, Unit, Write};
use crate::field::{Field, Keys};

const UNIT_TYPES: [&str; 11] = [
    ".automount",
    ".device",
    ".mount",
    ".path",
    ".scope",
    ".service",
    ".slice",
    ".socket",
    ".swap",
    ".target",
    ".timer",
];

/// A unit that only these want would not start at boot.
const LATER_TARGETS: [&str; 8] = [
    "final.target",
    "halt.target",
    "hibernate.target",
    "poweroff.target",
    "reboot.target",
    "shutdown.target",
    "sleep.target",
    "suspend.target",
];

#[derive(Default)]
struct Units {
    files: Vec<Action>,
    settings: Vec<Action>,
    to_start: BTreeSet<String>,
}

/// Every file is written before any unit is touched.
pub fn read(section: &Keys) -> Vec<Action> {
    let mut units = Units::default();
    for entry in section.get("units").list() {
        entry.map(|keys| units.add(keys));
    }
    let start = (!units.to_start.is_empty()).then(|| units.to_start.into_iter().collect());
    units
        .files
        .into_iter()
        .chain(units.settings)
        .chain(start.map(Action::Start))
        .collect()
}

impl Units {
    fn add(&mut self, keys: &Keys) {
        let name = name_ending_in(keys.get("name"), &UNIT_TYPES);
        let path = format!("{UNIT_FOLDER}/{name}");
        let contents = keys.get("contents").text();
        let masked = keys.get("mask").flag();
        let old_enable = keys.is_true("enable").then_some(true);
        let enabled = keys.get("enabled").flag().or(old_enable);
        let files_before = self.files.len();
        for drop_in in keys.get("dropins").list() {
            drop_in.map(|keys| {
                let path = format!("{path}.d/{}", name_ending_in(keys.get("name"), &[".conf"]));
                self.files.extend(
                    keys.get("contents")
                        .text()
                        .map(|text| unit_file(path, text)),
                );
            });
        }
        let at_boot = !name.contains("@.") && contents.as_deref().is_none_or(starts_at_boot);
        if masked == Some(true) || enabled == Some(false) {
            self.to_start.remove(&name);
        } else if enabled == Some(true) && at_boot {
            self.to_start.insert(name.clone());
        }
        if masked == Some(true) {
            self.files.push(mask(path));
        } else {
            self.files
                .extend(contents.map(|text| unit_file(path, text)));
        }
        let changed = self.files.len() > files_before;
        self.settings.push(Action::Unit(Unit {
            name,
            enabled,
            masked,
            changed,
        }));
    }
}

fn name_ending_in(field: Field, endings: &[&str]) -> String {
    let field = field.required();
    let name = field.name().unwrap_or_default();
    if !name.is_empty() && !endings.iter().any(|ending| name.ends_with(ending)) {
        field.refuse("lacks its ending, such as .service for a unit and .conf for a drop-in");
    }
    name
}

fn unit_file(path: String, text: String) -> Action {
    Action::Write(Write {
        existing: Existing::Replace,
        ..Write::new(path, text, DEFAULT_MODE)
    })
}

fn mask(path: String) -> Action {
    let target = "/dev/null".to_owned();
    Action::Link(Link {
        path,
        target,
        hard: false,
        owner: Owner::default(),
        overwrite: true,
    })
}

fn starts_at_boot(contents: &str) -> bool {
    let settings = contents.lines().filter_map(|line| line.split_once('='));
    let wanting = settings.filter(|(key, _)| ["WantedBy", "RequiredBy"].contains(&key.trim()));
    let mut targets = wanting
        .flat_map(|(_, targets)| targets.split_whitespace())
        .peekable();
    targets.peek().is_none() || targets.any(|target| !LATER_TARGETS.contains(&target))
}

/// Cluster API asks for NTP by enabling `ntpd.service`, which most machines lack.
pub fn use_any_ntp_client(actions: &mut Vec<Action>) {
    const NTPD: &str = "ntpd.service";
    let only_enables_ntpd = |action: &Action| {
        matches!(action, Action::Unit(unit)
            if unit.name == NTPD && unit.enabled == Some(true) && !unit.changed)
    };
    if !actions.iter().any(only_enables_ntpd) {
        return;
    }
    let mut servers = Vec::new();
    actions.retain_mut(|action| match action {
        Action::Write(file) if file.path == "/etc/ntp.conf" => {
            servers.extend(
                String::from_utf8_lossy(&file.content)
                    .lines()
                    .filter_map(server),
            );
            true
        }
        Action::Start(units) => {
            units.retain(|unit| unit != NTPD);
            !units.is_empty()
        }
        _ => true,
    });
    for action in actions
        .iter_mut()
        .filter(|action| only_enables_ntpd(action))
    {
        *action = Action::Ntp(Ntp {
            servers: std::mem::take(&mut servers),
            ..Ntp::default()
        });
    }
}

fn server(line: &str) -> Option<String> {
    let name = line.strip_prefix("server ")?.split_whitespace().next()?;
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || ".-:_".contains(c))
        .then(|| name.to_owned())
}
