//! What a host holds at one time, and how that differs from another time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::container::PARTS;
use crate::digest::sha256;
use crate::host::Host;

/// The folders that a snapshot leaves out.
const EXCLUDED: [&str; 7] = [
    // Not on the disk: the kernel and systemd fill them anew at each boot.
    "/dev",
    "/proc",
    "/run",
    "/sys",
    // Logs grow whatever happens.
    "/var/log",
    // The one thing that a reset may leave behind.
    "/var/cache/keyway",
    // Gigabytes that the host cannot change.
    PARTS,
];

/// systemd makes such a folder in `/tmp` and `/var/tmp` while one of its helpers runs.
const PRIVATE_TMP: &[u8] = b"systemd-private-";

/// A host's files, packages, unit files, active units, network links and mounts.
#[derive(Clone, Debug)]
pub struct Snapshot {
    files: BTreeMap<PathBuf, Entry>,
    facts: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    mode: u32,
    owner: (u32, u32),
    content: Content,
}

#[derive(Clone, Debug, PartialEq)]
enum Content {
    Folder,
    Link(PathBuf),
    Hash(String),
    /// Still this file of a read-only layer, so it need not be hashed until it differs.
    Unchanged(PathBuf),
    Special,
}

impl Entry {
    fn describe(&self) -> String {
        let content = match &self.content {
            Content::Folder => "folder".to_owned(),
            Content::Link(target) => format!("link to {}", target.display()),
            Content::Hash(hash) => format!("sha256 {hash:.16}"),
            Content::Unchanged(path) => match File::open(path).and_then(sha256) {
                Ok(hash) => format!("sha256 {hash:.16}"),
                Err(error) => format!("unreadable: {error}"),
            },
            Content::Special => "special file".to_owned(),
        };
        format!(
            "{:04o} {}:{} {content}",
            self.mode, self.owner.0, self.owner.1
        )
    }
}

/// Reads a host's disk from outside.
struct Disk<'a> {
    root: PathBuf,
    upper: &'a Path,
    layers: &'a [PathBuf],
}

impl Disk<'_> {
    fn walk(&self, relative: &Path, files: &mut BTreeMap<PathBuf, Entry>) -> io::Result<()> {
        for child in fs::read_dir(self.root.join(relative))? {
            let name = child?.file_name();
            let relative = relative.join(&name);
            let path = Path::new("/").join(&relative);
            if EXCLUDED.map(Path::new).contains(&path.as_path())
                || name.as_encoded_bytes().starts_with(PRIVATE_TMP)
            {
                continue;
            }
            let visited = self.entry(&relative).and_then(|entry| {
                let is_folder = entry.content == Content::Folder;
                files.insert(path, entry);
                if is_folder {
                    self.walk(&relative, files)
                } else {
                    Ok(())
                }
            });
            match visited {
                // The host is running, so a file may go while we look.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn entry(&self, relative: &Path) -> io::Result<Entry> {
        let path = self.root.join(relative);
        let metadata = path.symlink_metadata()?;
        let content = if metadata.is_dir() {
            Content::Folder
        } else if metadata.is_symlink() {
            Content::Link(path.read_link()?)
        } else if !metadata.is_file() {
            Content::Special
        } else if let Some(original) = self.original(relative, &metadata) {
            Content::Unchanged(original)
        } else {
            Content::Hash(sha256(File::open(path)?)?)
        };
        Ok(Entry {
            mode: metadata.mode() & 0o7777,
            owner: (metadata.uid(), metadata.gid()),
            content,
        })
    }

    /// The file of a read-only layer that the host sees at this path, unless it was written or mounted over.
    fn original(&self, relative: &Path, seen: &fs::Metadata) -> Option<PathBuf> {
        let changed_at = |metadata: &fs::Metadata| (metadata.ctime(), metadata.ctime_nsec());
        if self.upper.join(relative).exists() {
            return None;
        }
        self.layers
            .iter()
            .map(|layer| layer.join(relative))
            .find(|path| {
                path.symlink_metadata()
                    .is_ok_and(|lower| changed_at(&lower) == changed_at(seen))
            })
    }
}

impl Snapshot {
    pub(crate) fn take(host: &Host, upper: &Path, layers: &[PathBuf]) -> Result<Self> {
        let facts = host
            .sh(include_str!("../scripts/state.sh"))?
            .lines()
            .map(String::from)
            .collect();
        let disk = Disk {
            root: format!("/proc/{}/root", host.pid()).into(),
            upper,
            layers,
        };
        let mut files = BTreeMap::new();
        disk.walk(Path::new(""), &mut files)
            .with_context(|| format!("cannot read the disk of {}", host.name()))?;
        Ok(Self { files, facts })
    }

    /// What changed between this snapshot and a `later` one.
    pub fn diff(&self, later: &Self) -> Diff {
        let mut changes = Vec::new();
        let paths: BTreeSet<_> = self.files.keys().chain(later.files.keys()).collect();
        for path in paths {
            let (before, after) = (self.files.get(path), later.files.get(path));
            if before == after {
                continue;
            }
            let shown = path.display();
            let line = match (before.map(Entry::describe), after.map(Entry::describe)) {
                (Some(before), Some(after)) if before != after => {
                    format!("~ {shown}: {before} => {after}")
                }
                (Some(before), None) => format!("- {shown}: {before}"),
                (None, Some(after)) => format!("+ {shown}: {after}"),
                _ => continue,
            };
            changes.push((Some(path.clone()), line));
        }
        changes.extend(
            self.facts
                .difference(&later.facts)
                .map(|fact| (None, format!("- {fact}"))),
        );
        changes.extend(
            later
                .facts
                .difference(&self.facts)
                .map(|fact| (None, format!("+ {fact}"))),
        );
        Diff { changes }
    }
}

/// The changes between two snapshots. It prints one a line: `+` added, `-` removed, `~` changed.
#[derive(Clone, Debug)]
pub struct Diff {
    changes: Vec<(Option<PathBuf>, String)>,
}

impl Diff {
    /// Whether nothing changed.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The changes, as they are printed.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.changes.iter().map(|(_, line)| line.as_str())
    }

    /// Leaves out the files at or under these paths.
    pub fn without(mut self, paths: &[&str]) -> Self {
        self.changes.retain(|(file, _)| {
            !file
                .as_ref()
                .is_some_and(|file| paths.iter().any(|path| file.starts_with(path)))
        });
        self
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines()
            .try_for_each(|line| writeln!(formatter, "{line}"))
    }
}
