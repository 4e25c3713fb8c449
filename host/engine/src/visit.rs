//! One connection's work on a machine, and the steps that all goals share.

use std::iter::repeat;
use std::sync::Arc;

use futures::future::try_join_all;
use keyway_model::{Context, Progress, Role, Task};
use keyway_ssh::{Command, Shell};

use crate::broker::{Broker, Mode, Reload};
use crate::choose::Chooser;
use crate::delivery::Delivery;
use crate::ledger::{self, Entry};
use crate::machine::Machine;
use crate::member::{self, Installation, MemberRecord};
use crate::resolve::{self, Work};
use crate::run::Run;
use crate::{Engine, Fault, Job, Outlook, Trust, bootstrap, script, site_mirror};

/// What a job is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Check,
    Plan,
    Apply,
    Upgrade,
    Reconfigure,
    Adopt,
}

pub struct Visit<'a> {
    pub engine: &'a Engine,
    pub run: &'a Arc<Run>,
    pub job: &'a Job,
    pub machine: Machine,
    /// As it was on connecting.
    pub progress: Progress,
    /// What the caller has found wrong with the machine.
    objections: Vec<Fault>,
}

impl<'a> Visit<'a> {
    /// Looks at the machine, under its lock if it is to be changed.
    pub async fn begin(
        engine: &'a Engine,
        run: &'a Arc<Run>,
        job: &'a Job,
        shell: &Shell,
        goal: Goal,
    ) -> Result<Self, Fault> {
        let (mut machine, may_go_on) = match goal {
            Goal::Check | Goal::Plan => (Machine::look(shell).await?, true),
            _ => Machine::lock_and_look(shell).await?,
        };
        let task = match goal {
            Goal::Check | Goal::Plan | Goal::Apply => Task::Install,
            Goal::Upgrade => Task::Upgrade,
            Goal::Reconfigure => Task::Reconfigure,
            Goal::Adopt => Task::Adopt,
        };
        let mut objections = run.front.inspected(&machine.facts).await;
        // They keep a machine from becoming a node, and this one is a node already.
        objections.retain(|_| task == Task::Install);
        if !may_go_on && objections.is_empty() {
            machine.ensure_ours(&job.claim)?;
            machine = Machine::wait_for_lock(run, shell).await?;
        }
        machine.ensure_ours(&job.claim)?;
        Ok(Self {
            engine,
            run,
            job,
            progress: Progress {
                task,
                ..machine.progress()
            },
            machine,
            objections,
        })
    }

    /// Says whether the machine ends up as a node.
    pub async fn reach(self, goal: Goal) -> Result<bool, Fault> {
        self.ensure_resumable()?;
        if self.progress.task == Task::Install {
            self.ensure_same_version()?;
        }
        let is_done = self.progress.bootstrapped && !self.job.revisit_node;
        match goal {
            Goal::Check => self.check_only().await,
            Goal::Plan => self.plan().await,
            Goal::Apply if is_done => self.attach().await,
            Goal::Apply => self.apply().await,
            Goal::Upgrade => self.upgrade().await.map(|()| true),
            Goal::Reconfigure => self.reconfigure().await.map(|()| true),
            Goal::Adopt => self.adopt().await.map(|()| true),
        }
    }

    fn ensure_resumable(&self) -> Result<(), Fault> {
        let Progress { claimed, task, .. } = self.progress;
        if self.job.bootstrap_started && !claimed && task == Task::Install {
            self.run.blame(crate::Step::Bootstrap);
            return Err(bootstrap::lost());
        }
        if self.machine.ledger.has(&Entry::Unwinding) {
            return Err(Fault::new(
                "ResetUnfinished",
                "a reset of this machine was begun and not finished",
                "reset it again",
            ));
        }
        Ok(())
    }

    /// A machine in progress keeps its plugins. Only an upgrade gives it the present ones.
    pub async fn resolve(&self) -> Result<Work, Fault> {
        let keeps = self.progress.claimed && self.progress.task != Task::Upgrade;
        let pins = self.job.pins.as_ref().filter(|_| keeps);
        let chooser = Chooser {
            run: self.run,
            job: self.job,
            sandbox: self.engine.sandbox(),
            facts: &self.machine.facts,
            pinned: pins.map(|pins| (pins, &self.machine.shell)),
        };
        resolve::resolve(self.run, chooser, self.progress).await
    }

    pub fn start_downloads(&self, work: &Work) -> Delivery {
        let (store, sources) = (self.engine.store(), &self.job.sources);
        Delivery::start(self.run, store, sources, &self.machine, work)
    }

    /// Reports all problems at once. The plugins ask side by side, so it costs one round trip.
    pub async fn check(&self, work: &Work) -> Result<(), Fault> {
        let checks = work.members.iter().map(|(member, _)| async {
            let context = self.context(&work.installation, &member.record);
            Broker::new(self.run, member, Some(&self.machine.shell))
                .check(&context)
                .await
        });
        let mut problems = self.objections.clone();
        if !self.machine.has_systemd {
            problems.push(Fault::new(
                "NoSystemd",
                "the machine does not run systemd",
                "use a machine that does",
            ));
        }
        problems.extend(site_mirror::problems(&self.job.sources, &self.machine, work).await?);
        problems.extend(
            try_join_all(checks.collect::<Vec<_>>())
                .await?
                .into_iter()
                .flatten(),
        );
        if self.progress.task == Task::Install && self.objections.is_empty() {
            problems.extend(self.run.front.late_objections(&self.machine.facts).await);
        }
        let outlook = if self.progress.claimed {
            Outlook::Retry
        } else {
            Outlook::Unfit
        };
        Fault::all("CheckFailed", problems).map_or(Ok(()), |fault| Err(fault.with_outlook(outlook)))
    }

    /// Which record in the ledger this job may believe.
    pub fn trust(&self) -> Trust {
        match (&self.job.pins, &self.job.claim.token) {
            (Some(pins), _) if self.progress.claimed => Trust::Pins(pins.clone()),
            (_, Some(_)) => Trust::NoPlugins,
            (_, None) => Trust::Ledger,
        }
    }

    /// Puts the claim, the plugins and their settings on the machine, then tells the caller.
    /// The ledger keeps the earlier records, so the caller's pins match one wherever this is cut.
    pub async fn record(&mut self, work: &Work) -> Result<(), Fault> {
        let trust = self.trust();
        let Machine {
            ledger,
            shell,
            cached,
            ..
        } = &mut self.machine;
        let earlier = Installation::trusted(ledger, &trust)?;
        let (record, pins) = work.installation.succeeding(earlier, ledger).record();
        let mut commands: Vec<(&str, Command)> = Vec::new();
        if ledger.claim.is_none() {
            commands.push(("making the ledger", ledger.open(&self.job.claim)));
            if !cached.is_empty() {
                commands.push(("pruning the cache", script::prune_cache()));
            }
        }
        if ledger.installations().next() != Some(&record) {
            let is_kept = |digest| ledger.installations().any(|record| record.contains(digest));
            let plugins = work.members.iter().map(|(member, _)| &member.plugin);
            let copies = plugins
                .filter(|plugin| !is_kept(plugin.digest()))
                .map(|plugin| (member::kept_path(plugin.digest()), plugin.bytes().clone()));
            let entry = Entry::Installation { record };
            let store = script::store(copies.collect(), ledger::append([&entry]));
            commands.extend(repeat("recording the plugins").zip(store));
            ledger.extend([entry]);
        }
        self.run.keep_house(shell, commands).await?;
        self.run.front.pinned(&pins, &work.versions()).await
    }

    /// Each plugin's changes in turn. `before` is the installation that a running node comes from.
    pub async fn change(
        &mut self,
        mode: Mode,
        work: &Work,
        before: Option<&Installation>,
        delivery: Option<&Delivery>,
    ) -> Result<(), Fault> {
        let mut reload = Reload::Done;
        for (member, _) in &work.members {
            let context = self.context(&work.installation, &member.record);
            let previous = before.and_then(|before| self.previous(before, &member.record));
            if previous.is_none() && self.progress.task == Task::Reconfigure {
                continue;
            }
            let Machine { shell, ledger, .. } = &mut self.machine;
            let broker = Broker::new(self.run, member, Some(shell));
            let changes = broker.change(mode, &context, previous.as_ref(), ledger, delivery);
            reload = (self.run.step(member.step(), changes).await?).unwrap_or(reload);
        }
        if mode == Mode::Apply && reload == Reload::PutOff {
            let reload = vec![("reloading systemd", script::reload_units())];
            self.run.keep_house(&self.machine.shell, reload).await?;
        }
        Ok(())
    }

    pub fn context(&self, installation: &Installation, member: &MemberRecord) -> Context {
        installation.context(member, &self.machine.facts, self.progress)
    }

    /// The context that a plugin comes from, or `None` if it is new to the node.
    pub fn previous(&self, before: &Installation, member: &MemberRecord) -> Option<Context> {
        let old = before
            .members
            .iter()
            .find(|old| old.label == member.label)?;
        let never_ran =
            self.progress.adopted && old.role == Role::Step && !old.has_begun(&self.machine.ledger);
        (!never_ran).then(|| self.context(before, old))
    }
}
