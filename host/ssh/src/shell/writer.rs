//! The one task that writes to the channel, so that a request is never split by another.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::session::{BACKSTOP, Session};
use crate::{Error, error::printable};

/// How much of a file is in memory at a time.
const PIECE: usize = 128 << 10;

pub(super) enum Outgoing {
    Bytes(Vec<u8>),
    /// Part of an upload: `head`, then `tail` if there is one.
    Chunk {
        head: Vec<u8>,
        tail: Option<Extent>,
        /// Told how long the link took to accept it, or why the file could not be read.
        sent: oneshot::Sender<io::Result<Duration>>,
    },
}

/// A stretch of a local file.
#[derive(Clone)]
pub(super) struct Extent {
    pub file: Arc<File>,
    pub offset: u64,
    pub length: usize,
}

impl Extent {
    /// Blocks.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        self.file.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}

pub(super) struct Writer<'a, W> {
    pub stream: W,
    pub session: &'a Session,
}

impl<W: AsyncWrite + Unpin> Writer<'_, W> {
    /// Returns when the channel fails. An empty request renews the lease after each `heartbeat`.
    pub async fn run(
        mut self,
        mut queue: mpsc::UnboundedReceiver<Outgoing>,
        heartbeat: Duration,
    ) -> Result<(), Error> {
        loop {
            match timeout(heartbeat, queue.recv()).await {
                Err(_) => self.session.send(":"),
                Ok(None) => return Ok(()),
                Ok(Some(Outgoing::Bytes(bytes))) => self.write(&bytes).await.map(drop)?,
                Ok(Some(Outgoing::Chunk { head, tail, sent })) => {
                    let mut took = Ok(self.write(&head).await?);
                    if let Some(extent) = tail {
                        self.write_extent(extent, &mut took).await?;
                    }
                    sent.send(took).ok();
                }
            }
        }
    }

    async fn write_extent(
        &mut self,
        extent: Extent,
        took: &mut io::Result<Duration>,
    ) -> Result<(), Error> {
        for start in (0..extent.length).step_by(PIECE) {
            let length = PIECE.min(extent.length - start);
            let piece = Extent {
                offset: extent.offset + start as u64,
                length,
                ..extent.clone()
            };
            let read = tokio::task::spawn_blocking(move || piece.read()).await;
            // The length was announced, so it is sent even if the file fails us.
            let bytes = read
                .unwrap_or_else(|error| Err(error.into()))
                .unwrap_or_else(|error| {
                    *took = Err(error);
                    vec![0; length]
                });
            let elapsed = self.write(&bytes).await?;
            if let Ok(took) = took {
                *took += elapsed;
            }
        }
        Ok(())
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<Duration, Error> {
        let start = Instant::now();
        let cause = match timeout(BACKSTOP, self.stream.write_all(bytes)).await {
            Ok(Ok(())) => {
                self.session
                    .with_stats(|stats| stats.bytes_sent += bytes.len() as u64);
                return Ok(start.elapsed());
            }
            Ok(Err(error)) => printable(error.to_string()),
            Err(_) => "the machine has stopped reading".to_owned(),
        };
        Err(Error::ConnectionLost(cause))
    }
}
