//! Streams a file to the machine in chunks, between which commands pass.

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::{
    Command, Output, Shell, absolute,
    link::{Link, Speed},
    packing::Packer,
    request::{self, Id},
    session::Ticket,
    writer::{Extent, Outgoing, Payload},
};
use crate::{Error, error::printable};

/// How much is sent as it is after a chunk that would not shrink.
const GZIP_PAUSE: u64 = 4 << 20;
/// The status by which `finish-upload.sh` reports a wrong hash.
const WRONG_HASH: i32 = 3;
/// In bytes a second: the slowest machine that we wait for.
const SLOWEST_HASH: u64 = 1 << 20;

/// What an upload does about a part that an earlier one may have left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Starts again, which spares the round trip that asks for it.
    Replace,
    /// Goes on from its end.
    Resume,
}

struct Upload<'a> {
    shell: &'a Shell,
    source: &'a Path,
    size: u64,
    path: &'a str,
    part: String,
    sha256: String,
}

impl Shell {
    /// Streams `source` to `<path>.part`, which becomes `path`, with mode 0600, if its SHA-256
    /// is right. The parent folder must exist.
    ///
    /// Concurrent uploads follow each other on the link without a gap. Chunks are gzipped for as
    /// long as the link is slower than compressing and the data shrinks.
    pub async fn upload(
        &self,
        source: &Path,
        path: &str,
        sha256: &str,
        part: Part,
    ) -> Result<(), Error> {
        absolute(path)?;
        if sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::InvalidRequest(
                "a SHA-256 is 64 hexadecimal digits".into(),
            ));
        }
        let same_path = self.0.uploads.get(path.to_owned());
        let _alone = same_path.lock().await;
        let metadata = tokio::fs::metadata(source).await;
        let metadata = metadata.map_err(|error| unreadable(source, path, &error))?;
        let upload = Upload {
            shell: self,
            source,
            size: metadata.len(),
            path,
            part: format!("{path}.part"),
            sha256: sha256.to_ascii_lowercase(),
        };
        let arrived = match part {
            Part::Replace => 0,
            Part::Resume => upload.arrived().await?,
        };
        let mut output = upload.send_from(arrived).await?;
        if output.status == WRONG_HASH && arrived > 0 {
            // The part was the start of some other file.
            output = upload.send_from(0).await?;
        }
        let cause = match output.status {
            0 => return Ok(()),
            WRONG_HASH => format!("what arrived does not have the SHA-256 {sha256}"),
            _ if output.timed_out => "checking its SHA-256 took too long".to_owned(),
            _ => printable(output.stderr),
        };
        Err(Error::UploadFailed {
            path: path.to_owned(),
            cause,
        })
    }
}

fn unreadable(source: &Path, path: &str, error: &io::Error) -> Error {
    Error::UploadFailed {
        path: path.to_owned(),
        cause: format!("cannot read {}: {error}", source.display()),
    }
}

impl Upload<'_> {
    /// The size of a part that an earlier upload has left.
    async fn arrived(&self) -> Result<u64, Error> {
        let stat = Command::new(["stat", "-c", "%s", "--", &self.part]);
        let output = self.shell.run_one(stat, false).await?;
        let size = printable(output.stdout).parse().ok();
        Ok(size.filter(|size| *size <= self.size).unwrap_or(0))
    }

    /// Sends the rest of the file, and returns the result of checking it.
    async fn send_from(&self, offset: u64) -> Result<Output, Error> {
        let session = &self.shell.0.session;
        let arguments = [&self.part, self.path, &self.sha256, &self.size.to_string()];
        let mut finish = Command::script(include_str!("finish-upload.sh"), arguments);
        finish.timeout += Duration::from_secs(self.size / SLOWEST_HASH);
        // The chunks share its id, so a failure to write one of them becomes its result.
        let ticket = session.expect(finish.timeout, finish.max_output, false);
        let launch = SendOnDrop(self.shell, session.prepare([(ticket.id, &finish)]));
        // Dropped before `launch`: an upload that is given up is skipped, which frees its id.
        let ticket = ticket;
        let mut link = self.shell.0.link.lock().await;
        // Only now, so that the uploads that wait hold no file open.
        let file = tokio::fs::File::open(self.source).await;
        let file = file.map_err(|error| self.unreadable(&error))?;
        let file = Arc::new(file.into_std().await);
        if offset == 0 {
            session.send(&format!("true >{}", request::quote(&self.part)));
        }
        self.send_chunks(&ticket, &file, &mut link, offset).await?;
        drop((launch, link));
        ticket.output().await
    }

    async fn send_chunks(
        &self,
        ticket: &Ticket,
        file: &Arc<File>,
        link: &mut Link,
        mut offset: u64,
    ) -> Result<(), Error> {
        let has_gzip = &self.shell.0.session.has_gzip;
        let packer = Packer::enter();
        let mut compression = Speed::default();
        let mut plain_until = 0;
        while offset < self.size && !ticket.is_unwritten() {
            let gzip = has_gzip.load(Ordering::Relaxed)
                && offset >= plain_until
                && link.is_worth_gzip(packer.share(), &compression);
            let most = match gzip {
                true => link.gzip_chunk_size(),
                false => link.chunk_size(),
            };
            let length = (self.size - offset).min(most as u64) as usize;
            let extent = Extent {
                file: file.clone(),
                offset,
                length,
            };
            let mut packed = None;
            if gzip {
                let start = Instant::now();
                let bytes = packer
                    .pack(extent.clone())
                    .await
                    .map_err(|error| self.unreadable(&error))?;
                compression.record(length, start.elapsed());
                if bytes.len() < length / 10 * 9 {
                    packed = Some(bytes);
                } else {
                    plain_until = offset + GZIP_PAUSE;
                }
            }
            let on_the_link = packed.as_ref().map_or(length, Vec::len);
            link.record(
                on_the_link,
                self.send_chunk(ticket.id, extent, packed).await?,
            );
            offset += length as u64;
        }
        Ok(())
    }

    async fn send_chunk(
        &self,
        id: Id,
        extent: Extent,
        packed: Option<Vec<u8>>,
    ) -> Result<Duration, Error> {
        let session = &self.shell.0.session;
        let length = packed.as_ref().map_or(extent.length, Vec::len);
        let around = session
            .nonce
            .around_payload(id, &self.part, length, packed.is_some());
        let payload = packed.map_or(Payload::File(extent), |bytes| Payload::Memory(bytes.into()));
        let (sent, took) = oneshot::channel();
        session.enqueue(Outgoing::Chunk {
            around,
            payload,
            sent,
        });
        match took.await {
            Ok(took) => took.map_err(|error| self.unreadable(&error)),
            Err(_) => {
                session.ended.cancelled().await;
                Err(session.cause_of_end())
            }
        }
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        unreadable(self.source, self.path, error)
    }
}

/// A request that is sent however the upload ends.
struct SendOnDrop<'a>(&'a Shell, String);

impl Drop for SendOnDrop<'_> {
    fn drop(&mut self) {
        self.0.0.session.send(&self.1);
    }
}
