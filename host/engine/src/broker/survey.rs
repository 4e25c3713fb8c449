//! The present state of the paths and units that some changes concern, in one round trip.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;
use keyway_ssh::{Command, Shell};

use super::policy::split;
use crate::{Fault, script};

pub const ABSENT: &str = "absent";
pub const EMPTY_FOLDER: &str = "empty-folder";

/// Whether a symbolic link in a path's last place stands for itself or for its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LastLink {
    Itself,
    Followed,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub real: String,
    /// As `state.sh` gives it: `file:HASH`, `link:TARGET`, `folder` and so on.
    pub state: String,
    /// Zero but for a file or an empty folder.
    pub mode: u32,
    /// The nearest folder above that exists; empty for the root.
    pub above: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct UnitState {
    /// None for a unit that cannot be enabled or disabled.
    pub enabled: Option<bool>,
    pub active: bool,
    /// It has no file and does not run.
    pub unknown: bool,
}

#[derive(Default)]
pub struct Survey {
    pub paths: HashMap<(String, LastLink), Found>,
    pub units: HashMap<String, UnitState>,
}

impl Survey {
    /// The paths are normal ones.
    pub async fn take(
        shell: &Shell,
        paths: BTreeSet<(String, LastLink)>,
        units: BTreeSet<&str>,
    ) -> Result<Self, Fault> {
        let pairs = paths.iter().map(|(path, last)| match last {
            LastLink::Itself => <[&str; 2]>::from(split(path)),
            LastLink::Followed => [path.as_str(), ""],
        });
        let (path_lines, unit_lines) = tokio::try_join!(
            lines(shell, script::SURVEY, pairs.collect()),
            lines(
                shell,
                script::UNITS,
                units.iter().map(|unit| [*unit]).collect()
            ),
        )?;
        let found = path_lines
            .into_iter()
            .map(|[real, state, mode, above]| Found {
                real,
                state,
                mode: u32::from_str_radix(&mode, 8).unwrap_or(0),
                above,
            });
        let states = unit_lines.into_iter().map(|[enabled, active]| UnitState {
            enabled: match enabled.as_str() {
                "static" | "generated" | "transient" | "alias" | "indirect" => None,
                other => Some(other == "enabled"),
            },
            active: matches!(active.as_str(), "active" | "activating" | "reloading"),
            unknown: matches!(enabled.as_str(), "" | "not-found") && active == "inactive",
        });
        Ok(Self {
            paths: paths.into_iter().zip(found).collect(),
            units: units.into_iter().map(String::from).zip(states).collect(),
        })
    }

    pub fn path(&self, path: &str, last: LastLink) -> Result<&Found, Fault> {
        self.paths
            .get(&(path.into(), last))
            .ok_or_else(|| script::garbled(WHAT))
    }
}

impl Found {
    pub fn is_folder(&self) -> bool {
        self.state == "folder" || self.state == EMPTY_FOLDER
    }

    /// Refuses to put a file where a folder or a device is.
    pub fn ensure_replaceable(&self) -> Result<(), Fault> {
        if self.is_folder() || self.state == "other" {
            return Err(Fault::new(
                "PathInTheWay",
                format!(
                    "{} should be a file or a link, but is a folder or a device",
                    self.real
                ),
                "move it out of the way",
            ));
        }
        Ok(())
    }
}

/// Keeps a command within its limits, and `shift` from taking quadratic time.
const AT_ONCE: usize = 500;
const WHAT: &str = "looking at paths and units";

/// Runs a script that takes `M` arguments for each thing, and prints `N` lines about it.
async fn lines<const M: usize, const N: usize>(
    shell: &Shell,
    code: &'static str,
    things: Vec<[&str; M]>,
) -> Result<Vec<[String; N]>, Fault> {
    let ask = |(count, command): (usize, Command)| async move {
        let printed = script::stdout(WHAT, shell.run(command).await?)?;
        let printed = String::from_utf8_lossy(&printed);
        let lines: Vec<String> = printed.lines().map(String::from).collect();
        match lines.as_chunks::<N>() {
            (records, []) if records.len() == count => Ok(records.to_vec()),
            _ => Err(script::garbled(WHAT)),
        }
    };
    let command = |some: &[[&str; M]]| (some.len(), script::sh(code, some.concat()));
    let answers: Vec<_> = things.chunks(AT_ONCE).map(command).map(ask).collect();
    Ok(try_join_all(answers).await?.concat())
}
