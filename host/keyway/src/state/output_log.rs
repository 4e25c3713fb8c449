//! The output of a host's bootstrap data. It may hold tokens, so it goes nowhere else.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// A private file, made when the first output arrives.
pub struct OutputLog {
    path: PathBuf,
    file: OnceLock<io::Result<File>>,
}

impl OutputLog {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            file: OnceLock::new(),
        }
    }

    /// Keeps a piece of the output. The job goes on if that fails.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        let open = || {
            File::options()
                .write(true)
                .create(true)
                .truncate(offset == 0)
                .mode(0o600)
                .open(&self.path)
        };
        let written = match self.file.get_or_init(open) {
            Ok(file) => file.write_all_at(bytes, offset),
            Err(error) => Err(error.kind().into()),
        };
        if let Err(error) = written {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
    }

    /// Where the output is, if this run has had any.
    pub fn path(&self) -> Option<&Path> {
        matches!(self.file.get(), Some(Ok(_))).then_some(&self.path)
    }
}
