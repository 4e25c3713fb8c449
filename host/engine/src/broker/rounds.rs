//! Asks a plugin for its changes, round by round.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keyway_artifacts::Blob;
use keyway_model::{Context, Task};
use keyway_sandbox::{Change, Changes, Error};

use super::Broker;
use super::plan::{Action, Mode, Planner, Reload};
use super::survey::Survey;
use super::want::{self, Want};
use crate::Fault;
use crate::delivery::Delivery;
use crate::ledger::Ledger;

const MOST_ROUNDS: u32 = 9;
/// A plugin can neither sleep nor watch, so we wait for it while a node's services restart.
const PATIENCE: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_secs(2);

/// What the first round of an upgrade shows of the files that it needs.
pub struct Rehearsal {
    pub files: Vec<Blob>,
    /// It installs artifacts and asks for another round, which may install the others.
    pub may_need_all: bool,
}

impl Broker {
    /// Asks the plugin for its changes, and shows or makes them, until it has no more.
    /// With a `previous` context, they are those of its `upgrade`.
    /// Tells how they leave systemd, if they concern it.
    pub async fn change(
        self: &Arc<Self>,
        mode: Mode,
        context: &Context,
        previous: Option<&Context>,
        ledger: &mut Ledger,
        delivery: Option<&Delivery>,
    ) -> Result<Option<Reload>, Fault> {
        let mut reload = None;
        for round in 0..MOST_ROUNDS {
            let context = self.in_round(round, context, ledger);
            let Changes { list, again } = self.wishes(mode, &context, previous).await?;
            let actions = self.actions(mode, list, ledger, delivery).await?;
            reload = actions
                .iter()
                .rev()
                .find_map(|action| action.reload)
                .or(reload);
            match mode {
                Mode::Plan => self.show(actions).await?,
                Mode::Apply | Mode::Reset => self.carry_out(actions, delivery).await?,
            }
            if again && mode == Mode::Plan {
                self.run
                    .note("more changes follow, which depend on how these turn out");
            }
            if !again || mode == Mode::Plan {
                return Ok(reload);
            }
        }
        Err(self.policy.denied(
            "be called again",
            &format!("and the limit is {MOST_ROUNDS} rounds"),
        ))
    }

    /// Takes the first round as far as it goes with nothing changed, so that a refusal comes early.
    pub async fn rehearse(
        self: &Arc<Self>,
        context: &Context,
        previous: Option<&Context>,
        ledger: &Ledger,
        delivery: &Delivery,
    ) -> Result<Rehearsal, Fault> {
        let context = self.in_round(0, context, ledger);
        let Changes { list, again } = self.wishes(Mode::Apply, &context, previous).await?;
        let may_need_all = again && list.iter().any(places_an_artifact);
        let actions = self
            .actions(Mode::Apply, list, &mut ledger.clone(), Some(delivery))
            .await?;
        let files = actions.into_iter().filter_map(|action| action.blob);
        Ok(Rehearsal {
            files: files.collect(),
            may_need_all,
        })
    }

    fn in_round(&self, round: u32, context: &Context, ledger: &Ledger) -> Context {
        Context {
            round,
            own_files: ledger.files_of(&self.member.record.label),
            ..context.clone()
        }
    }

    async fn wishes(
        self: &Arc<Self>,
        mode: Mode,
        context: &Context,
        previous: Option<&Context>,
    ) -> Result<Changes, Fault> {
        let plugin = &self.member.plugin;
        let mut changes = self.answer(match (mode, previous) {
            (Mode::Reset, _) => plugin.reset(context, self.host()).await,
            (_, Some(previous)) => self.upgrade_when_ready(context, previous).await,
            (_, None) => plugin.apply(context, self.host()).await,
        })?;
        if context.progress.task == Task::Reconfigure {
            changes.list.retain(|change| !places_an_artifact(change));
        }
        Ok(changes)
    }

    async fn upgrade_when_ready(
        self: &Arc<Self>,
        context: &Context,
        previous: &Context,
    ) -> Result<Changes, Error> {
        let (start, mut told) = (Instant::now(), false);
        loop {
            let plugin = &self.member.plugin;
            match plugin.upgrade(context, previous, self.host()).await {
                Err(Error::Refused(problem)) if problem.retry && start.elapsed() < PATIENCE => {
                    if !std::mem::replace(&mut told, true) {
                        self.run
                            .note(self.redact(&format!("waiting: {}", problem.cause)));
                    }
                    tokio::time::sleep(PAUSE).await;
                }
                answer => return answer,
            }
        }
    }

    /// What must be done, of all that the plugin wants.
    async fn actions(
        &self,
        mode: Mode,
        changes: Vec<Change>,
        ledger: &mut Ledger,
        delivery: Option<&Delivery>,
    ) -> Result<Vec<Action>, Fault> {
        let label = &self.member.record.label;
        self.judge_all(changes, delivery)
            .await
            .and_then(|(wants, survey)| Planner::new(mode, label, survey, ledger).plan(wants))
            .map_err(|fault| self.redacted(fault))
    }

    /// The changes once they have passed the policy, and the state of all that they concern.
    pub(super) async fn judge_all(
        &self,
        changes: Vec<Change>,
        delivery: Option<&Delivery>,
    ) -> Result<(Vec<Want>, Survey), Fault> {
        if changes.is_empty() {
            return Ok(Default::default());
        }
        let wants = self.admit(changes, delivery).await?;
        let (survey, anchored) = tokio::try_join!(
            want::survey_for(self.shell()?, &wants),
            self.anchored_policy()
        )?;
        self.admit_real_paths(&wants, &survey, anchored)?;
        Ok((wants, survey))
    }
}

fn places_an_artifact(change: &Change) -> bool {
    matches!(change, Change::Install { .. } | Change::Unpack { .. })
}
