//! Commands that are sent together and run one after another.

use std::{collections::VecDeque, time::Duration};

use super::{Command, Output, Shell, session::Ticket};
use crate::Error;

/// The replies to [`Shell::chain`]. Dropping it kills the running command and skips the rest.
pub struct Chain {
    shell: Shell,
    tickets: VecDeque<Ticket>,
    refusal: Option<Error>,
}

impl Shell {
    /// Sends all commands at once. The machine runs them in order until one exits with a status
    /// other than 0. If any is invalid, none runs.
    pub fn chain(&self, commands: Vec<Command>) -> Chain {
        let (tickets, refusal) = match self.0.session.launch(&commands, true) {
            Ok(tickets) => (tickets.into(), None),
            Err(error) => (VecDeque::new(), Some(error)),
        };
        Chain {
            shell: self.clone(),
            tickets,
            refusal,
        }
    }
}

impl Chain {
    /// The next command's result, as soon as it ends; `None` after the last or after a failure.
    /// Cancelling this call loses nothing.
    pub async fn next(&mut self) -> Option<Result<Output, Error>> {
        if let Some(error) = self.refusal.take() {
            return Some(Err(error));
        }
        let result = self.tickets.front_mut()?.outcome().await.transpose();
        self.tickets.pop_front();
        match &result {
            Some(Ok(output)) if output.status == 0 => {}
            Some(Err(_)) => self.tickets.clear(),
            // The machine skips the rest by itself.
            _ => self.tickets.drain(..).for_each(Ticket::abandon),
        }
        result
    }

    /// Once this returns, no further command starts. Those that have started still run to their
    /// end and are reported by [`Self::next`].
    pub async fn stop(&mut self) {
        let session = &self.shell.0.session;
        let ticket = session.expect(Duration::ZERO, 0, true);
        let ids: Vec<_> = self
            .tickets
            .iter()
            .map(|ticket| ticket.id.to_string())
            .collect();
        session.send(&format!("skip {} {}", ticket.id, ids.join(" ")));
        // If the connection is lost, `next` says so.
        ticket.output().await.ok();
    }
}
