//! One job's line to its caller: progress out, cancellation in.

use std::future::Future;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use keyway_ssh::{Command, Output, Shell};
use tokio_util::sync::CancellationToken;

use crate::{Event, Failure, Fault, Front, Step, lock};

/// A chain is one request, which must reach the machine within its lease.
const LONGEST_CHAIN: usize = 500;

pub struct Run {
    pub host: String,
    pub front: Arc<dyn Front>,
    cancel: CancellationToken,
    step: Mutex<Step>,
    changes: AtomicU64,
    /// Held while the machine is being changed, so that a stop comes between changes.
    changing: tokio::sync::Mutex<()>,
}

impl Run {
    pub fn new(host: &str, front: Arc<dyn Front>, cancel: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            host: host.into(),
            front,
            cancel,
            step: Mutex::new(Step::Connect),
            changes: AtomicU64::new(0),
            changing: tokio::sync::Mutex::new(()),
        })
    }

    /// Does the work of a step, and reports its start and its end.
    pub async fn step<T>(
        &self,
        step: Step,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.blame(step.clone());
        self.front.event(Event::Started(step.clone()));
        let start = Instant::now();
        let value = work.await?;
        self.front.event(Event::Finished(step, start.elapsed()));
        Ok(value)
    }

    /// Makes `step` the one that a failure names.
    pub fn blame(&self, step: Step) {
        *lock(&self.step) = step;
    }

    pub fn failure(&self, fault: Fault) -> Failure {
        Failure {
            host: self.host.clone(),
            step: lock(&self.step).clone(),
            fault,
        }
    }

    pub fn note(&self, message: impl Into<String>) {
        self.front.event(Event::Note(message.into()));
    }

    pub fn changed(&self, summary: String, diff: Option<String>) {
        self.changes.fetch_add(1, Ordering::Relaxed);
        self.front.event(Event::Change { summary, diff });
    }

    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Relaxed)
    }

    /// Drops `work` as soon as the job is cancelled and no change is under way.
    pub async fn until_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let stopped = async {
            self.cancel.cancelled().await;
            drop(self.changing.lock().await);
        };
        tokio::select! {
            biased;
            () = stopped => Err(Fault::cancelled()),
            result = work => result,
        }
    }

    /// Runs commands that change the machine, in order and in one round trip for each chain.
    /// `judge` sees each one's tag and output, and must give an error for one that failed.
    pub async fn change<Tag>(
        &self,
        shell: &Shell,
        commands: Vec<(Tag, Command)>,
        mut judge: impl FnMut(Tag, Output) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let _changing = self.changing.lock().await;
        let (mut rest, mut stopping) = (commands.into_iter().peekable(), false);
        while rest.peek().is_some() {
            if stopping {
                return Err(Fault::cancelled());
            }
            let (tags, commands): (Vec<_>, Vec<_>) = rest.by_ref().take(LONGEST_CHAIN).unzip();
            let mut chain = shell.chain(commands);
            for tag in tags {
                let reply = loop {
                    tokio::select! {
                        reply = chain.next() => break reply,
                        () = self.cancel.cancelled(), if !stopping => {}
                    }
                    stopping = true;
                    chain.stop().await;
                };
                judge(tag, reply.ok_or_else(Fault::cancelled)??)?;
            }
        }
        Ok(())
    }

    /// [`Run::change`] for the engine's own commands, each tagged with what it does.
    pub async fn keep_house(
        &self,
        shell: &Shell,
        commands: Vec<(&str, Command)>,
    ) -> Result<(), Fault> {
        self.change(shell, commands, |what, output| {
            crate::script::stdout(what, output).map(drop)
        })
        .await
    }
}
