//! One attempt at a job, as reconciles see it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyway_api::KKHost;
use keyway_engine::{Failure, Outlook, Step};
use keyway_model::Facts;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Inputs;
use crate::context::Context;
use crate::runtime::{Key, Reader, Topic, back_off, lock};

const FIRST_RETRY: Duration = Duration::from_secs(5);
/// A refused password counts towards locking the account, and waiting does not mend it.
const FIRST_RETRY_OF_LOGIN: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Provision,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Working,
    WaitingForBootstrapData,
    Bootstrapping,
}

#[derive(Clone)]
pub(crate) enum State {
    /// With the last attempt's failure, until this one gets past it.
    Running(Stage, Option<Failure>),
    Done,
    /// With the time of the next attempt.
    Failed(Failure, Instant),
    Stopped,
}

/// The bootstrap data's Secret and its version, once it exists and may be used.
pub(crate) type BootstrapSecret = Option<(Key, Option<String>)>;

pub(crate) struct Run {
    pub host: Key,
    pub purpose: Purpose,
    pub token: String,
    pub inputs: Inputs,
    pub(super) cancel: CancellationToken,
    pub(super) bootstrap: watch::Sender<BootstrapSecret>,
    /// Attempts that failed in a row before this one.
    failures: u32,
    /// Whether it is certain that no earlier attempt for this claim changed the machine.
    was_untouched: bool,
    /// Whether the host may be claimed again, after this attempt failed.
    forgiven: AtomicBool,
    state: Mutex<State>,
    facts: Mutex<Option<Arc<Facts>>>,
}

impl Run {
    /// The attempt that follows `last`. Its failure still stands if nothing has changed since.
    pub(super) fn after(
        cx: &Context,
        last: Option<&Run>,
        host: Key,
        purpose: Purpose,
        token: &str,
        new_claim: bool,
    ) -> Self {
        let repeated = last.filter(|last| last.purpose == purpose && !last.inputs.have_changed(cx));
        let (failures, earlier) = match repeated.map(|last| (last.failures, last.state())) {
            Some((failures, State::Failed(failure, _))) => {
                (failures.saturating_add(1), Some(failure))
            }
            _ => (0, None),
        };
        Self {
            host,
            purpose,
            token: token.into(),
            inputs: Inputs::default(),
            cancel: cx.jobs.stopping.child_token(),
            bootstrap: watch::Sender::new(None),
            failures,
            was_untouched: new_claim
                || last.is_some_and(|last| last.token == token && last.left_untouched()),
            forgiven: AtomicBool::new(false),
            state: Mutex::new(State::Running(Stage::Working, earlier)),
            facts: Mutex::default(),
        }
    }

    pub(super) fn topic(host: &Key) -> Topic {
        Topic::Object("job", host.clone())
    }

    pub fn state(&self) -> State {
        lock(&self.state).clone()
    }

    /// What is wrong, as far as is known.
    pub fn failure(&self) -> Option<Failure> {
        match self.state() {
            State::Running(_, earlier) => earlier,
            State::Failed(failure, _) => Some(failure),
            State::Done | State::Stopped => None,
        }
    }

    /// Whether it is for the claim that the host has now.
    pub fn serves(&self, host: &KKHost) -> bool {
        host.spec
            .claim
            .as_ref()
            .is_some_and(|claim| claim.token == self.token)
    }

    pub fn facts(&self) -> Option<Arc<Facts>> {
        lock(&self.facts).clone()
    }

    /// Whether it is certain that the claim has put nothing on the machine.
    /// The engine shows us the facts before it writes anything.
    pub fn left_untouched(&self) -> bool {
        self.was_untouched && self.facts().is_none()
    }

    /// Whether a failed attempt should be made again now. Follows all that would make it so.
    pub fn is_due(&self, cx: &Context, reader: &Reader<'_>) -> bool {
        let State::Failed(_, at) = self.state() else {
            return false;
        };
        self.inputs.follow(cx, reader);
        at <= Instant::now() || self.inputs.have_changed(cx)
    }

    pub fn has_failed(&self) -> bool {
        matches!(*lock(&self.state), State::Failed(..))
    }

    /// Lets machines try the host again. Returns whether that is new.
    pub fn forgive(&self) -> bool {
        !self.forgiven.swap(true, Ordering::SeqCst)
    }

    pub fn is_forgiven(&self) -> bool {
        self.forgiven.load(Ordering::SeqCst)
    }

    pub fn offer_bootstrap(&self, secret: BootstrapSecret) {
        self.bootstrap
            .send_if_modified(|offered| std::mem::replace(offered, secret.clone()) != secret);
    }

    pub(super) fn saw(&self, facts: &Facts) {
        *lock(&self.facts) = Some(Arc::new(facts.clone()));
    }

    pub(super) fn enter(&self, cx: &Context, stage: Stage) {
        self.set(cx, State::Running(stage, None));
    }

    pub(super) fn passed(&self, cx: &Context, step: &Step) {
        if let State::Running(stage, Some(earlier)) = self.state()
            && earlier.step == *step
        {
            self.enter(cx, stage);
        }
    }

    pub(super) fn end(&self, cx: &Context, result: Result<(), Failure>) {
        let state = match result {
            Ok(()) => State::Done,
            Err(failure) if failure.fault.outlook == Outlook::Cancelled => State::Stopped,
            Err(failure) => {
                let refused = ["LoginRefused", "SudoRefused"].contains(&failure.fault.reason);
                let wait = back_off(
                    if refused {
                        FIRST_RETRY_OF_LOGIN
                    } else {
                        FIRST_RETRY
                    },
                    self.failures.saturating_add(1),
                );
                State::Failed(failure, Instant::now() + wait)
            }
        };
        self.set(cx, state);
    }

    fn set(&self, cx: &Context, state: State) {
        *lock(&self.state) = state;
        cx.queue.publish(&Self::topic(&self.host));
    }
}
