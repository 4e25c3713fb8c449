//! The one task that writes to the channel, so that a request is never split by another.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    packing::senders,
    session::{BACKSTOP, Session},
};
use crate::{Error, error::printable};

/// How much of a file is in memory at a time.
const PIECE: usize = 128 << 10;
/// The SSH library queues ten packets and buffers as many again, for each connection.
const PACKET: usize = 16 << 10;
/// Half as many packets take less time at both ends, most of all while sshd grows its buffer.
const LARGE_PACKET: usize = 32 << 10;
/// How many connections may spend the memory for large packets.
const FEW_SENDERS: usize = 16;

pub(super) enum Outgoing {
    Bytes(Vec<u8>),
    /// Part of an upload or of a command's input.
    Chunk {
        around: [Vec<u8>; 2],
        payload: Payload,
        /// Told how long the link took to accept it, or why the file could not be read.
        sent: oneshot::Sender<io::Result<Duration>>,
    },
}

pub(super) enum Payload {
    Memory(Bytes),
    File(Extent),
}

/// A stretch of a local file.
#[derive(Clone)]
pub(super) struct Extent {
    pub file: Arc<File>,
    pub offset: u64,
    pub length: usize,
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
                Ok(Some(Outgoing::Bytes(bytes))) => self.write(&bytes, PACKET).await.map(drop)?,
                Ok(Some(Outgoing::Chunk {
                    around: [before, after],
                    payload,
                    sent,
                })) => {
                    let framing = self.write(&before, PACKET).await?;
                    let took = match payload {
                        Payload::Memory(bytes) => Ok(self.write(&bytes, PACKET).await?),
                        Payload::File(extent) => self.write_extent(extent).await?,
                    };
                    let framing = framing + self.write(&after, PACKET).await?;
                    sent.send(took.map(|took| took + framing)).ok();
                }
            }
        }
    }

    /// The outer error is the channel's, the inner one the file's.
    async fn write_extent(&mut self, extent: Extent) -> Result<io::Result<Duration>, Error> {
        let (mut took, mut readable) = (Duration::ZERO, Ok(()));
        let packet = match senders() {
            ..=FEW_SENDERS => LARGE_PACKET,
            _ => PACKET,
        };
        let mut buffer = Vec::new();
        for start in (0..extent.length).step_by(PIECE) {
            buffer.resize(PIECE.min(extent.length - start), 0);
            let offset = extent.offset + start as u64;
            if !read_if_in_memory(&extent.file, &mut buffer, offset) {
                let file = extent.file.clone();
                let reading = tokio::task::spawn_blocking(move || {
                    (file.read_exact_at(&mut buffer, offset), buffer)
                });
                let result;
                (result, buffer) = reading
                    .await
                    .map_err(|error| Error::ConnectionLost(error.to_string()))?;
                readable = readable.and(result);
            }
            // The length was announced, so it is sent even if the file fails us.
            took += self.write(&buffer, packet).await?;
        }
        Ok(readable.map(|()| took))
    }

    async fn write(&mut self, bytes: &[u8], packet: usize) -> Result<Duration, Error> {
        let start = Instant::now();
        let writing = async {
            for packet in bytes.chunks(packet) {
                self.stream.write_all(packet).await?;
            }
            io::Result::Ok(())
        };
        let cause = match timeout(BACKSTOP, writing).await {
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

/// Waking another thread for each piece would take longer than encrypting it.
#[cfg(target_os = "linux")]
fn read_if_in_memory(file: &File, buffer: &mut [u8], offset: u64) -> bool {
    use rustix::io::{ReadWriteFlags, preadv2};
    let (wanted, buffers) = (buffer.len(), &mut [io::IoSliceMut::new(buffer)]);
    preadv2(file, buffers, offset, ReadWriteFlags::NOWAIT) == Ok(wanted)
}

#[cfg(not(target_os = "linux"))]
fn read_if_in_memory(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}
