//! The engine's entry points, and the connection that each of them works on.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use keyway_artifacts::Store;
use keyway_model::{Facts, Progress, Resolution};
use keyway_sandbox::Sandbox;
use keyway_ssh::{Connector, HostKeys, KeyRecorder, Shell, Target};
use tokio_util::sync::CancellationToken;

use crate::choose::Chooser;
use crate::machine::Machine;
use crate::run::Run;
use crate::visit::{Goal, Visit};
use crate::{Event, Failure, Fault, Front, Job, Outcome, Outlook, ResetJob, Step, reset, resolve};

/// The pause before each new try after a cut. Together they outlast a reboot.
const RECONNECT_SECONDS: [u64; 8] = [0, 1, 2, 4, 8, 15, 30, 60];

/// Takes machines through their steps. Clones share caches and bastion connections.
#[derive(Clone)]
pub struct Engine {
    connector: Connector,
    store: Store,
    sandbox: Sandbox,
}

#[derive(Clone, Copy)]
enum Task<'a> {
    Inspect(&'a str, &'a Target),
    Visit(&'a Job, Goal),
    Reset(&'a ResetJob),
}

impl Engine {
    pub fn new(store: Store, sandbox: Sandbox) -> Self {
        Self {
            connector: Connector::default(),
            store,
            sandbox,
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Finds all that makes the machine unfit. It changes nothing.
    pub async fn check(
        &self,
        job: &Job,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Visit(job, Goal::Check), front, cancel)
            .await
    }

    /// Reports each change that [`Engine::apply`] would make. It changes nothing.
    pub async fn plan(
        &self,
        job: &Job,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Visit(job, Goal::Plan), front, cancel)
            .await
    }

    /// Prepares the machine and runs its bootstrap data. It is safe to run again from any point.
    pub async fn apply(
        &self,
        job: &Job,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Visit(job, Goal::Apply), front, cancel)
            .await
    }

    /// Moves a running node to the job's request, with the plugins that their names mean now.
    /// It is safe to run again from any point.
    pub async fn upgrade(
        &self,
        job: &Job,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Visit(job, Goal::Upgrade), front, cancel)
            .await
    }

    /// Gives a running node the job's registry and proxy settings and its secrets. All else stays
    /// as installed, and no pod is restarted. It is safe to run again from any point.
    pub async fn reconfigure(
        &self,
        job: &Job,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Visit(job, Goal::Reconfigure), front, cancel)
            .await
    }

    /// Gives a ledger to a running node that Keyway did not install, and leaves the node as it is.
    /// It is safe to run again from any point.
    pub async fn adopt(
        &self,
        job: &Job,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Visit(job, Goal::Adopt), front, cancel)
            .await
    }

    /// Undoes all that the ledger records. A machine with no ledger is clean already.
    pub async fn reset(
        &self,
        job: &ResetJob,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        self.perform(Task::Reset(job), front, cancel).await
    }

    /// Tells [`Front::inspected`] the machine's facts, whoever holds it. It changes nothing.
    pub async fn inspect(
        &self,
        host: &str,
        target: &Target,
        front: Arc<dyn Front>,
    ) -> Result<(), Failure> {
        self.perform(Task::Inspect(host, target), front, CancellationToken::new())
            .await
            .map(drop)
    }

    /// What the job's plugins would need on a machine with these facts, with no machine asked.
    pub async fn resolve_for(
        &self,
        job: &Job,
        facts: &Facts,
        front: Arc<dyn Front>,
    ) -> Result<Vec<Resolution>, Failure> {
        let run = Run::new(&job.request.host.name, front, CancellationToken::new());
        let chooser = Chooser {
            run: &run,
            job,
            sandbox: &self.sandbox,
            facts,
            pinned: None,
        };
        let work = run
            .step(
                Step::Resolve,
                resolve::resolve(&run, chooser, Progress::default()),
            )
            .await;
        let work = work.map_err(|fault| run.failure(fault))?;
        Ok(work
            .members
            .into_iter()
            .map(|(_, resolution)| resolution)
            .collect())
    }

    /// Does a task, from its start again on a new connection if one breaks.
    async fn perform(
        &self,
        task: Task<'_>,
        front: Arc<dyn Front>,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        let (host, target) = match task {
            Task::Inspect(host, target) => (host, target),
            Task::Visit(job, _) => (job.request.host.name.as_str(), &job.target),
            Task::Reset(job) => (job.host.as_str(), &job.target),
        };
        let run = Run::new(host, front, cancel);
        let keys = FirstKeys {
            run: &run,
            target: target.clone().into(),
        };
        let mut outcome = Outcome::default();
        let (mut pauses, mut was_cut) = (RECONNECT_SECONDS.into_iter(), false);
        loop {
            let Err(fault) = self.attempt(task, &run, &keys, &mut outcome).await else {
                return Ok(Outcome {
                    changes: run.changes(),
                    ..outcome
                });
            };
            was_cut = fault.outlook == Outlook::Disconnected
                || (was_cut && fault.reason == "Unreachable");
            let Some(pause) = pauses.next().filter(|_| was_cut) else {
                return Err(run.failure(fault));
            };
            run.note(format!("{}; connecting again", fault.cause));
            let rest = async {
                tokio::time::sleep(Duration::from_secs(pause)).await;
                Ok(())
            };
            run.until_stopped(rest)
                .await
                .map_err(|fault| run.failure(fault))?;
        }
    }

    async fn attempt(
        &self,
        task: Task<'_>,
        run: &Arc<Run>,
        keys: &FirstKeys<'_>,
        outcome: &mut Outcome,
    ) -> Result<(), Fault> {
        run.blame(Step::Connect);
        run.front.event(Event::Started(Step::Connect));
        let start = std::time::Instant::now();
        let target = keys.target.lock().await.clone();
        let shell = run
            .until_stopped(async { Ok(self.connector.connect(&target, keys).await?) })
            .await?;
        let connected = || {
            run.front
                .event(Event::Finished(Step::Connect, start.elapsed()))
        };
        let result = run
            .until_stopped(Box::pin(self.work(task, run, &shell, connected)))
            .await;
        let stats = shell.stats();
        outcome.round_trips += stats.round_trips;
        outcome.bytes_sent += stats.bytes_sent;
        shell.close().await;
        outcome.bootstrapped = result?;
        Ok(())
    }

    /// Says whether the machine ends up with bootstrap data that has run.
    async fn work(
        &self,
        task: Task<'_>,
        run: &Arc<Run>,
        shell: &Shell,
        connected: impl FnOnce(),
    ) -> Result<bool, Fault> {
        match task {
            Task::Inspect(..) => {
                let machine = Machine::look(shell).await?;
                connected();
                run.front.inspected(&machine.facts).await;
                Ok(machine.progress().bootstrapped)
            }
            Task::Visit(job, goal) => {
                let visit = Visit::begin(self, run, job, shell, goal).await?;
                connected();
                visit.reach(goal).await
            }
            Task::Reset(job) => {
                let (mut machine, locked) = Machine::lock_and_look(shell).await?;
                machine.ensure_ours(&job.claim)?;
                if !locked {
                    machine = Machine::wait_for_lock(run, shell).await?;
                    machine.ensure_ours(&job.claim)?;
                }
                connected();
                run.step(Step::Reset, reset::reset(run, &self.sandbox, job, machine))
                    .await?;
                Ok(false)
            }
        }
    }
}

/// Holds a key that is seen for the first time against every later connection of the job.
struct FirstKeys<'a> {
    run: &'a Run,
    target: tokio::sync::Mutex<Target>,
}

#[async_trait]
impl KeyRecorder for FirstKeys<'_> {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        self.run.front.record(address, port, key).await?;
        let mut target = self.target.lock().await;
        let mut hop = Some(&mut *target);
        while let Some(target) = hop {
            if (target.address.as_str(), target.port) == (address, port)
                && matches!(target.host_keys, HostKeys::FirstUse)
            {
                target.host_keys = HostKeys::Seen(key.into());
            }
            hop = target.bastion.as_deref_mut();
        }
        Ok(())
    }

    fn answered(&self, address: &str, port: u16) {
        self.run.front.answered(address, port);
    }
}
