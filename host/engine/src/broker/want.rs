//! A plugin's changes once they have been judged: normal paths, and artifacts as files.

use std::collections::BTreeSet;
use std::time::Duration;

use keyway_artifacts::Blob;
use keyway_model::is_within;
use keyway_sandbox::{Change, Command};
use keyway_ssh::Shell;

use super::policy::{Access, Policy};
use super::survey::{LastLink, Survey};
use super::{Broker, for_machine, lock, shown};
use crate::Fault;
use crate::delivery::Delivery;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
const MOST_WANTS: usize = 4096;
/// A link to it masks a unit.
const NOWHERE: &str = "/dev/null";

pub struct Want {
    /// What was asked, for plans and audit records.
    pub summary: String,
    pub kind: Kind,
}

pub enum Kind {
    Place {
        path: String,
        content: Content,
    },
    Folder {
        path: String,
        mode: u32,
    },
    Reserve {
        path: String,
    },
    Unit {
        name: String,
        enabled: Option<bool>,
        running: Option<bool>,
        watch: Vec<String>,
    },
    Run {
        id: String,
        command: keyway_ssh::Command,
        watch: Vec<String>,
        undo: Option<keyway_ssh::Command>,
    },
}

pub enum Content {
    Text {
        bytes: Vec<u8>,
        mode: u32,
        sensitive: bool,
    },
    Blob {
        blob: Blob,
        mode: u32,
    },
    Link(String),
    Nothing,
}

impl Want {
    /// Each path that it concerns, with the access that it needs.
    fn paths(&self) -> Vec<(&str, LastLink, Access)> {
        match &self.kind {
            Kind::Place {
                path,
                content: Content::Link(target),
            } if target != NOWHERE => {
                vec![
                    (path, LastLink::Itself, Access::Write),
                    (target, LastLink::Itself, Access::Write),
                ]
            }
            Kind::Place { path, .. } | Kind::Folder { path, .. } | Kind::Reserve { path } => {
                vec![(path, LastLink::Itself, Access::Write)]
            }
            Kind::Unit { watch, .. } | Kind::Run { watch, .. } => watch
                .iter()
                .map(|path| (path.as_str(), LastLink::Itself, Access::Read))
                .collect(),
        }
    }
}

pub async fn survey_for(shell: &Shell, wants: &[Want]) -> Result<Survey, Fault> {
    let paths = wants
        .iter()
        .flat_map(Want::paths)
        .map(|(path, last, _)| (path.to_owned(), last))
        .collect();
    let unit = |want| match want {
        &Want {
            kind: Kind::Unit { ref name, .. },
            ..
        } => Some(name.as_str()),
        _ => None,
    };
    let units: BTreeSet<&str> = wants.iter().filter_map(unit).collect();
    Survey::take(shell, paths, units).await
}

impl Broker {
    /// Judges all changes before any is made.
    pub(super) async fn admit(
        &self,
        changes: Vec<Change>,
        delivery: Option<&Delivery>,
    ) -> Result<Vec<Want>, Fault> {
        let mut wants = Vec::new();
        for change in changes {
            let summary = summary(&change);
            let files = match &change {
                Change::Install { artifact, .. } | Change::Unpack { artifact, .. } => {
                    self.files(artifact, delivery).await?
                }
                _ => Vec::new(),
            };
            if let Change::Unpack { artifact, folder } = change {
                for blob in files {
                    let path = format!("{folder}/{}", blob.member.as_deref().unwrap_or(&artifact));
                    let path = self.judged(&summary, self.policy.path(&path, Access::Write))?;
                    let summary = format!("install {artifact} as {path}");
                    let content = Content::Blob {
                        mode: blob.mode & 0o755,
                        blob,
                    };
                    wants.push(Want {
                        summary,
                        kind: Kind::Place { path, content },
                    });
                }
            } else if let Some(kind) = self.judged(&summary, self.kind(change, files))? {
                wants.push(Want { summary, kind });
            }
            if wants.len() > MOST_WANTS {
                return Err(self.policy.denied(
                    "make more changes",
                    &format!("and the limit is {MOST_WANTS}"),
                ));
            }
        }
        Ok(wants)
    }

    /// Judges the paths again, now that their symbolic links are known.
    pub(super) fn admit_real_paths(
        &self,
        wants: &[Want],
        survey: &Survey,
        policy: &Policy,
    ) -> Result<(), Fault> {
        let mut new_links: Vec<&str> = Vec::new();
        for want in wants {
            for (path, last, access) in want.paths() {
                let real = &survey.path(path, last)?.real;
                self.judged(&want.summary, policy.real_path(path, real, access))?;
                if new_links
                    .iter()
                    .any(|link| real != link && is_within(real, link))
                {
                    let denied = policy.denied(
                        &want.summary,
                        "through a link that it makes in the same round",
                    );
                    return self.judged(&want.summary, Err(denied));
                }
            }
            if let Kind::Place {
                path,
                content: Content::Link(_),
            } = &want.kind
            {
                new_links.push(&survey.path(path, LastLink::Itself)?.real);
            }
        }
        Ok(())
    }

    async fn files(&self, artifact: &str, delivery: Option<&Delivery>) -> Result<Vec<Blob>, Fault> {
        let files = match delivery {
            Some(delivery) => delivery.files(&self.member.record.label, artifact).await,
            None => None,
        };
        files.unwrap_or_else(|| {
            Err(self.policy.denied(
                &format!("install {artifact:?}"),
                "which it has not resolved",
            ))
        })
    }

    /// `None` for an unpacking, which is many wants.
    fn kind(&self, change: Change, files: Vec<Blob>) -> Result<Option<Kind>, Fault> {
        let writable = |path: &str| self.policy.path(path, Access::Write);
        let place = |path: &str, content| {
            Ok::<_, Fault>(Kind::Place {
                path: writable(path)?,
                content,
            })
        };
        let readable = |paths: &[String]| -> Result<Vec<String>, Fault> {
            paths
                .iter()
                .map(|path| self.policy.path(path, Access::Read))
                .collect()
        };
        let runnable = |command: Command| {
            self.without_secrets(&command)?;
            self.policy.run(&command)?;
            Ok::<_, Fault>(for_machine(command, DEFAULT_TIMEOUT, LONGEST_TIMEOUT))
        };
        Ok(Some(match change {
            Change::Write {
                path,
                content,
                mode,
                sensitive,
            } => {
                let sensitive =
                    sensitive || lock(&self.revealed).occur_in(&String::from_utf8_lossy(&content));
                place(
                    &path,
                    Content::Text {
                        bytes: content,
                        mode: mode & 0o7777,
                        sensitive,
                    },
                )?
            }
            Change::Install {
                artifact,
                member,
                path,
                mode,
            } => {
                let blob = files
                    .into_iter()
                    .find(|blob| blob.member == member)
                    .ok_or_else(|| {
                        self.policy.denied(
                            &format!("install {member:?} of {artifact}"),
                            "which is no member that it has resolved",
                        )
                    })?;
                place(
                    &path,
                    Content::Blob {
                        blob,
                        mode: mode & 0o7777,
                    },
                )?
            }
            Change::Unpack { .. } => return Ok(None),
            Change::Link { path, target } if target == NOWHERE => {
                place(&path, Content::Link(target))?
            }
            Change::Link { path, target } => place(&path, Content::Link(writable(&target)?))?,
            Change::Remove { path } => place(&path, Content::Nothing)?,
            Change::Folder { path, mode } => Kind::Folder {
                path: writable(&path)?,
                mode: mode & 0o7777,
            },
            Change::Reserve { path } => Kind::Reserve {
                path: writable(&path)?,
            },
            Change::Unit {
                name,
                enabled,
                running,
                restart_on,
            } => {
                self.policy.unit(&name)?;
                Kind::Unit {
                    name,
                    enabled,
                    running,
                    watch: readable(&restart_on)?,
                }
            }
            Change::Run {
                id,
                command,
                watch,
                undo,
            } => Kind::Run {
                id,
                command: runnable(command)?,
                watch: readable(&watch)?,
                undo: undo.map(runnable).transpose()?,
            },
        }))
    }
}

fn summary(change: &Change) -> String {
    match change {
        Change::Write { path, mode, .. } => format!("write {path} (mode {mode:04o})"),
        Change::Install { artifact, path, .. } => format!("install {artifact} as {path}"),
        Change::Unpack { artifact, folder } => format!("unpack {artifact} into {folder}"),
        Change::Link { path, target } => format!("link {path} to {target}"),
        Change::Folder { path, mode } => format!("make the folder {path} (mode {mode:04o})"),
        Change::Remove { path } => format!("remove {path}"),
        Change::Reserve { path } => format!("reserve {path}"),
        Change::Unit { name, .. } => format!("set the unit {name}"),
        Change::Run { command, .. } => format!("run {}", shown(command)),
    }
}
