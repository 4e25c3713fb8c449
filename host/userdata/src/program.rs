//! Compiled bootstrap data, and what `plan` and the ledger need to know of it.

use std::collections::HashMap;
use std::fmt;

use crate::action::{Action, DEFAULT_MODE, Existing};
use crate::redact::Secrets;
use crate::{Machine, script};

/// Bootstrap data, ready to run. Both scripts need root, and a private folder in `$KEYWAY_STATE`.
pub struct Program {
    /// POSIX sh that exits 0 only on success. It holds the data's secrets.
    pub script: Vec<u8>,
    /// The files and links that the script writes, each once. Those whose place depends on the
    /// machine, such as a user's keys and the NTP client's configuration, are left to `undo`.
    pub files: Vec<File>,
    /// The folders that the data asks for, and mount points.
    pub folders: Vec<String>,
    /// POSIX sh, free of secrets, to run at reset before `files` are restored. It undoes as much
    /// as the script got done, and exits 0 if all of that worked.
    pub undo: String,
    /// One line for each action, with no content, command or secret.
    pub summary: Vec<String>,
    secrets: Secrets,
}

/// A file or link that a [`Program`] writes or appends to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// Absolute and normalised.
    pub path: String,
    /// Permission bits.
    pub mode: u32,
    /// How many bytes are written.
    pub size: usize,
}

impl Program {
    pub(crate) fn new(actions: Vec<Action>, machine: &Machine) -> Self {
        Self {
            script: script::write(&actions, machine).into_bytes(),
            files: files(&actions),
            folders: actions.iter().filter_map(folder).collect(),
            undo: script::UNDO.to_owned(),
            summary: actions.iter().map(describe).collect(),
            secrets: Secrets::new(actions, machine),
        }
    }

    /// The script's output with whatever could be a secret hidden.
    pub fn redact(&self, output: &str) -> String {
        self.secrets.hide(output)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("summary", &self.summary)
            .finish_non_exhaustive()
    }
}

fn files(actions: &[Action]) -> Vec<File> {
    let mut files: Vec<File> = Vec::new();
    let mut positions = HashMap::new();
    for action in actions {
        let (path, mode, size, appends) = match action {
            Action::Write(file) => {
                let appends = file.existing == Existing::Append;
                (file.path.as_str(), file.mode, file.content.len(), appends)
            }
            Action::Link(link) => (link.path.as_str(), Some(0o777), 0, false),
            Action::Timezone(_) => ("/etc/localtime", Some(0o777), 0, false),
            Action::Mount(mount) => (
                "/etc/fstab",
                None,
                mount.device.len() + script::fstab_tail(mount).len() + 1,
                true,
            ),
            _ => continue,
        };
        let position = *positions.entry(path).or_insert_with(|| {
            files.push(File {
                path: path.to_owned(),
                mode: DEFAULT_MODE,
                size: 0,
            });
            files.len() - 1
        });
        if let Some(file) = files.get_mut(position) {
            file.mode = mode.unwrap_or(file.mode);
            file.size = if appends { file.size + size } else { size };
        }
    }
    files
}

fn folder(action: &Action) -> Option<String> {
    match action {
        Action::Folder(folder) => Some(folder.path.clone()),
        Action::Mount(mount) if !mount.is_swap() => Some(mount.folder.clone()),
        _ => None,
    }
}

/// What an action does, in words that follow "cannot".
pub(crate) fn title(action: &Action) -> String {
    match action {
        Action::Write(file) if file.existing == Existing::Append => {
            format!("append to {}", file.path)
        }
        Action::Write(file) => format!("write {}", file.path),
        Action::Folder(folder) => format!("make the folder {}", folder.path),
        Action::Link(link) => format!("link {} to {}", link.path, link.target),
        Action::Run(commands) => format!("run the {}", commands.name),
        Action::Group(group) => format!("set up the group {}", group.name),
        Action::User(user) => format!("set up the user {}", user.name),
        Action::Mount(mount) if mount.is_swap() => "turn on a swap area".to_owned(),
        Action::Mount(mount) => format!("mount {}", mount.folder),
        Action::Hostname(name) => format!("set the host name to {name}"),
        Action::Timezone(zone) => format!("set the time zone to {zone}"),
        Action::TrustCertificates(_) => "add CA certificates".to_owned(),
        Action::Ntp(_) => "set up NTP".to_owned(),
        Action::Unit(unit) => match (unit.masked, unit.enabled) {
            (Some(true), _) => format!("mask {}", unit.name),
            (_, Some(true)) => format!("enable {}", unit.name),
            (_, Some(false)) => format!("disable {}", unit.name),
            _ if unit.changed => format!("restart {} if it runs", unit.name),
            (Some(false), _) => format!("unmask {}", unit.name),
            _ => format!("leave {} as it is", unit.name),
        },
        Action::Start(units) => format!("start {}", units.join(", ")),
    }
}

fn describe(action: &Action) -> String {
    let (facts, remark) = match action {
        Action::Write(file) => {
            let mode = file.mode.map(|mode| format!("mode {mode:04o}"));
            let size = format!("{} bytes", file.content.len());
            (
                vec![size, mode.unwrap_or_default(), file.owner.argument()],
                file.remark,
            )
        }
        Action::User(user) => (vec![format!("SSH keys: {}", user.keys.len())], user.remark),
        Action::Run(commands) => (vec![format!("{} bytes", commands.script.len())], None),
        Action::Ntp(ntp) => ([ntp.servers.as_slice(), &ntp.pools].concat(), None),
        _ => (Vec::new(), None),
    };
    let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
    let mut line = title(action);
    if !facts.is_empty() {
        line.push_str(&format!(" ({})", facts.join(", ")));
    }
    line.extend(remark.into_iter().flat_map(|remark| [": ", remark]));
    line
}
