//! Splits what the machine sends into events, in bounded memory.
//!
//! Each event is the marker and a line. After `reply` come stdout and stderr, each closed by the
//! marker and `end`. Between events, rc files that still run may add noise, which is dropped.

use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Output, request::Id};
use crate::{Error, error::printable};

const MAX_LINE: usize = 512;
const MAX_NOISE: usize = 1 << 20;
/// The machine sends one byte over a limit, to show the cut. An rc file may add more.
const MAX_EXCESS: usize = 2048;
const READ_SIZE: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Event {
    Alive,
    HasGzip,
    Started(Id),
    Skipped(Id),
    /// The payload of this request could not be written.
    Unwritten(Id),
    Reply(Id, Output),
    Closed,
}

pub(super) struct Replies<R> {
    stream: R,
    marker: Vec<u8>,
    buffer: Vec<u8>,
    silence: std::time::Duration,
    pub bytes_read: u64,
}

impl<R: AsyncRead + Unpin> Replies<R> {
    /// The machine counts as lost when it sends nothing for `silence`.
    pub fn new(stream: R, marker: String, silence: std::time::Duration) -> Self {
        Self {
            stream,
            marker: marker.into_bytes(),
            buffer: Vec::new(),
            silence,
            bytes_read: 0,
        }
    }

    /// `max_output` gives the limit of a request that awaits its reply.
    pub async fn next(&mut self, max_output: impl Fn(Id) -> Option<usize>) -> Result<Event, Error> {
        let (_, line) = self.frame(MAX_NOISE).await?;
        let (name, rest) = line.split_once(' ').unwrap_or((&line, ""));
        if name == "unfit" {
            return Err(Error::ShellUnavailable(rest.to_owned()));
        }
        let numbers: Result<Vec<u64>, _> = rest.split_whitespace().map(str::parse).collect();
        Ok(match (name, numbers.as_deref()) {
            ("alive", Ok([])) => Event::Alive,
            ("gzip", Ok([])) => Event::HasGzip,
            ("closed", Ok([])) => Event::Closed,
            ("started", Ok(&[id])) => Event::Started(id),
            ("skipped", Ok(&[id])) => Event::Skipped(id),
            ("missing", Ok(&[id])) => Event::Reply(id, Output::of_a_missing_program()),
            ("unwritten", Ok(&[id])) => Event::Unwritten(id),
            ("reply", Ok(&[id, status @ 0..=512, killed, cut])) => {
                let max = max_output(id).ok_or(Error::InvalidReply("a reply to no request"))?;
                let mut stdout = self.output(max).await?;
                let mut stderr = self.output(max).await?;
                let truncated = cut != 0 || stdout.len().max(stderr.len()) > max;
                stdout.truncate(max);
                stderr.drain(..stderr.len().saturating_sub(max));
                let (status, timed_out) = (status as i32, killed != 0);
                Event::Reply(
                    id,
                    Output {
                        status,
                        stdout,
                        stderr,
                        truncated,
                        timed_out,
                    },
                )
            }
            _ => return Err(Error::InvalidReply("a line that we do not understand")),
        })
    }

    async fn output(&mut self, max: usize) -> Result<Vec<u8>, Error> {
        match self.frame(max + MAX_EXCESS).await? {
            (output, line) if line == "end" => Ok(output),
            _ => Err(Error::InvalidReply("a reply without its end")),
        }
    }

    /// What precedes the next marker, and the line that follows it.
    async fn frame(&mut self, limit: usize) -> Result<(Vec<u8>, String), Error> {
        let marker = self.marker.clone();
        let body = self.until(&marker, limit).await?;
        Ok((body, printable(self.until(b"\n", MAX_LINE).await?)))
    }

    async fn until(&mut self, delimiter: &[u8], limit: usize) -> Result<Vec<u8>, Error> {
        let mut searched = 0;
        loop {
            let fresh = self.buffer.get(searched..).unwrap_or_default();
            let found = find(fresh, delimiter).map(|at| searched + at);
            searched = found.unwrap_or((self.buffer.len() + 1).saturating_sub(delimiter.len()));
            if searched > limit {
                return Err(Error::InvalidReply("more than it was asked for"));
            }
            if found.is_some() {
                let rest = self.buffer.split_off(searched + delimiter.len());
                self.buffer.truncate(searched);
                return Ok(std::mem::replace(&mut self.buffer, rest));
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> Result<(), Error> {
        self.buffer.reserve(READ_SIZE);
        let mut stream = (&mut self.stream).take(READ_SIZE as u64);
        let read = stream.read_buf(&mut self.buffer);
        let cause = match tokio::time::timeout(self.silence, read).await {
            Ok(Ok(0)) => "the machine closed it or stopped answering".to_owned(),
            Ok(Ok(count)) => {
                self.bytes_read += count as u64;
                return Ok(());
            }
            Ok(Err(error)) => printable(error.to_string()),
            Err(_) => format!(
                "the machine has been silent for {} s",
                self.silence.as_secs()
            ),
        };
        Err(Error::ConnectionLost(cause))
    }
}

/// Where `needle`, which is not empty, first occurs.
pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack
        .windows(needle.len())
        .position(|window| window == needle)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{collection::vec, prelude::*};
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// The first event in `bytes`, which arrive `piece` at a time, when request 7 is waiting.
    fn parse(bytes: Vec<u8>, piece: usize, max: usize) -> Result<Event, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build();
        runtime.unwrap().block_on(async {
            let (ours, mut theirs) = tokio::io::duplex(piece);
            tokio::spawn(async move { theirs.write_all(&bytes).await });
            let mut replies = Replies::new(ours, "<marker>".into(), Duration::from_secs(60));
            replies.next(|id| (id == 7).then_some(max)).await
        })
    }

    #[test]
    fn replies_that_are_endless_malformed_or_not_asked_for_are_refused() {
        for bytes in [
            "x".repeat(2 << 20),
            format!("<marker>{}", "x".repeat(1000)),
            format!("<marker>reply 7 0 0 0\n{}", "x".repeat(5000)),
            "<marker>reply 8 0 0 0\n".into(),
            "<marker>reply 7 4294967296 0 0\n".into(),
            "<marker>reply 7 0 0 0\n<marker>alive\n".into(),
            "<marker>started -1\n".into(),
        ] {
            let result = parse(bytes.into_bytes(), 4096, 10);
            assert!(matches!(result, Err(Error::InvalidReply(_))), "{result:?}");
        }
    }

    #[tokio::test]
    async fn a_silent_machine_counts_as_lost() {
        let (ours, _theirs) = tokio::io::duplex(1);
        let mut replies = Replies::new(ours, "<marker>".into(), Duration::from_millis(1));
        assert!(
            replies
                .next(|_| None)
                .await
                .unwrap_err()
                .is_connection_lost()
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_reply_survives_noise_and_any_split(
            [noise, stdout, stderr] in [(); 3].map(|()| "(<marke|<|\n|.){0,40}"),
            piece in 1..64usize,
            max in 0..200usize,
        ) {
            let bytes = format!("{noise}<marker>reply 7 3 0 0\n{stdout}<marker>end\n{stderr}<marker>end\n");
            let expected = Output {
                status: 3,
                stdout: stdout.bytes().take(max).collect(),
                stderr: stderr.bytes().skip(stderr.len().saturating_sub(max)).collect(),
                truncated: stdout.len() > max || stderr.len() > max,
                timed_out: false,
            };
            prop_assert_eq!(parse(bytes.into_bytes(), piece, max), Ok(Event::Reply(7, expected)));
        }

        #[test]
        fn no_bytes_give_more_output_than_the_limit(
            parts in vec("<marker>|reply 7 0 0 0\n|<marker>end\n|(?s).{0,9}", 0..12),
        ) {
            if let Ok(Event::Reply(_, output)) = parse(parts.concat().into_bytes(), 7, 4) {
                prop_assert!(output.stdout.len() <= 4 && output.stderr.len() <= 4);
            }
        }
    }
}
