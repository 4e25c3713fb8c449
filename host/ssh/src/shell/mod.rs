//! The root shell on a machine, and the protocol that we speak with it.

mod chain;
mod command;
mod link;
mod packing;
mod reply;
pub(crate) mod request;
mod session;
#[cfg(test)]
mod tests;
mod upload;
mod writer;

use std::{fmt, sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Mutex, mpsc},
};

pub(crate) use self::reply::find;
pub use self::{
    chain::Chain,
    command::{Command, Output},
    upload::Part,
};
use self::{
    link::Link,
    reply::Replies,
    request::Nonce,
    session::Session,
    writer::{Outgoing, Writer},
};
use crate::{Error, error::printable, slots::Slots};

/// The machine shows a sign of life every 3 s.
const SILENCE: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(15);

/// Where the shell keeps its files, and how long it outlives our last request.
pub(crate) struct Settings<'a> {
    pub parent_folder: &'a str,
    pub lease: Duration,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            parent_folder: "/run",
            lease: Duration::from_secs(15),
        }
    }
}

/// What a shell has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Requests that have a reply.
    pub requests: u64,
    /// Requests that were sent while no other was outstanding, uploads aside.
    pub round_trips: u64,
    /// Before encryption, after compression.
    pub bytes_sent: u64,
    /// After decryption.
    pub bytes_received: u64,
}

/// A root shell on a machine. Dropping the last clone closes the connection.
///
/// Commands start in `/` with umask 022, `LC_ALL=C`, root's `HOME` and the standard `PATH`, and
/// inherit nothing from the login.
#[derive(Clone)]
pub struct Shell(Arc<Inner>);

struct Inner {
    session: Arc<Session>,
    /// Held by the upload whose turn it is.
    link: Mutex<Link>,
    uploads: Slots<String, ()>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.session.ended.cancel();
    }
}

impl Shell {
    /// Takes over a stream on which the loader is waiting. `connection` lives as long as it.
    pub(crate) fn start(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        connection: impl Send + 'static,
        nonce: Nonce,
        settings: &Settings,
    ) -> Self {
        let (input, output) = tokio::io::split(stream);
        let (queue, queued) = mpsc::unbounded_channel();
        let replies = Replies::new(input, nonce.marker(), SILENCE);
        let program = nonce.program(settings.parent_folder, settings.lease);
        let session = Session::new(nonce, queue);
        // Requests follow it at once: waiting for it to start would cost a round trip.
        session.enqueue(Outgoing::Bytes(program.into_bytes()));
        let heartbeat = settings.lease / 5;
        let driven = session.clone();
        tokio::spawn(async move {
            let writer = Writer {
                stream: output,
                session: &driven,
            };
            let result = tokio::select! {
                // What the machine last said explains more than a failure to write to it.
                biased;
                () = driven.ended.cancelled() => Ok(()),
                result = read_replies(replies, &driven) => result,
                result = writer.run(queued, heartbeat) => result,
            };
            driven.end(result.err().unwrap_or_else(|| driven.cause_of_end()));
            drop(connection);
        });
        Self(Arc::new(Inner {
            session,
            link: Mutex::default(),
            uploads: Slots::default(),
        }))
    }

    /// Runs a command. Any number may be in flight. Dropping the future kills the command.
    pub async fn run(&self, command: Command) -> Result<Output, Error> {
        self.run_one(command, true).await
    }

    async fn run_one(&self, command: Command, counted: bool) -> Result<Output, Error> {
        let ticket = self.0.session.launch(&[command], counted)?.pop();
        ticket.ok_or(Error::Unanswered)?.output().await
    }

    /// Takes the `flock` on `path` for as long as the shell lives, making the file and its folder
    /// if need be. False if another still holds it after `wait`. A shell can hold one lock.
    ///
    /// Requests that are sent after this one start only once the attempt is over.
    pub async fn lock(&self, path: &str, wait: Duration) -> Result<bool, Error> {
        absolute(path)?;
        let session = &self.0.session;
        let ticket = session.expect(wait, request::LOCK_OUTPUT, true);
        session.send(&request::lock(ticket.id, path, wait));
        let output = ticket.output().await?;
        match output.status {
            0 => Ok(true),
            1 => Ok(false),
            _ => Err(Error::LockFailed {
                path: path.to_owned(),
                cause: printable(output.stderr),
            }),
        }
    }

    /// What this shell has cost so far.
    pub fn stats(&self) -> Stats {
        self.0.session.with_stats(|stats| *stats)
    }

    /// Resolves when the connection is dead, which is noticed within 30 s.
    pub async fn closed(&self) {
        self.0.session.ended.cancelled().await;
    }

    /// Ends the shell for all clones. When it returns, running commands are killed, the lock is
    /// free and the private folder is gone; on a dead connection, the lease sees to that.
    pub async fn close(self) {
        self.0.session.send("exit");
        tokio::time::timeout(CLOSE_TIMEOUT, self.closed())
            .await
            .ok();
        self.0.session.end(self.0.session.cause_of_end());
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shell").field(&self.stats()).finish()
    }
}

async fn read_replies(
    mut replies: Replies<impl AsyncRead + Unpin>,
    session: &Arc<Session>,
) -> Result<(), Error> {
    loop {
        let event = replies.next(|id| session.max_output(id)).await?;
        session.with_stats(|stats| stats.bytes_received = replies.bytes_read);
        session.handle(event);
    }
}

/// A relative path would name a file in the shell's private folder.
fn absolute(path: &str) -> Result<(), Error> {
    if path.starts_with('/') && path.len() < 4096 && !path.contains('\0') {
        return Ok(());
    }
    Err(Error::InvalidRequest(format!(
        "{:?} is not a valid absolute path",
        printable(path)
    )))
}
