//! Returns a machine to what it was: the plugins' own resets, then the ledger backwards.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use keyway_sandbox::Sandbox;
use keyway_ssh::Command;

use crate::broker::{Broker, Mode};
use crate::ledger::{self, Entry, StoredCommand};
use crate::machine::Machine;
use crate::member::{self, Installation, Member, MemberRecord};
use crate::run::Run;
use crate::script::{self, CACHE, LEDGER, STATE};
use crate::{Fault, ResetJob, Trust, bootstrap};

const LONGEST_UNDO_SECONDS: u64 = 3600;

pub async fn reset(
    run: &Arc<Run>,
    sandbox: &Sandbox,
    job: &ResetJob,
    mut machine: Machine,
) -> Result<(), Fault> {
    if machine.ledger.claim.is_some() {
        if !machine.ledger.has(&Entry::Unwinding) {
            run.keep_house(
                &machine.shell,
                vec![("stopping the bootstrap data", bootstrap::stop())],
            )
            .await?;
            reset_plugins(run, sandbox, job, &mut machine).await?;
        }
        unwind(run, &machine).await?;
    }
    if job.purge && !machine.cached.is_empty() {
        run.changed(format!("remove {CACHE}"), None);
    }
    let tidy = if job.purge {
        script::sh(script::CLEAR, [CACHE, ""])
    } else {
        script::prune_cache()
    };
    run.keep_house(&machine.shell, vec![("tidying the cache", tidy)])
        .await
}

async fn reset_plugins(
    run: &Arc<Run>,
    sandbox: &Sandbox,
    job: &ResetJob,
    machine: &mut Machine,
) -> Result<(), Fault> {
    let progress = machine.progress();
    let Machine {
        shell,
        facts,
        ledger,
        ..
    } = machine;
    let installation = Installation::trusted(ledger, &job.trust)?;
    for record in installation
        .members
        .iter()
        .chain(&installation.retired)
        .rev()
    {
        // What a plugin never began on is the user's, however like its work it looks.
        if (!progress.bootstrapped || progress.adopted) && !record.has_begun(ledger) {
            continue;
        }
        let MemberRecord { name, digest, .. } = record;
        member::ensure_admitted(&*run.front, name, digest)?;
        let plugin = match &job.trust {
            Trust::KnownPlugins => {
                let current = run
                    .front
                    .plugin(name)
                    .await
                    .ok()
                    .flatten()
                    .filter(|plugin| plugin.digest() == digest);
                current
                    .or(sandbox.by_digest(digest).await)
                    .ok_or_else(|| member::untrusted(&format!("plugin {name:?}")))?
            }
            _ => member::recall(sandbox, shell, name, digest).await?,
        };
        let member = Arc::new(Member {
            record: record.clone(),
            plugin,
            secrets: BTreeMap::new(),
        });
        let context = installation.context(record, facts, progress);
        Broker::new(run, &member, Some(shell))
            .change(Mode::Reset, &context, None, ledger, None)
            .await
            .map_err(|fault| {
                fault.or_if_plugin(
                    "undo the ledger alone, with `keyway host reset --without-plugins`",
                )
            })?;
    }
    Ok(())
}

/// Undoes the entries, newest first. Each step is harmless to repeat, so a cut costs nothing.
async fn unwind(run: &Run, machine: &Machine) -> Result<(), Fault> {
    let ledger = &machine.ledger;
    let mut steps = vec![(None, ledger::append([&Entry::Unwinding]))];
    // The oldest entry about a unit tells how it was; any may tell that it was disturbed.
    let mut units: BTreeMap<&str, (bool, bool, bool)> = BTreeMap::new();
    for entry in ledger.entries() {
        if let Entry::Unit {
            name,
            enabled,
            active,
            disturbed,
        } = entry
        {
            units.entry(name).or_insert((*enabled, *active, false)).2 |= disturbed;
        }
    }
    for (position, entry) in ledger.entries().iter().enumerate().rev() {
        match entry {
            Entry::Path {
                path,
                before,
                after,
                backup,
                ..
            } => {
                let (after, backup) = (
                    after.as_deref().unwrap_or_default(),
                    backup.as_deref().unwrap_or_default(),
                );
                let restore = script::sh(
                    script::RESTORE,
                    [path, before, after, backup, &bootstrap::seal_path(path)],
                );
                steps.push((Some(format!("restore {path}")), restore));
            }
            Entry::Folder { path } => steps.push((
                None,
                script::sh(r#"rmdir -- "$1" 2>/dev/null; exit 0"#, [path.as_str()]),
            )),
            Entry::Reserved { path, mode } => {
                let mode = mode.map(|mode| format!("{mode:05o}")).unwrap_or_default();
                let clear = script::sh(script::CLEAR, [path.as_str(), &mode]);
                steps.push((Some(format!("clear {path}")), clear));
            }
            Entry::Unit { name, .. } => {
                let (enabled, active, _) = units.get(name.as_str()).copied().unwrap_or_default();
                let retire = script::sh(
                    script::RETIRE,
                    [name.as_str(), &active.to_string(), &enabled.to_string()],
                );
                steps.push((Some(format!("restore the unit {name}")), retire));
            }
            Entry::Undo { key, command } if !ledger.has(&Entry::Undone { position }) => {
                steps.push((Some(format!("undo {key}")), undo_command(command)?));
                steps.push((None, ledger::append([&Entry::Undone { position }])));
            }
            _ => {}
        }
    }
    steps.push((None, script::reload_units()));
    for (name, (enabled, active, disturbed)) in units {
        let verbs = [("enable", enabled), ("restart", active && disturbed)];
        for (verb, _) in verbs.into_iter().filter(|(_, needed)| *needed) {
            steps.push((
                Some(format!("run systemctl {verb} {name}")),
                script::sh(script::UNIT, [verb, name]),
            ));
        }
    }
    steps.push((
        Some("remove the ledger".into()),
        script::sh(script::CLOSE_LEDGER, [STATE, LEDGER]),
    ));

    let judge = |summary: Option<String>, output: keyway_ssh::Output| {
        if output.status != 0 || output.timed_out {
            let what = format!(
                "the step to {}",
                summary.as_deref().unwrap_or("update the ledger or systemd")
            );
            return Err(script::failed(&what, &output, str::to_owned));
        }
        match summary {
            Some(summary) if output.stdout == b"kept\n" => {
                run.note(format!("did not {summary}: it has been edited since"))
            }
            Some(summary) => run.changed(summary, None),
            None => {}
        }
        Ok(())
    };
    run.change(&machine.shell, steps, judge).await
}

fn undo_command(stored: &StoredCommand) -> Result<Command, Fault> {
    Ok(Command {
        env: stored.env.clone(),
        stdin: hex::decode(&stored.stdin)
            .map_err(|_| ledger::damaged("an undo command cannot be read"))?
            .into(),
        timeout: Duration::from_secs(stored.timeout_seconds.min(LONGEST_UNDO_SECONDS)),
        ..Command::new(stored.argv.clone())
    })
}
