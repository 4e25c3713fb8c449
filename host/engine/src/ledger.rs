//! The record, on the machine, of all that Keyway has done to it.
//!
//! It is JSON lines: a header, then entries that are only ever appended. An entry is on disk
//! before the change that it describes, so an entry may describe a change that never happened.

use std::collections::{BTreeMap, HashMap, HashSet};

use keyway_ssh::Command;
use serde::{Deserialize, Serialize};

use crate::script::{self, CACHE, LEDGER, STATE};
use crate::{Claim, Fault};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    claim: Claim,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Entry {
    /// The plugins and settings, as JSON text, so that their digest never depends on a serialiser.
    Installation {
        record: String,
    },
    /// A plugin has begun to change the machine.
    Began {
        plugin: String,
    },
    /// A file or link that was replaced. `after` is unknown for what bootstrap data writes.
    Path {
        path: String,
        before: String,
        after: Option<String>,
        backup: Option<String>,
        sensitive: bool,
        /// None for the bootstrap data.
        plugin: Option<String>,
    },
    /// A folder that did not exist.
    Folder {
        path: String,
    },
    /// A path to clear at reset. If it has a `mode`, it was an empty folder.
    Reserved {
        path: String,
        mode: Option<u32>,
    },
    /// A unit as it was. `disturbed` says that it was running and has been stopped or restarted.
    Unit {
        name: String,
        enabled: bool,
        active: bool,
        disturbed: bool,
    },
    Undo {
        key: String,
        command: StoredCommand,
    },
    /// A command or restart has succeeded with these inputs.
    Done {
        key: String,
        fingerprint: String,
    },
    /// The bootstrap script is in place and may have started.
    Bootstrap,
    /// Something else installed the node.
    Adopted,
    /// The plugins' own resets have run, and the entries are being undone.
    Unwinding,
    /// The `Undo` entry at this position has run.
    Undone {
        position: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredCommand {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// In hexadecimal.
    pub stdin: String,
    pub timeout_seconds: u64,
}

impl From<&Command> for StoredCommand {
    fn from(command: &Command) -> Self {
        Self {
            argv: command.argv.clone(),
            env: command.env.clone(),
            stdin: hex::encode(&command.stdin),
            timeout_seconds: command.timeout.as_secs(),
        }
    }
}

/// A machine's ledger. Without a claim, the machine has none.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub claim: Option<Claim>,
    entries: Vec<Entry>,
    /// Positions of the entries about each path, unit, key or plugin.
    by_subject: HashMap<String, Vec<usize>>,
}

impl Entry {
    fn subject(&self) -> &str {
        match self {
            Self::Path { path, .. } | Self::Folder { path } | Self::Reserved { path, .. } => path,
            Self::Unit { name, .. } => name,
            Self::Undo { key, .. } | Self::Done { key, .. } => key,
            Self::Began { plugin } => plugin,
            Self::Installation { .. }
            | Self::Bootstrap
            | Self::Adopted
            | Self::Unwinding
            | Self::Undone { .. } => "",
        }
    }
}

impl Ledger {
    pub fn parse(text: &[u8]) -> Result<Self, Fault> {
        // A power cut can leave zeros where an append had not reached the disk.
        let mut lines = text
            .split(|&byte| byte == b'\n' || byte == 0)
            .filter(|line| !line.is_empty());
        let Some(first) = lines.next() else {
            return Ok(Self::default());
        };
        let header: Header =
            serde_json::from_slice(first).map_err(|_| damaged("its first line is no header"))?;
        if header.version != VERSION {
            return Err(Fault::new(
                "LedgerUnreadable",
                format!(
                    "{LEDGER} has format version {}, and this Keyway reads version {VERSION}",
                    header.version
                ),
                "use the Keyway release that installed the machine, or a later one",
            ));
        }
        let mut ledger = Self {
            claim: Some(header.claim),
            ..Self::default()
        };
        for (line, number) in lines.zip(1..) {
            match serde_json::from_slice(line) {
                Ok(entry) => ledger.extend([entry]),
                // The append was cut short, so its change was never made.
                Err(error) if error.is_eof() => {}
                Err(_) => return Err(damaged(&format!("entry {number} cannot be read"))),
            }
        }
        Ok(ledger)
    }

    /// Takes a claim, and gives the command that puts it on the machine, with the entries so far.
    pub fn open(&mut self, claim: &Claim) -> Command {
        self.claim = Some(claim.clone());
        let header = Header {
            version: VERSION,
            claim: claim.clone(),
        };
        Command {
            stdin: [line(&header), appendix(&self.entries)].concat().into(),
            ..script::sh(script::OPEN_LEDGER, [STATE, CACHE, LEDGER])
        }
    }

    /// Adds entries here. [`append`] adds them on the machine.
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            self.by_subject
                .entry(entry.subject().into())
                .or_default()
                .push(self.entries.len());
            self.entries.push(entry);
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entries about one path, unit, key or plugin, newest first.
    pub fn about(&self, subject: &str) -> impl Iterator<Item = &Entry> {
        let positions = self.by_subject.get(subject).into_iter().flatten().rev();
        positions.filter_map(|&position| self.entries.get(position))
    }

    pub fn has(&self, entry: &Entry) -> bool {
        self.about(entry.subject()).any(|known| known == entry)
    }

    pub fn fingerprint(&self, key: &str) -> Option<&str> {
        self.about(key).find_map(|entry| match entry {
            Entry::Done { fingerprint, .. } => Some(fingerprint.as_str()),
            _ => None,
        })
    }

    /// The installation records, newest first.
    pub fn installations(&self) -> impl Iterator<Item = &str> {
        self.about("").filter_map(|entry| match entry {
            Entry::Installation { record } => Some(record.as_str()),
            _ => None,
        })
    }

    /// Each file and link that we have placed, with its state if known.
    pub fn placed(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Path { path, after, .. } => Some((path.as_str(), after.as_deref())),
            _ => None,
        })
    }

    /// The hashes of the files that we have placed.
    pub fn hashes(&self) -> HashSet<String> {
        let hashes = self
            .placed()
            .filter_map(|(_, state)| state?.strip_prefix("file:"));
        hashes.map(String::from).collect()
    }

    /// The paths that a plugin was the last to change.
    pub fn files_of(&self, label: &str) -> Vec<String> {
        let mut last = BTreeMap::new();
        for entry in &self.entries {
            if let Entry::Path { path, plugin, .. } = entry {
                last.insert(path, plugin.as_deref());
            }
        }
        last.retain(|_, plugin| *plugin == Some(label));
        last.into_keys().cloned().collect()
    }

    /// If a path's `state` is our own work: what was there before that, and its backup.
    pub fn original(&self, path: &str, state: &str) -> Option<(String, Option<String>)> {
        self.about(path).find_map(|entry| match entry {
            Entry::Path {
                before,
                after: Some(after),
                backup,
                ..
            } if after == state => Some((before.clone(), backup.clone())),
            _ => None,
        })
    }
}

/// The command that adds entries on the machine.
pub fn append<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Command {
    Command {
        stdin: appendix(entries).into(),
        ..script::sh(r#"[ -s "$1" ] && input >>"$1" && exec sync "$1""#, [LEDGER])
    }
}

/// It starts with a line break, which ends whatever an earlier append left unfinished.
fn appendix<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<u8> {
    std::iter::once(b'\n')
        .chain(entries.into_iter().flat_map(line))
        .collect()
}

fn line(value: &impl Serialize) -> Vec<u8> {
    format!("{}\n", serde_json::json!(value)).into_bytes()
}

pub fn damaged(how: &str) -> Fault {
    Fault::new(
        "LedgerUnreadable",
        format!("{LEDGER} is damaged: {how}"),
        "restore the file from a backup, or reinstall the machine",
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header() -> Vec<u8> {
        Ledger::default()
            .open(&Claim {
                holder: "default/a".into(),
                token: Some("t".into()),
            })
            .stdin
            .into()
    }

    fn entry() -> impl Strategy<Value = Entry> {
        prop_oneof![
            (".*", any::<Option<u32>>()).prop_map(|(path, mode)| Entry::Reserved { path, mode }),
            (".*", ".*").prop_map(|(key, fingerprint)| Entry::Done { key, fingerprint }),
            any::<usize>().prop_map(|position| Entry::Undone { position }),
            Just(Entry::Bootstrap),
        ]
    }

    #[test]
    fn a_newer_format_is_refused_by_its_version() {
        let fault = Ledger::parse(br#"{"version":2,"claim":{"holder":"a"}}"#).unwrap_err();
        assert!(fault.cause.contains("format version 2"), "{fault}");
    }

    #[test]
    fn an_unknown_entry_is_never_passed_over() {
        let text = [header(), b"{\"kind\":\"teleport\"}\n".to_vec()].concat();
        assert!(Ledger::parse(&text).unwrap_err().cause.contains("entry 1"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_append_cut_at_any_byte_loses_no_other_entry(
            first in entry(), torn in entry(), last in entry(), cut in any::<prop::sample::Index>(),
        ) {
            let mut torn = appendix([&torn]);
            torn.truncate(cut.index(torn.len() - 1));
            let text = [header(), appendix([&first]), torn, appendix([&last])].concat();
            let ledger = Ledger::parse(&text).unwrap();
            prop_assert_eq!(ledger.entries(), &[first, last]);
        }
    }
}
