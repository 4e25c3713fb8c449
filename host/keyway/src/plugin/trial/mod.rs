//! `keyway plugin test`: a plugin in its place among the others, on a real host.

mod front;
mod snapshot;

use std::sync::Arc;

use anyhow::{bail, ensure};
use keyway_engine::{Claim, ExtraStep, Fault, Job, Lineup, ResetJob, Trust};
use keyway_model::{Description, Role};
use keyway_ssh::Connector;
use tokio_util::sync::CancellationToken;

use self::front::TrialFront;
use self::snapshot::Snapshot;
use super::source;
use crate::host::{self, Rig, RigOptions};
use crate::terminal;

const MAX_LINES_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: source::Options,
    #[command(flatten)]
    rig: RigOptions,
    /// A path, with all below it, or a unit to leave out of the comparison. Repeat it for more
    #[arg(long = "ignore", value_name = "PATH|UNIT")]
    ignored: Vec<String>,
}

struct Trial {
    rig: Rig,
    front: Arc<TrialFront>,
    ignored: Vec<String>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let mut rig = options.rig.prepare().await?;
    let plugin = options.source.load(&rig.engine).await?;
    let (name, host) = (
        plugin.description().name.clone(),
        rig.job.request.host.name.clone(),
    );
    put_in_place(&mut rig.job.lineup, plugin.description());
    // No ledger has this token, so a machine that has any is refused.
    rig.job.claim = Claim {
        holder: format!("test/{name}/{host}"),
        token: Some(Claim::new_token()),
    };
    let front = Arc::new(TrialFront::new(rig.front.clone(), plugin));
    let trial = Trial {
        rig,
        front,
        ignored: options.ignored,
    };
    let cancel = host::cancel_on_signal()?;

    let before = trial.spare_host(&cancel).await?;
    let mut verdicts = trial.apply_twice(&before, &cancel).await;
    verdicts.push(("reset restores the host", trial.reset(&before).await));
    drop(trial);
    for (claim, objections) in &verdicts {
        terminal::print(&verdict(claim, objections));
    }
    ensure!(
        verdicts
            .iter()
            .all(|(_, objections)| objections.as_ref().is_ok_and(Vec::is_empty)),
        "plugin {name} failed the test. To fix: give each command an undo, reserve the paths that programs fill, \
         and ask for the same changes each time; `--ignore` leaves out what is not the plugin's doing"
    );
    Ok(())
}

/// What speaks against a claim, or why it could not be judged.
type Objections = anyhow::Result<Vec<String>>;

impl Trial {
    /// The host as it is, unless it is in use or unfit.
    async fn spare_host(&self, cancel: &CancellationToken) -> anyhow::Result<Snapshot> {
        let Rig { engine, job, .. } = &self.rig;
        engine
            .check(job, self.front.clone(), cancel.clone())
            .await?;
        let before = self.snapshot(None, &Snapshot::default()).await?;
        ensure!(
            !self.front.take_seen().kubelet_listens && !before.has("kubelet.service"),
            "host {} is in use: it runs a kubelet. To fix: test on a spare machine",
            job.request.host.name
        );
        Ok(before)
    }

    async fn apply_twice(
        &self,
        bare: &Snapshot,
        cancel: &CancellationToken,
    ) -> Vec<(&'static str, Objections)> {
        let first = self.apply(cancel).await.map(|_| Vec::new());
        let worked = first.is_ok();
        let mut verdicts = vec![("apply works", first)];
        if worked {
            verdicts.push((
                "a second apply changes nothing",
                self.apply_again(bare, cancel).await,
            ));
        }
        verdicts
    }

    /// Gives the changes that were made.
    async fn apply(&self, cancel: &CancellationToken) -> anyhow::Result<Vec<String>> {
        let Rig { engine, job, .. } = &self.rig;
        engine
            .apply(job, self.front.clone(), cancel.clone())
            .await?;
        let seen = self.front.take_seen();
        if !seen.plugin_ran {
            bail!(
                "the plugin was left out, as another provides its role. To fix: name other plugins in the manifests"
            );
        }
        Ok(seen.changes)
    }

    async fn apply_again(&self, bare: &Snapshot, cancel: &CancellationToken) -> Objections {
        // The services that the first apply has started are at work there, and on mounts.
        let snapshot = || self.snapshot(Some("/var/lib"), bare);
        let before = snapshot().await?;
        let mut objections = self.apply(cancel).await?;
        objections.extend(before.differences(&snapshot().await?, |name| !name.ends_with(".mount")));
        Ok(objections)
    }

    /// It runs even after a failure or a first Ctrl-C, so that the host is not left half-made.
    async fn reset(&self, before: &Snapshot) -> Objections {
        let Job {
            target,
            claim,
            request,
            ..
        } = self.rig.job.clone();
        let holder = claim.holder.clone();
        let job = ResetJob {
            host: request.host.name,
            target,
            claim,
            trust: Trust::Ledger,
            purge: false,
        };
        let reset = self
            .rig
            .engine
            .reset(&job, self.front.clone(), CancellationToken::new());
        if let Err(failure) = reset.await {
            bail!("{failure}; then run `keyway host reset --claim {holder}`");
        }
        Ok(before.differences(&self.snapshot(None, before).await?, |_| true))
    }

    async fn snapshot(&self, without: Option<&str>, bare: &Snapshot) -> Result<Snapshot, Fault> {
        let mut ignored = self.ignored.clone();
        ignored.extend(without.map(String::from));
        let shell = Connector::default()
            .connect(&self.rig.job.target, &*self.front)
            .await?;
        let snapshot = Snapshot::take(&shell, &ignored, bare).await;
        shell.close().await;
        snapshot
    }
}

fn put_in_place(lineup: &mut Lineup, plugin: &Description) {
    let name = plugin.name.clone();
    match plugin.role {
        Role::Os => lineup.os = name,
        Role::Repository => lineup.repository = Some(name),
        Role::Runtime => lineup.runtime = name,
        Role::Distribution => lineup.distribution = name,
        Role::Step if lineup.steps.iter().any(|step| step.plugin == name) => {}
        Role::Step => lineup.steps.push(ExtraStep {
            plugin: name,
            settings: serde_json::Value::Null,
        }),
    }
}

fn verdict(claim: &str, objections: &Objections) -> String {
    let mut lines = match objections {
        Ok(lines) if lines.is_empty() => return format!("ok: {claim}"),
        Ok(lines) => lines.clone(),
        Err(error) => vec![format!("{error:#}")],
    };
    if lines.len() > MAX_LINES_SHOWN {
        let more = lines.split_off(MAX_LINES_SHOWN).len();
        lines.push(format!("and {more} more"));
    }
    let lines = lines
        .iter()
        .map(|line| format!("\n    {}", terminal::one_line(line)));
    format!("FAILED: {claim}{}", lines.collect::<String>())
}
