//! From what a plugin wants, what the machine has and what the ledger says, to what must be done.
//!
//! It touches no machine, so `plan` and `apply` cannot differ.

#[cfg(test)]
mod tests;
mod units;

use std::collections::{HashMap, HashSet};

use keyway_artifacts::Blob;
use keyway_ssh::Command;

pub use self::units::Reload;
use self::units::Systemd;
use super::diff::Preview;
use super::policy::split;
use super::survey::{ABSENT, EMPTY_FOLDER, Found, LastLink, Survey};
use super::want::{Content, Kind, Want};
use crate::ledger::{Entry, Ledger};
use crate::script::{self, STATE, hash};
use crate::{Fault, delivery};

/// A smaller file is copied from the cache sooner than it is linked.
const SHARED_FROM_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plan,
    Apply,
    /// Nothing is recorded or backed up, and every command runs.
    Reset,
}

#[derive(Default)]
pub struct Action {
    pub summary: String,
    /// Whether the machine is as wanted already.
    pub unchanged: bool,
    /// For the ledger, before the command.
    pub record: Vec<Entry>,
    pub command: Option<Command>,
    /// For the ledger, once the command has succeeded.
    pub done: Option<Entry>,
    /// The file that the command needs in the machine's cache.
    pub blob: Option<Blob>,
    pub preview: Option<Preview>,
    /// How it leaves systemd, if it concerns that.
    pub reload: Option<Reload>,
}

pub struct Planner<'a> {
    mode: Mode,
    label: &'a str,
    survey: Survey,
    ledger: &'a mut Ledger,
    /// The state and mode of each real path that an earlier action changes.
    pending: HashMap<String, (String, u32)>,
    /// The hashes of the files that are placed, or will be by now.
    hashes: HashSet<String>,
    systemd: Systemd,
    actions: Vec<Action>,
}

impl<'a> Planner<'a> {
    pub fn new(mode: Mode, label: &'a str, survey: Survey, ledger: &'a mut Ledger) -> Self {
        Self {
            mode,
            label,
            survey,
            hashes: ledger.hashes(),
            ledger,
            pending: HashMap::new(),
            systemd: Systemd::default(),
            actions: Vec::new(),
        }
    }

    pub fn plan(mut self, wants: Vec<Want>) -> Result<Vec<Action>, Fault> {
        for Want { summary, kind } in wants {
            let unchanged = Action {
                summary,
                unchanged: true,
                ..Action::default()
            };
            match kind {
                Kind::Place { path, content } => self.place(unchanged, &path, content)?,
                Kind::Folder { path, mode } => self.folder(unchanged, &path, mode)?,
                Kind::Reserve { path } => self.reserve(unchanged, &path)?,
                Kind::Unit {
                    name,
                    enabled,
                    running,
                    watch,
                } => self.unit(unchanged, &name, enabled, running, &watch)?,
                Kind::Run {
                    id,
                    command,
                    watch,
                    undo,
                } => self.run(unchanged, &id, command, &watch, undo)?,
            }
        }
        self.reload_if(self.systemd.is_stale());
        Ok(self.actions)
    }

    fn place(&mut self, mut action: Action, path: &str, content: Content) -> Result<(), Fault> {
        let found = self.found(path)?;
        let (after, mode) = match &content {
            Content::Text { bytes, mode, .. } => (format!("file:{}", hash(bytes)), *mode),
            Content::Blob { blob, mode } => (format!("file:{}", blob.sha256), *mode),
            Content::Link(target) => (format!("link:{target}"), 0),
            Content::Nothing => (ABSENT.into(), 0),
        };
        if (&found.state, found.mode) == (&after, mode) {
            self.push(action);
            return Ok(());
        }
        self.pending
            .insert(found.real.clone(), (after.clone(), mode));
        self.systemd.note_change(&found.real);
        if self.mode == Mode::Reset && matches!(content, Content::Nothing) {
            self.push(action.by(script::sh(script::CLEAR, [found.real.as_str(), ""])));
            return Ok(());
        }
        found.ensure_replaceable()?;

        // Our own work needs no backup, so old programs and passwords do not pile up.
        let original = self.ledger.original(&found.real, &found.state);
        let backup = new_backup(&found).filter(|_| self.mode != Mode::Reset && original.is_none());
        let (real, saved, octal) = (
            found.real.as_str(),
            backup.as_deref().unwrap_or_default(),
            format!("{mode:o}"),
        );
        let place = |kind, source| script::sh(script::PLACE, [kind, real, saved, &octal, source]);
        let mut sensitive = false;
        let command = match content {
            Content::Text {
                bytes,
                sensitive: secret,
                ..
            } => {
                sensitive = secret;
                action.preview = (self.mode == Mode::Plan)
                    .then(|| Preview::new(&found, &bytes, secret, self.ledger));
                Command {
                    stdin: bytes.into(),
                    ..place("text", "")
                }
            }
            Content::Blob { blob, .. } => {
                // Two places that shared the cache's file would also share their mode and edits.
                let is_first = self.hashes.insert(blob.sha256.clone());
                let shares = is_first && blob.size >= SHARED_FROM_BYTES;
                let source = delivery::cached_path(action.blob.insert(blob));
                place(if shares { "share" } else { "copy" }, &source)
            }
            Content::Link(target) => place("link", &target),
            Content::Nothing => {
                let path = split(real).0.into();
                let ours = self.ledger.has(&Entry::Folder { path });
                place("nothing", if ours { "and-folder" } else { "" })
            }
        };
        action.record = missing_folders(&found, self.ledger);
        let (before, backup) = original.unwrap_or((found.state, backup));
        action.record.push(Entry::Path {
            path: found.real,
            before,
            after: Some(after),
            backup,
            sensitive,
            plugin: Some(self.label.into()),
        });
        self.push(action.by(command));
        Ok(())
    }

    fn folder(&mut self, mut action: Action, path: &str, mode: u32) -> Result<(), Fault> {
        let found = self.found(path)?;
        if found.is_folder() || found.state.starts_with("link:") {
            self.push(action);
            return Ok(());
        }
        self.pending
            .insert(found.real.clone(), (EMPTY_FOLDER.into(), 0));
        action.record = missing_folders(&found, self.ledger);
        action.record.push(Entry::Folder {
            path: found.real.clone(),
        });
        self.push(action.by(script::sh(
            script::PLACE,
            ["folder", &found.real, "", &format!("{mode:o}"), ""],
        )));
        Ok(())
    }

    fn reserve(&mut self, mut action: Action, path: &str) -> Result<(), Fault> {
        // As surveyed: what this round puts there is ours too.
        let found = self.survey.path(path, LastLink::Itself)?;
        let known = |wanted: fn(&Entry) -> bool| self.ledger.about(&found.real).any(wanted);
        let ours = found.state == ABSENT || known(|entry| matches!(entry, Entry::Folder { .. }));
        if self.mode != Mode::Reset
            && !known(|entry| matches!(entry, Entry::Reserved { .. }))
            && (ours || found.state == EMPTY_FOLDER)
        {
            action.unchanged = false;
            action.record = missing_folders(found, self.ledger);
            action.record.push(Entry::Reserved {
                path: found.real.clone(),
                mode: (!ours).then_some(found.mode),
            });
        }
        self.push(action);
        Ok(())
    }

    fn run(
        &mut self,
        mut action: Action,
        id: &str,
        command: Command,
        watch: &[String],
        undo: Option<Command>,
    ) -> Result<(), Fault> {
        let key = format!("{}/run/{id}", self.label);
        let fingerprint = fingerprint(
            &(&command.argv, &command.env, hash(&command.stdin)),
            &self.watched(watch)?,
        );
        if self.mode != Mode::Reset && self.ledger.fingerprint(&key) == Some(&fingerprint) {
            self.push(action);
            return Ok(());
        }
        self.reload_if(self.systemd.is_stale());
        let undo = undo.map(|undo| Entry::Undo {
            key: key.clone(),
            command: (&undo).into(),
        });
        action
            .record
            .extend(undo.filter(|undo| !self.ledger.has(undo)));
        action.done = Some(Entry::Done { key, fingerprint });
        self.push(action.by(command));
        Ok(())
    }

    /// A path as it will be after the actions so far.
    fn found(&self, path: &str) -> Result<Found, Fault> {
        let mut found = self.survey.path(path, LastLink::Itself)?.clone();
        if let Some((state, mode)) = self.pending.get(&found.real) {
            (found.state, found.mode) = (state.clone(), *mode);
        }
        Ok(found)
    }

    fn watched(&self, paths: &[String]) -> Result<Vec<Found>, Fault> {
        paths.iter().map(|path| self.found(path)).collect()
    }

    fn push(&mut self, mut action: Action) {
        let began = Entry::Began {
            plugin: self.label.into(),
        };
        if self.mode == Mode::Reset {
            (action.record, action.done) = (Vec::new(), None);
        } else if !action.unchanged && !self.ledger.has(&began) {
            action.record.insert(0, began);
        }
        self.ledger
            .extend(action.record.iter().chain(&action.done).cloned());
        self.actions.push(action);
    }
}

impl Action {
    fn by(self, command: Command) -> Self {
        Self {
            unchanged: false,
            command: Some(command),
            ..self
        }
    }
}

/// Entries for the folders that must be made above a path, outermost first.
pub fn missing_folders(found: &Found, ledger: &Ledger) -> Vec<Entry> {
    let ends = found
        .real
        .match_indices('/')
        .map(|(end, _)| end)
        .filter(|&end| end > found.above.len());
    let folders = ends.filter_map(|end| {
        Some(Entry::Folder {
            path: found.real.get(..end)?.into(),
        })
    });
    folders.filter(|folder| !ledger.has(folder)).collect()
}

/// Where to save what is at a path now, if anything is.
pub fn new_backup(found: &Found) -> Option<String> {
    (found.state != ABSENT)
        .then(|| format!("{STATE}/backup/{}", hex::encode(rand::random::<[u8; 8]>())))
}

fn fingerprint(inputs: &impl serde::Serialize, watched: &[Found]) -> String {
    let states: Vec<_> = watched
        .iter()
        .map(|found| (&found.real, &found.state))
        .collect();
    hash(serde_json::json!([inputs, states]).to_string().as_bytes())
}
