//! Files on their way into the cache, hashed as they are written.

use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use ring::digest::{Context, SHA256};
use tempfile::NamedTempFile;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::Error;
use crate::transfer::Sink;

const BUFFER_BYTES: usize = 128 << 10;
const QUEUED_CHUNKS: usize = 2;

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
    let mut writer = Hashing::new(NamedTempFile::new_in(folder)?);
    fill(&mut writer)?;
    Ok(Staged {
        file: writer.out,
        sha256: hex::encode(writer.hash.finish()),
        size: writer.size,
    })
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

/// Stages a download on another thread while more of it arrives.
pub(crate) struct Spool {
    folder: PathBuf,
    size: u64,
    chunks: mpsc::Sender<Bytes>,
    writer: JoinHandle<io::Result<Staged>>,
}

impl Spool {
    pub fn start(folder: PathBuf) -> Self {
        let (chunks, mut queue) = mpsc::channel::<Bytes>(QUEUED_CHUNKS);
        let target = folder.clone();
        let writer = tokio::task::spawn_blocking(move || {
            stage(&target, |out| {
                std::iter::from_fn(|| queue.blocking_recv())
                    .try_for_each(|chunk| out.write_all(&chunk))
            })
        });
        Self {
            folder,
            size: 0,
            chunks,
            writer,
        }
    }

    /// The file so far, or why it could not be written.
    pub async fn finish(self) -> Result<Staged, Error> {
        drop(self.chunks);
        let staged = self.writer.await.unwrap_or_else(|cause| Err(cause.into()));
        staged.map_err(|cause| Error::cache(&self.folder, cause))
    }
}

impl Sink for Spool {
    fn restart(&mut self) -> u64 {
        self.size
    }

    async fn write(&mut self, chunk: Bytes) -> Result<(), Error> {
        self.size += chunk.len() as u64;
        self.chunks
            .send(chunk)
            .await
            .map_err(|cause| Error::cache(&self.folder, cause))
    }
}
