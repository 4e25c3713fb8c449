//! The changes that a plugin asked for, in forms that a test can compare.

use std::fmt;

use crate::{Change, Changes};

/// The answer of `apply`, `upgrade` or `reset`.
#[derive(PartialEq, Eq)]
pub struct Outcome {
    pub changes: Changes,
}

impl Outcome {
    /// A line for each change, such as `write /etc/hosts` or `run modprobe overlay`.
    pub fn lines(&self) -> Vec<String> {
        self.changes.as_slice().iter().map(summary).collect()
    }

    /// Whether one of [`Outcome::lines`] is exactly this.
    pub fn has(&self, line: &str) -> bool {
        self.lines().iter().any(|own| own == line)
    }

    /// The text written to a path.
    pub fn file(&self, wanted: &str) -> Option<&str> {
        self.changes
            .as_slice()
            .iter()
            .find_map(|change| match change {
                Change::Write { path, content, .. } if path == wanted => {
                    str::from_utf8(content).ok()
                }
                _ => None,
            })
    }

    /// The commands to run, in order.
    pub fn commands(&self) -> Vec<String> {
        let command = |change: &Change| match change {
            Change::Run { command, .. } => Some(command.to_string()),
            _ => None,
        };
        self.changes.as_slice().iter().filter_map(command).collect()
    }

    /// The commands that reset would run, in its order.
    pub fn undo(&self) -> Vec<String> {
        let undo = |change: &Change| match change {
            Change::Run { undo, .. } => undo.as_ref().map(ToString::to_string),
            _ => None,
        };
        self.changes
            .as_slice()
            .iter()
            .rev()
            .filter_map(undo)
            .collect()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().fmt(f)
    }
}

pub(super) fn summary(change: &Change) -> String {
    match change {
        Change::Write {
            path,
            sensitive: true,
            ..
        } => format!("write secret {path}"),
        Change::Write { path, .. } => format!("write {path}"),
        Change::Install { path, .. } => format!("install {path}"),
        Change::Unpack { folder, .. } => format!("unpack {folder}"),
        Change::Link { path, target } => format!("link {path} to {target}"),
        Change::Folder { path, .. } => format!("folder {path}"),
        Change::Remove { path } => format!("remove {path}"),
        Change::Reserve { path } => format!("reserve {path}"),
        Change::Unit {
            name,
            enabled,
            running,
            ..
        } => {
            let enabled = enabled.map_or("", |on| if on { "enable " } else { "disable " });
            let running = running.map_or("", |on| if on { "start " } else { "stop " });
            format!("{enabled}{running}{name}")
        }
        Change::Run { command, .. } => format!("run {command}"),
        Change::Again => "again".into(),
    }
}
