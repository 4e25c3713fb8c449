//! Gets from a login to a root shell that waits for its program.

use std::time::Duration;

use russh::{Channel, ChannelMsg, client::Msg};
use tokio::time::{Instant, timeout_at};

use super::dial::Handle;
use crate::{
    Error, SudoProblem,
    error::printable,
    shell::{
        find,
        request::{Nonce, READY, SUDO_ASKS, SUDO_COMMAND, SUDO_STARTS},
    },
};

/// How much we keep of what rc files and sudo print.
const KEPT: usize = 8 << 10;
/// Under `MaxSessions 1`, sshd may not have freed the last session yet.
const REOPEN_TRIES: u32 = 8;
const REOPEN_PAUSE: Duration = Duration::from_millis(20);

pub(super) async fn elevate(
    handle: &Handle,
    nonce: &Nonce,
    password: Option<&str>,
    deadline: Instant,
) -> Result<Channel<Msg>, Error> {
    let opening = |terminal| Opening {
        nonce,
        password,
        terminal,
        deadline,
        said: Default::default(),
        in_sudo: false,
        answered: false,
    };
    match opening(false).run(handle).await {
        Err(Error::SudoRefused(SudoProblem::TerminalNeeded)) => opening(true).run(handle).await,
        result => result,
    }
}

struct Opening<'a> {
    nonce: &'a Nonce,
    password: Option<&'a str>,
    terminal: bool,
    deadline: Instant,
    /// Stdout and stderr, since the last marker in each.
    said: [Vec<u8>; 2],
    in_sudo: bool,
    answered: bool,
}

impl Opening<'_> {
    async fn run(mut self, handle: &Handle) -> Result<Channel<Msg>, Error> {
        let deadline = self.deadline;
        let conversation = async {
            let mut channel = open_session(handle).await?;
            self.converse(&mut channel).await.map(|()| channel)
        };
        let result = timeout_at(deadline, conversation).await;
        result.unwrap_or_else(|_| {
            Err(Error::ShellUnavailable(format!(
                "the login got stuck after saying {:?}",
                self.last_words()
            )))
        })
    }

    async fn converse(&mut self, channel: &mut Channel<Msg>) -> Result<(), Error> {
        if self.terminal {
            // If this is refused, sudo complains again.
            channel
                .request_pty(false, "dumb", 80, 24, 0, 0, &[])
                .await
                .map_err(lost)?;
        }
        channel
            .exec(true, self.nonce.opening(self.password.is_some()))
            .await
            .map_err(lost)?;
        loop {
            let [stdout, stderr] = &mut self.said;
            match channel.wait().await {
                Some(ChannelMsg::Data { data }) => stdout.extend_from_slice(&data),
                Some(ChannelMsg::ExtendedData { data, .. }) => stderr.extend_from_slice(&data),
                Some(ChannelMsg::Failure) => {
                    return Err(Error::ShellUnavailable(
                        "the server refuses to run commands".into(),
                    ));
                }
                Some(ChannelMsg::Close) | None => return Err(self.failure()),
                Some(_) => continue,
            }
            self.in_sudo |= self.passed(SUDO_STARTS);
            if self.passed(READY) {
                return Ok(());
            }
            if self.passed(SUDO_ASKS) {
                let password = self.password.filter(|_| !self.answered);
                let password = password.ok_or(Error::SudoRefused(SudoProblem::WrongPassword))?;
                self.answered = true;
                channel
                    .data_bytes(format!("{password}\n"))
                    .await
                    .map_err(lost)?;
            }
            for said in &mut self.said {
                said.drain(..said.len().saturating_sub(KEPT));
            }
        }
    }

    /// Whether a marker has come, on either stream. It is dropped with all before it.
    fn passed(&mut self, ending: &str) -> bool {
        let marker = format!("{}{ending}", self.nonce.word);
        self.said.iter_mut().any(|said| {
            let found = find(said, marker.as_bytes());
            found.map(|at| said.drain(..at + marker.len())).is_some()
        })
    }

    fn last_words(&self) -> String {
        let [stdout, stderr] = &self.said;
        let from_sudo = self.in_sudo && !self.terminal;
        let said = if from_sudo || !stderr.trim_ascii().is_empty() {
            stderr
        } else {
            stdout
        };
        let mut said = String::from_utf8_lossy(said).into_owned();
        // sudo quotes our whole command, which is long and differs each time.
        if let Some((before, _)) = said.split_once(SUDO_COMMAND) {
            said = format!("{} a shell", before.trim_end_matches(['\'', ' ']));
        }
        if let Some(password) = self.password.filter(|_| self.answered) {
            said = said.replace(password, "***");
        }
        printable(said)
    }

    /// Why the channel closed.
    fn failure(&self) -> Error {
        let said = self.last_words();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        if !self.in_sudo {
            return match said.is_empty() {
                true => Error::ShellUnavailable("the session ended without a word".into()),
                false => Error::ShellUnavailable(said),
            };
        }
        Error::SudoRefused(if says(&["must have a tty"]) {
            SudoProblem::TerminalNeeded
        } else if self.answered
            && says(&[
                "incorrect password",
                "uthentication fail",
                "incorrect authentication",
            ])
        {
            SudoProblem::WrongPassword
        } else if says(&["password is required", "authentication is required"]) {
            SudoProblem::PasswordNeeded
        } else if said.is_empty() {
            return lost("sudo ended without a word");
        } else {
            SudoProblem::Other(said)
        })
    }
}

async fn open_session(handle: &Handle) -> Result<Channel<Msg>, Error> {
    for attempt in 0..REOPEN_TRIES {
        tokio::time::sleep(REOPEN_PAUSE * attempt).await;
        match handle.channel_open_session().await {
            Err(russh::Error::ChannelOpenFailure(_)) => {}
            result => return result.map_err(lost),
        }
    }
    Err(Error::ShellUnavailable(
        "the server refuses to open a session (MaxSessions)".into(),
    ))
}

fn lost(cause: impl ToString) -> Error {
    Error::ConnectionLost(format!(
        "while starting the shell: {}",
        printable(cause.to_string())
    ))
}
