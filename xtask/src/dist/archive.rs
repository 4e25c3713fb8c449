//! Archives that are the same whenever their contents are.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{EntryType, Header};

/// A file in an archive.
pub struct Entry<'a> {
    path: &'a str,
    mode: u32,
    content: &'a [u8],
}

impl<'a> Entry<'a> {
    /// A file that all may read.
    pub fn text(path: &'a str, content: &'a [u8]) -> Self {
        Self {
            path,
            mode: 0o644,
            content,
        }
    }

    /// A file that all may run.
    pub fn program(path: &'a str, content: &'a [u8]) -> Self {
        Self {
            mode: 0o755,
            ..Self::text(path, content)
        }
    }
}

/// The files and the folders above them, all root's and with no time.
pub fn tar(entries: &[Entry<'_>]) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    let mut append = |path: &Path, kind, mode, content: &[u8]| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        tar.append_data(&mut header, path, content)
    };
    let folders: BTreeSet<_> = entries
        .iter()
        .flat_map(|entry| Path::new(entry.path).ancestors().skip(1))
        .filter(|folder| !folder.as_os_str().is_empty())
        .collect();
    for folder in folders {
        append(folder, EntryType::Directory, 0o755, &[])?;
    }
    for entry in entries {
        let path = Path::new(entry.path);
        append(path, EntryType::Regular, entry.mode, entry.content)?;
    }
    tar.into_inner()
}

/// With no name and no time in its header.
pub fn gzip(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content)?;
    encoder.finish()
}
