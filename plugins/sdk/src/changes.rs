//! The state that a machine should reach.

use keyway_model::is_within;

use crate::{Command, Context, UnitFile};

/// One item of [`Changes`]. The methods there say what each means.
#[derive(Clone, PartialEq, Eq)]
pub enum Change {
    Write {
        path: String,
        content: Vec<u8>,
        mode: u32,
        sensitive: bool,
    },
    Install {
        artifact: String,
        member: Option<String>,
        path: String,
        mode: u32,
    },
    Unpack {
        artifact: String,
        folder: String,
    },
    Link {
        path: String,
        target: String,
    },
    Folder {
        path: String,
        mode: u32,
    },
    Remove {
        path: String,
    },
    Reserve {
        path: String,
    },
    Unit {
        name: String,
        enabled: Option<bool>,
        running: Option<bool>,
        restart_on: Vec<String>,
    },
    Run {
        id: String,
        command: Command,
        watch: Vec<String>,
        undo: Option<Command>,
    },
    Again,
}

/// Changes, in order. Keyway skips what is so already, and undoes the rest backwards at reset.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Changes(Vec<Change>);

impl Changes {
    /// All changes so far.
    pub fn as_slice(&self) -> &[Change] {
        &self.0
    }

    /// Adds a change that no other method spells.
    pub fn push(&mut self, change: Change) {
        self.0.push(change);
    }

    /// A file with mode 0644. Missing parent folders are made.
    pub fn write(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        let content = content.into();
        self.push(Change::Write {
            path: path.into(),
            content,
            mode: 0o644,
            sensitive: false,
        });
    }

    /// A file with mode 0600, which is never shown.
    pub fn write_secret(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        let content = content.into();
        self.push(Change::Write {
            path: path.into(),
            content,
            mode: 0o600,
            sensitive: true,
        });
    }

    /// A systemd unit or drop-in.
    pub fn write_unit(&mut self, path: &str, unit: &UnitFile) {
        self.write(path, unit.to_string());
    }

    /// Places an artifact that `resolve` named.
    pub fn install(&mut self, artifact: &str, path: &str, mode: u32) {
        self.push(Change::Install {
            artifact: artifact.into(),
            member: None,
            path: path.into(),
            mode,
        });
    }

    /// Places members of an archive as programs in a folder, under their own file names.
    pub fn install_programs(&mut self, artifact: &str, members: &[&str], folder: &str) {
        for &member in members {
            let name = member.rsplit('/').next().unwrap_or(member);
            self.push(Change::Install {
                artifact: artifact.into(),
                member: Some(member.into()),
                path: format!("{folder}/{name}"),
                mode: 0o755,
            });
        }
    }

    /// Places all members of an archive below a folder.
    pub fn unpack(&mut self, artifact: &str, folder: &str) {
        self.push(Change::Unpack {
            artifact: artifact.into(),
            folder: folder.into(),
        });
    }

    /// A symbolic link to /dev/null, or to a path that the plugin may write.
    pub fn link(&mut self, path: &str, target: &str) {
        self.push(Change::Link {
            path: path.into(),
            target: target.into(),
        });
    }

    /// A folder.
    pub fn folder(&mut self, path: &str, mode: u32) {
        self.push(Change::Folder {
            path: path.into(),
            mode,
        });
    }

    /// Removes a file or link, which reset brings back. During `reset`, removes a folder too.
    pub fn remove(&mut self, path: &str) {
        self.push(Change::Remove { path: path.into() });
    }

    /// Removes the files below a folder that this plugin placed earlier, and has not listed so far.
    pub fn remove_stale<S>(&mut self, cx: &Context<S>, folder: &str) {
        let wanted = self.files();
        for path in &cx.own_files {
            if is_within(path, folder) && !wanted.contains(path) {
                self.remove(path);
            }
        }
    }

    /// Claims paths that some program will fill. Reset removes each unless it held something.
    pub fn reserve(&mut self, paths: &[&str]) {
        for &path in paths {
            self.push(Change::Reserve { path: path.into() });
        }
    }

    /// Enables and starts a unit, and restarts it when one of the files has changed.
    pub fn start(&mut self, unit: &str, restart_on: Vec<String>) {
        self.push(Change::Unit {
            name: unit.into(),
            enabled: Some(true),
            running: Some(true),
            restart_on,
        });
    }

    /// Enables a unit without starting it.
    pub fn enable(&mut self, unit: &str) {
        self.enable_watching(unit, Vec::new());
    }

    /// Enables a unit without starting it. If it runs, it restarts when one of the files has changed.
    pub fn enable_watching(&mut self, unit: &str, restart_on: Vec<String>) {
        self.push(Change::Unit {
            name: unit.into(),
            enabled: Some(true),
            running: None,
            restart_on,
        });
    }

    /// Stops a unit.
    pub fn stop(&mut self, unit: &str) {
        self.push(Change::Unit {
            name: unit.into(),
            enabled: None,
            running: Some(false),
            restart_on: Vec::new(),
        });
    }

    /// Runs a command, unless it has succeeded under this id with the same arguments.
    pub fn run(&mut self, id: &str, command: Command) {
        self.run_watching(id, command, Vec::new());
    }

    /// As [`Changes::run`], and again whenever one of the files has changed.
    pub fn run_watching(&mut self, id: &str, command: Command, watch: Vec<String>) {
        self.push(Change::Run {
            id: id.into(),
            command,
            watch,
            undo: None,
        });
    }

    /// As [`Changes::run`], with a command for reset, which runs even if this one failed.
    pub fn run_with_undo(&mut self, id: &str, command: Command, undo: Command) {
        self.push(Change::Run {
            id: id.into(),
            command,
            watch: Vec::new(),
            undo: Some(undo),
        });
    }

    /// Asks to be called again once these changes are made; at most eight times.
    pub fn again(&mut self) {
        self.push(Change::Again);
    }

    /// The files written or installed so far, for a unit to restart on.
    pub fn files(&self) -> Vec<String> {
        let path = |change: &Change| match change {
            Change::Write { path, .. } | Change::Install { path, .. } => Some(path.clone()),
            _ => None,
        };
        self.0.iter().filter_map(path).collect()
    }
}
