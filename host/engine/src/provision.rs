//! The way of a machine, from its facts to its bootstrap data.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use keyway_model::Progress;
use keyway_ssh::Shell;
use keyway_userdata::Program;

use crate::bootstrap::{self, Bootstrap};
use crate::broker::{Broker, Mode};
use crate::choose::Chooser;
use crate::delivery::Delivery;
use crate::ledger::{self, Entry};
use crate::machine::Machine;
use crate::member::{self, Installation};
use crate::resolve::{self, Work};
use crate::run::Run;
use crate::{Engine, Fault, Job, Outlook, Step, Trust, script, site_mirror};

/// How far a job goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Check,
    Plan,
    Apply,
}

pub struct Provisioning<'a> {
    engine: &'a Engine,
    run: &'a Arc<Run>,
    job: &'a Job,
    machine: Machine,
    /// As it was on connecting.
    progress: Progress,
    /// What the caller has found wrong with the machine.
    objections: Vec<Fault>,
}

impl<'a> Provisioning<'a> {
    /// Looks at the machine, under its lock if it is to be changed.
    pub async fn begin(
        engine: &'a Engine,
        run: &'a Arc<Run>,
        job: &'a Job,
        shell: &Shell,
        goal: Goal,
    ) -> Result<Self, Fault> {
        let (mut machine, may_go_on) = match goal {
            Goal::Apply => Machine::lock_and_look(shell).await?,
            Goal::Check | Goal::Plan => (Machine::look(shell).await?, true),
        };
        let objections = run.front.inspected(&machine.facts).await;
        if !may_go_on && objections.is_empty() {
            machine.ensure_ours(&job.claim)?;
            machine = Machine::wait_for_lock(run, shell).await?;
        }
        machine.ensure_ours(&job.claim)?;
        Ok(Self {
            engine,
            run,
            job,
            progress: machine.progress(),
            machine,
            objections,
        })
    }

    /// Says whether the bootstrap data has run.
    pub async fn reach(mut self, goal: Goal) -> Result<bool, Fault> {
        let run = self.run;
        self.ensure_resumable()?;
        if goal == Goal::Apply && self.progress.bootstrapped && !self.job.revisit_node {
            return self.attach().await;
        }
        let work = run.step(Step::Resolve, self.resolve()).await?;
        if goal == Goal::Check {
            run.step(Step::Check, self.check(&work)).await?;
            self.program_at_hand(&work).await?;
            return Ok(self.progress.bootstrapped);
        }
        let delivery = Delivery::start(
            run,
            self.engine.store(),
            &self.job.sources,
            &self.machine,
            &work,
        );
        run.step(Step::Check, self.check(&work)).await?;
        let program = self.program_at_hand(&work).await?;
        if goal == Goal::Plan {
            self.change(Mode::Plan, &work, &delivery).await?;
            return self.show_bootstrap(program).await;
        }
        self.claim(&work).await?;
        self.install(&work, delivery)
            .await
            .map_err(|fault| self.with_pins_in_mind(fault))?;
        self.bootstrap(&work, program).await
    }

    fn ensure_resumable(&self) -> Result<(), Fault> {
        let ledger = &self.machine.ledger;
        if self.job.bootstrap_started && !self.progress.claimed {
            self.run.blame(Step::Bootstrap);
            return Err(bootstrap::lost());
        }
        if ledger.has(&Entry::Unwinding) {
            return Err(Fault::new(
                "ResetUnfinished",
                "a reset of this machine was begun and not finished",
                "reset it again",
            ));
        }
        if self.progress.bootstrapped
            && self.job.revisit_node
            && let Some(record) = ledger.installations().next()
        {
            let (installed, wanted) = (
                Installation::parse(record)?.request.kubernetes_version,
                &self.job.request.kubernetes_version,
            );
            if installed != *wanted {
                return Err(Fault::new(
                    "VersionChanged",
                    format!(
                        "the machine is a node of version {}, and {wanted} is asked for",
                        installed.escape_debug()
                    ),
                    "ask for the installed version, or reset the host first",
                ));
            }
        }
        Ok(())
    }

    async fn resolve(&self) -> Result<Work, Fault> {
        let pins = self.job.pins.as_ref().filter(|_| self.progress.claimed);
        let chooser = Chooser {
            run: self.run,
            job: self.job,
            sandbox: self.engine.sandbox(),
            facts: &self.machine.facts,
            pinned: pins.map(|pins| (pins, &self.machine.shell)),
        };
        resolve::resolve(self.run, chooser, self.progress).await
    }

    /// Reports all problems at once. The plugins ask side by side, so it costs one round trip.
    async fn check(&self, work: &Work) -> Result<(), Fault> {
        let checks = work.members.iter().map(|(member, _)| async {
            let context =
                work.installation
                    .context(&member.record, &self.machine.facts, self.progress);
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
        let outlook = if self.progress.claimed {
            Outlook::Retry
        } else {
            Outlook::Unfit
        };
        Fault::all("CheckFailed", problems).map_or(Ok(()), |fault| Err(fault.with_outlook(outlook)))
    }

    /// Puts the claim, the plugins and their settings on the machine, then tells the caller.
    async fn claim(&mut self, work: &Work) -> Result<(), Fault> {
        let Machine { ledger, shell, .. } = &mut self.machine;
        let trust = match (&self.job.pins, &self.job.claim.token) {
            (Some(pins), _) if self.progress.claimed => Trust::Pins(pins.clone()),
            (_, Some(_)) => Trust::NoPlugins,
            (_, None) => Trust::Ledger,
        };
        let earlier = Installation::trusted(ledger, &trust)?;
        let (record, pins) = work.installation.succeeding(earlier, ledger).record();
        let mut commands = Vec::new();
        if !self.progress.claimed {
            commands.push(("making the ledger", ledger.open(&self.job.claim)));
            commands.push(("pruning the cache", script::prune_cache()));
        }
        if ledger.installations().next() != Some(&record) {
            for (member, _) in &work.members {
                let digest = &member.record.digest;
                if !ledger
                    .installations()
                    .any(|earlier| earlier.contains(digest))
                {
                    let copy = script::write(
                        &member::kept_path(digest),
                        "600",
                        member.plugin.bytes().to_vec(),
                    );
                    commands.push(("storing a plugin", copy));
                }
            }
            let entry = Entry::Installation { record };
            commands.push(("writing the ledger", ledger::append([&entry])));
            ledger.extend([entry]);
        }
        self.run.keep_house(shell, commands).await?;
        self.run.front.pinned(&pins, &work.versions()).await
    }

    fn with_pins_in_mind(&self, fault: Fault) -> Fault {
        match self.job.claim.token {
            Some(_) => fault.or_if_plugin(
                "replace the Machine, since it keeps the plugins that it started with",
            ),
            None => fault,
        }
    }

    /// Runs the plugins' steps while their files travel.
    async fn install(&mut self, work: &Work, delivery: Delivery) -> Result<(), Fault> {
        let hashes = self
            .machine
            .ledger
            .placed()
            .filter_map(|(_, state)| state?.strip_prefix("file:"));
        let installed: HashSet<String> = hashes.map(String::from).collect();
        let send_ahead = async {
            delivery.send_ahead(installed).await;
            std::future::pending().await
        };
        tokio::select! {
            result = self.change(Mode::Apply, work, &delivery) => result,
            never = send_ahead => never,
        }
    }

    async fn change(&mut self, mode: Mode, work: &Work, delivery: &Delivery) -> Result<(), Fault> {
        let Machine {
            shell,
            facts,
            ledger,
            ..
        } = &mut self.machine;
        for (member, _) in &work.members {
            let context = work
                .installation
                .context(&member.record, facts, self.progress);
            let broker = Broker::new(self.run, member, Some(shell));
            self.run
                .step(
                    member.step(),
                    broker.change(mode, &context, ledger, Some(delivery)),
                )
                .await?;
        }
        Ok(())
    }

    /// Data that need not be waited for is checked before the machine is changed.
    async fn program_at_hand(&self, work: &Work) -> Result<Option<Program>, Fault> {
        if self.progress.bootstrapped || !self.run.front.has_bootstrap_data_at_hand() {
            return Ok(None);
        }
        self.program(work).await
    }

    async fn program(&self, work: &Work) -> Result<Option<Program>, Fault> {
        let Some(data) = self.bootstrap_data().await? else {
            return Ok(None);
        };
        self.bootstrapper()
            .compile(&self.machine, &data, Some(work))
            .await
            .map(Some)
    }

    async fn bootstrap(&mut self, work: &Work, at_hand: Option<Program>) -> Result<bool, Fault> {
        if self.progress.bootstrapped {
            return self.attach().await;
        }
        let program = match at_hand {
            None => self.program(work).await?,
            program => program,
        };
        let Some(program) = program else {
            return Ok(false);
        };
        let (bootstrap, machine) = (self.bootstrapper(), &mut self.machine);
        let run_once = async {
            bootstrap.stage(machine, &program).await?;
            bootstrap
                .run
                .changed("start the bootstrap data".into(), None);
            bootstrap.attach(machine, Some(program)).await
        };
        self.run.step(Step::Bootstrap, run_once).await?;
        Ok(true)
    }

    async fn attach(&self) -> Result<bool, Fault> {
        let attach = async {
            self.run
                .note("the bootstrap data was started earlier, and never runs twice");
            self.bootstrapper().attach(&self.machine, None).await
        };
        self.run.step(Step::Bootstrap, attach).await?;
        Ok(true)
    }

    async fn show_bootstrap(&self, program: Option<Program>) -> Result<bool, Fault> {
        if let Some(program) = program {
            let show = async {
                program
                    .summary
                    .into_iter()
                    .for_each(|line| self.run.changed(line, None));
                Ok(())
            };
            self.run.step(Step::Bootstrap, show).await?;
        }
        Ok(self.progress.bootstrapped)
    }

    /// The wait may be long, so a connection that dies during it is noticed.
    async fn bootstrap_data(&self) -> Result<Option<Vec<u8>>, Fault> {
        self.run.blame(Step::Bootstrap);
        tokio::select! {
            data = self.run.front.bootstrap_data() => data,
            () = self.machine.shell.closed() => {
                let cause = "the connection broke while the machine waited for its bootstrap data";
                Err(Fault::new("ConnectionLost", cause, "check the machine and the network").with_outlook(Outlook::Disconnected))
            }
        }
    }

    fn bootstrapper(&self) -> Bootstrap<'a> {
        Bootstrap {
            run: self.run,
            job: self.job,
            store: self.engine.store(),
        }
    }
}
