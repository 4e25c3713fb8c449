//! The actions for a unit, with as few reloads of systemd as keep it current: one takes as long
//! as a hundred processes.

use std::collections::HashSet;

use super::{Action, Mode, Planner, fingerprint};
use crate::ledger::Entry;
use crate::{Fault, script};

const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system/",
    "/run/systemd/system/",
    "/usr/local/lib/systemd/system/",
    "/usr/lib/systemd/system/",
    "/lib/systemd/system/",
];

/// Whether systemd has read its units again after an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reload {
    Done,
    /// A new unit runs without it. One is due after the last plugin, unless that brings its own.
    PutOff,
}

/// What systemd has not read yet.
#[derive(Default)]
pub(super) struct Systemd {
    /// Until then, an earlier run may have been cut off between a unit's file and the reload.
    has_reloaded: bool,
    /// The units whose files or drop-ins have changed since.
    changed: HashSet<String>,
}

impl Systemd {
    fn current() -> Self {
        Self {
            has_reloaded: true,
            ..Self::default()
        }
    }

    pub fn note_change(&mut self, path: &str) {
        let below = UNIT_FOLDERS.iter().find_map(|top| path.strip_prefix(top));
        let entry = below.and_then(|below| below.split('/').next());
        let unit = entry.map(|entry| entry.trim_suffix(".d"));
        self.changed.extend(unit.map(String::from));
    }

    pub fn is_stale(&self) -> bool {
        !self.changed.is_empty()
    }

    fn may_be_stale(&self) -> bool {
        self.is_stale() || !self.has_reloaded
    }

    fn misses_only(&self, unit: &str) -> bool {
        self.changed.len() == 1 && self.changed.contains(unit)
    }
}

impl Planner<'_> {
    pub(super) fn unit(
        &mut self,
        mut action: Action,
        name: &str,
        enabled: Option<bool>,
        running: Option<bool>,
        watch: &[String],
    ) -> Result<(), Fault> {
        let was = self.survey.units.get(name).copied().unwrap_or_default();
        let key = format!("{}/unit/{name}", self.label);
        let watched = self.watched(watch)?;
        let fingerprint = fingerprint(&(), &watched);
        let recorded = self.ledger.fingerprint(&key);
        let outdated = match recorded {
            Some(recorded) => recorded != fingerprint,
            None => watched.iter().any(|found| {
                self.ledger
                    .about(&found.real)
                    .any(|entry| matches!(entry, Entry::Path { .. }))
            }),
        };
        let done = (recorded != Some(&fingerprint)).then_some(Entry::Done { key, fingerprint });
        let switch = match (was.enabled, enabled) {
            (Some(false), Some(true)) => Some("enable"),
            (Some(true), Some(false)) => Some("disable"),
            _ => None,
        };
        let state = match (was.active, running) {
            (false, Some(true)) => Some("start"),
            (true, Some(false)) => Some("stop"),
            (true, _) if outdated && self.mode != Mode::Reset => Some("restart"),
            _ => None,
        };
        let now = self.survey.units.entry(name.into()).or_default();
        now.enabled = was.enabled.map(|was| enabled.unwrap_or(was));
        now.active = running.unwrap_or(was.active);
        now.unknown = false;

        let disturbed = was.active && state.is_some();
        let mut before = Some(Entry::Unit {
            name: name.into(),
            enabled: was.enabled != Some(false),
            active: was.active,
            disturbed,
        });
        let is_new = was.unknown && self.mode != Mode::Reset && self.systemd.misses_only(name);
        for verb in [switch, state].into_iter().flatten() {
            let (command, reload) = match (verb, state) {
                ("enable", Some("start")) if is_new => {
                    (script::sh(script::ENABLE_NEW, [name]), Some(Reload::PutOff))
                }
                // These verbs make systemd reload by themselves.
                ("enable" | "disable", _) => {
                    (script::sh(script::UNIT, [verb, name]), Some(Reload::Done))
                }
                _ => (script::sh(script::UNIT, [verb, name]), None),
            };
            if reload.is_some() {
                self.systemd = Systemd::current();
            }
            self.reload_if(verb != "stop" && self.systemd.may_be_stale());
            let step = Action {
                summary: format!("run systemctl {verb} {name}"),
                record: before.take().into_iter().collect(),
                reload,
                ..Action::default()
            };
            self.push(step.by(command));
        }
        action.done = done;
        if let (None, Some(last)) = (before, self.actions.last_mut()) {
            last.done = action.done.filter(|_| self.mode != Mode::Reset);
            self.ledger.extend(last.done.clone());
            return Ok(());
        }
        self.push(action);
        Ok(())
    }

    pub(super) fn reload_if(&mut self, needed: bool) {
        if needed {
            self.systemd = Systemd::current();
            let reload = Action {
                summary: "run systemctl daemon-reload".into(),
                reload: Some(Reload::Done),
                ..Action::default()
            };
            self.actions.push(reload.by(script::reload_units()));
        }
    }
}
