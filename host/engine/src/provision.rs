//! The way of a machine, from its facts to its bootstrap data.

use keyway_userdata::Program;

use crate::bootstrap::Bootstrap;
use crate::broker::Mode;
use crate::delivery::Delivery;
use crate::member::Installation;
use crate::resolve::Work;
use crate::visit::Visit;
use crate::{Fault, Outlook, Step};

impl<'a> Visit<'a> {
    /// Makes a node. Says whether the bootstrap data has run.
    pub(crate) async fn apply(mut self) -> Result<bool, Fault> {
        let work = self.run.step(Step::Resolve, self.resolve()).await?;
        let delivery = self.start_downloads(&work);
        let program = self.check_all(&work).await?;
        self.record(&work).await?;
        self.install(&work, delivery).await?;
        self.bootstrap(&work, program).await
    }

    /// Shows what [`Visit::apply`] would change.
    pub(crate) async fn plan(mut self) -> Result<bool, Fault> {
        let work = self.run.step(Step::Resolve, self.resolve()).await?;
        let delivery = self.start_downloads(&work);
        let program = self.check_all(&work).await?;
        self.change(Mode::Plan, &work, None, Some(&delivery))
            .await?;
        self.show_bootstrap(program).await
    }

    /// Goes as far as [`Visit::apply`] does before its first change, and downloads nothing.
    pub(crate) async fn check_only(self) -> Result<bool, Fault> {
        let work = self.run.step(Step::Resolve, self.resolve()).await?;
        self.check_all(&work).await?;
        Ok(self.progress.bootstrapped)
    }

    /// Only an upgrade takes a node to another version.
    pub(crate) fn ensure_same_version(&self) -> Result<(), Fault> {
        let record = self.machine.ledger.installations().next();
        let Some(record) = record.filter(|_| self.progress.bootstrapped && self.job.revisit_node)
        else {
            return Ok(());
        };
        let installation = Installation::parse(record)?;
        installation.ensure_settled()?;
        let installed = installation.request.kubernetes_version;
        let wanted = &self.job.request.kubernetes_version;
        if installed == *wanted {
            return Ok(());
        }
        Err(Fault::new(
            "VersionChanged",
            format!(
                "the machine is a node of version {}, and {wanted} is asked for",
                installed.escape_debug()
            ),
            "ask for the installed version, run `keyway host upgrade`, or reset the host first",
        ))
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
        let installed = self.machine.ledger.hashes();
        let send_ahead = async {
            delivery.send_ahead(installed).await;
            std::future::pending().await
        };
        let result = tokio::select! {
            result = self.change(Mode::Apply, work, None, Some(&delivery)) => result,
            never = send_ahead => never,
        };
        result.map_err(|fault| self.with_pins_in_mind(fault))
    }

    /// Checks the machine, and the bootstrap data too if that need not be waited for.
    async fn check_all(&self, work: &Work) -> Result<Option<Program>, Fault> {
        self.run.step(Step::Check, self.check(work)).await?;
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

    /// Waits for the verdict of bootstrap data that was started earlier.
    pub(crate) async fn attach(&self) -> Result<bool, Fault> {
        if self.progress.adopted {
            return Ok(true);
        }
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
