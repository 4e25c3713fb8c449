//! The requests that await a reply, and their clocks.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Command, Output, Stats,
    reply::Event,
    request::{self, Id, Nonce},
    writer::{Outgoing, Payload},
};
use crate::{Error, slots::locked};

/// From SIGTERM to SIGKILL.
const KILL_GRACE: Duration = Duration::from_secs(2);
/// From SIGKILL to giving up on a reply.
const STUCK_AFTER: Duration = Duration::from_secs(60);
/// Ends the waits that no command's timeout covers, on a machine that shows signs of life
/// but does no work. It is long because a request may queue behind uploads on a slow link.
pub(super) const BACKSTOP: Duration = Duration::from_secs(600);
/// Input is sent in pieces, each of which renews the lease. A request holds no more either.
const STDIN_PIECE: usize = 256 << 10;

/// `None` if the command was skipped.
type Outcome = Result<Option<Output>, Error>;

struct Pending {
    outcome: Option<oneshot::Sender<Outcome>>,
    timeout: Duration,
    max_output: usize,
    /// Whether it belongs in the count of round trips, as an upload's requests do not.
    counted: bool,
    unwritten: bool,
    clock: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct State {
    pending: HashMap<Id, Pending>,
    outstanding: usize,
    stats: Stats,
    end: Option<Error>,
}

pub(super) struct Session {
    pub nonce: Nonce,
    pub has_gzip: AtomicBool,
    pub ended: CancellationToken,
    next_id: AtomicU64,
    queue: mpsc::UnboundedSender<Outgoing>,
    state: Mutex<State>,
    /// The scripts that the machine has, each at its number.
    scripts: Mutex<Vec<&'static str>>,
    /// A ticket may be dropped outside the runtime.
    runtime: tokio::runtime::Handle,
}

impl Session {
    pub fn new(nonce: Nonce, queue: mpsc::UnboundedSender<Outgoing>) -> Arc<Self> {
        Arc::new(Self {
            nonce,
            has_gzip: AtomicBool::new(false),
            ended: CancellationToken::new(),
            next_id: AtomicU64::new(1),
            queue,
            state: Mutex::default(),
            scripts: Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
        })
    }

    /// Queues bytes. If the session has ended, whoever waits for a reply learns it from that.
    pub fn enqueue(&self, outgoing: Outgoing) {
        self.queue.send(outgoing).ok();
    }

    pub fn send(&self, call: &str) {
        self.enqueue(Outgoing::Bytes(self.nonce.line(call)));
    }

    /// Makes room for the reply to a request that is about to be sent.
    pub fn expect(self: &Arc<Self>, timeout: Duration, max_output: usize, counted: bool) -> Ticket {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, outcome) = oneshot::channel();
        let mut state = locked(&self.state);
        if state.end.is_none() {
            state.stats.requests += 1;
            state.stats.round_trips += u64::from(counted && state.outstanding == 0);
            state.outstanding += usize::from(counted);
            let outcome = Some(sender);
            let pending = Pending {
                outcome,
                timeout,
                max_output,
                counted,
                unwritten: false,
                clock: None,
            };
            state.pending.insert(id, pending);
        }
        Ticket {
            id,
            timeout,
            outcome,
            session: self.clone(),
        }
    }

    /// Sends commands to run one after another.
    pub fn launch(
        self: &Arc<Self>,
        commands: &[Command],
        counted: bool,
    ) -> Result<Vec<Ticket>, Error> {
        commands.iter().try_for_each(Command::validate)?;
        let expect = |command: &Command| self.expect(command.timeout, command.max_output, counted);
        let tickets: Vec<_> = commands.iter().map(expect).collect();
        if !tickets.is_empty() {
            self.send(&self.prepare(tickets.iter().map(|ticket| ticket.id).zip(commands)));
        }
        Ok(tickets)
    }

    /// Sends the scripts and the input that commands need, and gives the call that runs them.
    pub fn prepare<'a>(&self, commands: impl IntoIterator<Item = (Id, &'a Command)>) -> String {
        let mut room = STDIN_PIECE;
        let job = |(id, command): (Id, &Command)| {
            let inline = request::inline_input(command).filter(|text| text.len() <= room);
            match inline {
                Some(text) => room -= text.len(),
                None => self.send_input(id, &command.stdin),
            }
            match command.script {
                Some(code) => request::script(id, command, self.define(code), inline.unwrap_or("")),
                None => request::program(id, command),
            }
        };
        request::chain(&Vec::from_iter(commands.into_iter().map(job)))
    }

    fn send_input(&self, id: Id, input: &Bytes) {
        let file = format!("{id}.in");
        for piece in input.chunks(STDIN_PIECE) {
            self.enqueue(Outgoing::Chunk {
                around: self.nonce.around_payload(id, &file, piece.len(), false),
                payload: Payload::Memory(input.slice_ref(piece)),
                sent: oneshot::channel().0,
            });
        }
    }

    fn define(&self, code: &'static str) -> usize {
        let mut scripts = locked(&self.scripts);
        let known = scripts.iter().position(|script| *script == code);
        known.unwrap_or_else(|| {
            self.send(&request::definition(scripts.len(), code));
            scripts.push(code);
            scripts.len() - 1
        })
    }

    pub fn max_output(&self, id: Id) -> Option<usize> {
        locked(&self.state)
            .pending
            .get(&id)
            .map(|pending| pending.max_output)
    }

    pub fn handle(self: &Arc<Self>, event: Event) {
        match event {
            Event::Alive => {}
            Event::HasGzip => self.has_gzip.store(true, Ordering::Relaxed),
            Event::Closed => self.end(Error::ConnectionLost("the shell has ended".into())),
            Event::Skipped(id) => self.settle(id, None),
            Event::Reply(id, output) => self.settle(id, Some(output)),
            Event::Unwritten(id) => self.update(id, |pending| pending.unwritten = true),
            Event::Started(id) => self.update(id, |pending| {
                let timeout = pending.timeout;
                pending
                    .clock
                    .get_or_insert_with(|| self.kill_after(id, Some(timeout)));
            }),
        }
    }

    fn update(&self, id: Id, change: impl FnOnce(&mut Pending)) {
        locked(&self.state).pending.get_mut(&id).map(change);
    }

    fn settle(&self, id: Id, output: Option<Output>) {
        let mut state = locked(&self.state);
        if let Some(pending) = state.pending.remove(&id) {
            state.outstanding -= usize::from(pending.counted);
            pending.outcome.map(|sender| sender.send(Ok(output)));
        }
    }

    fn signal(&self, signal: &str, id: Id) {
        self.send(&format!("signal {signal} {id}"));
    }

    /// With no timeout, SIGTERM has been sent already.
    fn kill_after(self: &Arc<Self>, id: Id, timeout: Option<Duration>) -> AbortOnDropHandle<()> {
        let session = self.clone();
        AbortOnDropHandle::new(self.runtime.spawn(async move {
            if let Some(timeout) = timeout {
                sleep(timeout).await;
                session.signal("TERM", id);
            }
            sleep(KILL_GRACE).await;
            session.signal("KILL", id);
            sleep(STUCK_AFTER).await;
            session.update(id, |pending| {
                pending
                    .outcome
                    .take()
                    .map(|sender| sender.send(Err(Error::Unanswered)));
            });
        }))
    }

    /// Fails all requests, present and future. The first cause is the one that is reported.
    pub fn end(&self, cause: Error) {
        let mut state = locked(&self.state);
        state.end.get_or_insert(cause);
        state.pending.clear();
        self.ended.cancel();
    }

    pub fn cause_of_end(&self) -> Error {
        let cause = locked(&self.state).end.clone();
        cause.unwrap_or_else(|| Error::ConnectionLost("it was closed".into()))
    }

    pub fn with_stats<T>(&self, access: impl FnOnce(&mut Stats) -> T) -> T {
        access(&mut locked(&self.state).stats)
    }
}

/// The claim to one reply. Dropping it early kills the command.
pub(super) struct Ticket {
    pub id: Id,
    timeout: Duration,
    outcome: oneshot::Receiver<Outcome>,
    session: Arc<Session>,
}

impl Ticket {
    /// May be cancelled and called again, but not after it has returned.
    pub async fn outcome(&mut self) -> Outcome {
        match tokio::time::timeout(self.timeout.saturating_add(BACKSTOP), &mut self.outcome).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(self.session.cause_of_end()),
            Err(_) => Err(Error::Unanswered),
        }
    }

    /// The reply to a request that nothing can skip.
    pub async fn output(mut self) -> Result<Output, Error> {
        self.outcome()
            .await?
            .ok_or(Error::InvalidReply("no reply to a command"))
    }

    /// Lets go of a command that the machine will skip anyway, without a word to the machine.
    pub fn abandon(self) {
        self.session.settle(self.id, None);
    }

    /// Whether the machine has failed to write a payload of this request.
    pub fn is_unwritten(&self) -> bool {
        let state = locked(&self.session.state);
        state
            .pending
            .get(&self.id)
            .is_some_and(|pending| pending.unwritten)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (id, session) = (self.id, &self.session);
        session.update(id, |pending| {
            // At once, so that it precedes whatever the caller sends next.
            session.signal("TERM", id);
            pending.clock = Some(session.kill_after(id, None));
        });
    }
}
