//! Files on their way into the cache, hashed as they are written.

use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ring::digest::{Context, SHA256};
use tempfile::NamedTempFile;

use crate::Error;
use crate::transfer::Sink;

const BUFFER_BYTES: usize = 128 << 10;

/// A whole file that is not in the cache yet. It is removed when dropped.
pub(crate) struct Staged {
    pub file: NamedTempFile,
    pub sha256: String,
    pub size: u64,
}

struct Hashing<W> {
    out: W,
    hash: Context,
    size: u64,
}

impl<W> Hashing<W> {
    fn new(out: W) -> Self {
        Self {
            out,
            hash: Context::new(&SHA256),
            size: 0,
        }
    }
}

impl Hashing<NamedTempFile> {
    fn create(folder: &Path) -> io::Result<Self> {
        NamedTempFile::new_in(folder).map(Self::new)
    }
}

impl From<Hashing<NamedTempFile>> for Staged {
    fn from(writer: Hashing<NamedTempFile>) -> Self {
        Self {
            file: writer.out,
            sha256: hex::encode(writer.hash.finish()),
            size: writer.size,
        }
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes)?;
        self.hash.update(bytes);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Makes a file in `folder` of what `fill` writes.
pub(crate) fn stage(
    folder: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Staged> {
    let mut writer = Hashing::create(folder)?;
    fill(&mut writer)?;
    Ok(writer.into())
}

/// Copies in pieces large enough that system calls do not count.
pub(crate) fn copy(from: impl Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, from), to).map(drop)
}

pub(crate) fn hash(content: impl Read) -> io::Result<String> {
    let mut writer = Hashing::new(io::sink());
    copy(content, &mut writer)?;
    Ok(hex::encode(writer.hash.finish()))
}

/// Stages a download. Each piece is written before the next is taken, so none queue in memory.
pub(crate) struct Spool {
    folder: PathBuf,
    /// Absent until the first piece, and while one is being written.
    writer: Option<Hashing<NamedTempFile>>,
}

impl Spool {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            writer: None,
        }
    }

    /// The file, after a transfer that has succeeded.
    pub async fn finish(mut self) -> Result<Staged, Error> {
        Ok(self.append(Bytes::new()).await?.into())
    }

    async fn append(&mut self, chunk: Bytes) -> Result<Hashing<NamedTempFile>, Error> {
        let (writer, folder) = (self.writer.take(), self.folder.clone());
        let append = move || {
            let mut writer = writer.map_or_else(|| Hashing::create(&folder), Ok)?;
            writer.write_all(&chunk)?;
            Ok(writer)
        };
        let appended = blocking(append).await;
        appended.map_err(|cause| Error::cache(&self.folder, cause))
    }
}

impl Sink for Spool {
    fn restart(&mut self) -> u64 {
        self.writer.as_ref().map_or(0, |writer| writer.size)
    }

    async fn write(&mut self, chunk: Bytes) -> Result<(), Error> {
        self.writer = Some(self.append(chunk).await?);
        Ok(())
    }
}

/// Does work on files away from the runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
