//! What a plugin wants of a machine. `wit/plugin.wit` says what each change means.

use crate::Command;

/// The answer to `apply`, `upgrade` or `reset`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Changes {
    pub list: Vec<Change>,
    /// Whether the plugin wants to be asked again once these are made.
    pub again: bool,
}

/// One change. It has no `Debug`, as content and standard input may hold secrets.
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
}

impl Change {
    /// The memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Write { path, content, .. } => path.len() + content.len(),
            Self::Install {
                artifact,
                member,
                path,
                ..
            } => text_bytes([artifact, path]) + text_bytes(member),
            Self::Unpack { artifact, folder } => text_bytes([artifact, folder]),
            Self::Link { path, target } => text_bytes([path, target]),
            Self::Folder { path, .. } | Self::Remove { path } | Self::Reserve { path } => {
                path.len()
            }
            Self::Unit {
                name, restart_on, ..
            } => name.len() + text_bytes(restart_on),
            Self::Run {
                id,
                command,
                watch,
                undo,
            } => {
                id.len()
                    + command.bytes()
                    + text_bytes(watch)
                    + undo.as_ref().map_or(0, Command::bytes)
            }
        }
    }
}

impl Command {
    /// The memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let env = self.env.iter().flat_map(|(name, value)| [name, value]);
        text_bytes(&self.argv) + text_bytes(env) + self.stdin.len()
    }
}

/// Counts each string's header too, or a million empty ones would be free.
pub(crate) fn text_bytes<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts
        .into_iter()
        .map(|text| size_of::<String>() + text.len())
        .sum()
}
