//! One attempt at a job, as reconciles see it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keyway_api::{KKHost, KKHostSpec, NodeChange};
use keyway_engine::{Failure, Fault, Outlook, Step};
use keyway_model::Facts;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Inputs, Work, api_fault};
use crate::context::Context;
use crate::report::Report;
use crate::runtime::{Key, Reader, Topic, back_off, lock};

const FIRST_RETRY: Duration = Duration::from_secs(5);
/// A refused password counts towards locking the account, and waiting does not mend it.
const FIRST_RETRY_OF_LOGIN: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Provision,
    Adopt,
    Upgrade,
    Reconfigure,
    Look,
    Reset,
}

impl Purpose {
    /// Whether it changes a node that is running.
    pub fn is_in_place(self) -> bool {
        matches!(self, Self::Upgrade | Self::Reconfigure)
    }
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
    pub(super) goal: String,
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
    progress: Mutex<Option<Report>>,
}

impl Run {
    /// The attempt that follows `last`. Its failure still stands if nothing has changed since.
    pub(super) fn after(
        cx: &Context,
        last: Option<&Run>,
        host: Key,
        work: &Work,
        token: &str,
    ) -> Self {
        let (purpose, goal) = (work.purpose(), work.goal());
        let new_claim = matches!(
            work,
            Work::Provision {
                new_claim: true,
                ..
            }
        );
        let repeated = last.filter(|last| {
            last.purpose == purpose && last.goal == goal && !last.inputs.have_changed(cx)
        });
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
            goal,
            cancel: cx.jobs.stopping.child_token(),
            bootstrap: watch::Sender::new(None),
            failures,
            was_untouched: new_claim
                || last.is_some_and(|last| last.token == token && last.left_untouched()),
            forgiven: AtomicBool::new(false),
            state: Mutex::new(State::Running(Stage::Working, earlier)),
            facts: Mutex::default(),
            progress: Mutex::default(),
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

    /// Whether it is for the claim that the host has now, or looks at a host that is still free.
    pub fn serves(&self, host: &KKHost) -> bool {
        match &host.spec.claim {
            Some(claim) => claim.token == self.token,
            None => self.purpose == Purpose::Look,
        }
    }

    /// Changes the KKHost, as long as it has the claim that the job works for.
    pub(super) async fn amend(
        &self,
        cx: &Context,
        change: impl Fn(&mut KKHostSpec),
    ) -> Result<Arc<KKHost>, Fault> {
        let amended = cx.hosts.amend(&self.host, |host| {
            if self.serves(host) {
                change(&mut host.spec);
            }
        });
        amended
            .await
            .map_err(|error| api_fault("write the KKHost", &error))?
            .filter(|host| self.serves(host))
            .ok_or_else(|| stopped("the claim has been taken off the KKHost"))
    }

    /// The change in place that the claim records as under way.
    pub fn change(&self, cx: &Context) -> Option<NodeChange> {
        let host = cx.hosts.peek(&self.host)?;
        crate::update::change_of(&host).cloned()
    }

    pub async fn amend_change(
        &self,
        cx: &Context,
        edit: impl Fn(&mut NodeChange),
    ) -> Result<(), Fault> {
        let amended = self.amend(cx, |spec| {
            let claims = spec.claim.iter_mut();
            claims
                .flat_map(|claim| &mut claim.installed.change)
                .for_each(&edit);
        });
        amended.await.map(drop)
    }

    /// Waits, unless the job is stopped first.
    pub async fn until_stopped<T>(&self, wait: impl Future<Output = T>) -> Result<T, Fault> {
        let ended = self.cancel.run_until_cancelled(wait).await;
        ended.ok_or_else(|| stopped("the job was stopped"))
    }

    /// What the job is waiting for, if that is worth telling.
    pub fn progress(&self) -> Option<Report> {
        lock(&self.progress).clone()
    }

    pub fn tell(&self, cx: &Context, report: impl Into<Option<Report>>) {
        let report = report.into();
        if std::mem::replace(&mut *lock(&self.progress), report.clone()) != report {
            cx.queue.publish(&Self::topic(&self.host));
        }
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

    pub fn is_running(&self) -> bool {
        matches!(*lock(&self.state), State::Running(..))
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

    pub fn enter(&self, cx: &Context, stage: Stage) {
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

fn stopped(cause: &str) -> Fault {
    Fault::new("Stopped", cause, "nothing").with_outlook(Outlook::Cancelled)
}
