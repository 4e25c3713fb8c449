//! Makes a round of actions happen, or only shows them.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use keyway_ssh::Command;

use super::plan::Action;
use super::{Broker, lock};
use crate::delivery::Delivery;
use crate::ledger::{self, Entry};
use crate::{Fault, Verdict, script};

/// What a command in the chain stands for.
#[derive(Default)]
struct Link {
    /// Its action's summary and time limit. None for a write to the ledger.
    action: Option<(String, Duration)>,
    /// The summaries of the next actions, which are only entries in the ledger.
    then: Vec<String>,
}

impl Broker {
    pub(super) async fn show(&self, mut actions: Vec<Action>) -> Result<(), Fault> {
        let shell = self.shell()?;
        let previews =
            actions
                .iter_mut()
                .map(|action| action.preview.take())
                .map(|preview| async move {
                    match preview {
                        Some(preview) => preview.render(shell).await.map(Some),
                        None => Ok(None),
                    }
                });
        let diffs = try_join_all(previews.collect::<Vec<_>>()).await?;
        for (action, diff) in actions.into_iter().zip(diffs) {
            let verdict = if action.unchanged {
                Verdict::Unchanged
            } else {
                Verdict::Planned
            };
            self.audit(&action.summary, verdict, None, Duration::ZERO);
            if !action.unchanged {
                let diff = diff.map(|diff| lock(&self.revealed).redact(&diff));
                self.run.changed(self.redact(&action.summary), diff);
            }
        }
        Ok(())
    }

    pub(super) async fn carry_out(
        &self,
        actions: Vec<Action>,
        delivery: Option<&Delivery>,
    ) -> Result<(), Fault> {
        for action in actions.iter().filter(|action| action.unchanged) {
            self.audit(&action.summary, Verdict::Unchanged, None, Duration::ZERO);
        }
        let blobs = actions.iter().filter_map(|action| action.blob.as_ref());
        let uploads: Vec<_> = blobs
            .filter_map(|blob| Some(delivery?.deliver(blob)))
            .collect();
        try_join_all(uploads).await?;

        let mut start = Instant::now();
        let made = |summary: &str, status, took| {
            self.audit(summary, Verdict::Allowed, status, took);
            if status.unwrap_or(0) == 0 {
                self.run.changed(self.redact(summary), None);
            }
        };
        let judge = |link: Link, output: keyway_ssh::Output| {
            let took = std::mem::replace(&mut start, Instant::now()).elapsed();
            match link.action {
                None => drop(script::stdout("writing the ledger", output)?),
                Some((summary, timeout)) => {
                    made(&summary, Some(output.status), took);
                    self.ensure_success(&summary, timeout, &output)?;
                }
            }
            link.then
                .iter()
                .for_each(|summary| made(summary, None, Duration::ZERO));
            Ok(())
        };
        self.run.change(self.shell()?, chain(actions), judge).await
    }

    fn ensure_success(
        &self,
        summary: &str,
        timeout: Duration,
        output: &keyway_ssh::Output,
    ) -> Result<(), Fault> {
        if output.timed_out {
            return Err(self.timed_out(summary, timeout));
        }
        if output.status != 0 {
            let what = format!(
                "plugin {} asked to {summary}, which",
                self.member.record.name
            );
            let fault = script::failed(&what, output, |text| lock(&self.revealed).redact(text));
            return Err(self.redacted(fault));
        }
        Ok(())
    }
}

/// The commands for a round, with as few writes to the ledger as keep it truthful.
///
/// An entry about a path may be written early, since undoing it looks at the path first.
/// One about a command or a unit is written just before its action.
fn chain(actions: Vec<Action>) -> Vec<(Link, Command)> {
    let mut chain = Vec::new();
    let mut group = Group::default();
    for action in actions {
        if action
            .record
            .iter()
            .any(|entry| matches!(entry, Entry::Undo { .. } | Entry::Unit { .. }))
            && !group.commands.is_empty()
        {
            group.flush(&mut chain);
        }
        group.entries.extend(action.record);
        match (action.command, group.commands.last_mut()) {
            (Some(command), _) => {
                let action = Some((action.summary, command.timeout));
                group.commands.push((
                    Link {
                        action,
                        then: Vec::new(),
                    },
                    command,
                ));
            }
            (None, _) if action.unchanged => {}
            (None, Some((last, _))) => last.then.push(action.summary),
            (None, None) => group.link.then.push(action.summary),
        }
        if let Some(done) = action.done {
            group.flush(&mut chain);
            group.entries.push(done);
        }
    }
    group.flush(&mut chain);
    chain
}

/// Entries, and the commands that follow them.
#[derive(Default)]
struct Group {
    entries: Vec<Entry>,
    link: Link,
    commands: Vec<(Link, Command)>,
}

impl Group {
    fn flush(&mut self, chain: &mut Vec<(Link, Command)>) {
        let Self {
            entries,
            link,
            commands,
        } = std::mem::take(self);
        if !entries.is_empty() {
            chain.push((link, ledger::append(&entries)));
        }
        chain.extend(commands);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_precedes_its_change_and_success_is_recorded_after_it(shapes in prop::collection::vec(any::<(bool, bool)>(), 1..9)) {
            let actions = shapes.iter().zip(0..).map(|(&(is_unit, has_done), n)| Action {
                record: vec![match is_unit {
                    true => Entry::Unit { name: format!("before-{n}"), enabled: false, active: false, disturbed: false },
                    false => Entry::Folder { path: format!("before-{n}") },
                }],
                command: Some(Command { stdin: format!("change-{n}").into(), ..script::program(["true"]) }),
                done: has_done.then(|| Entry::Done { key: format!("done-{n}"), fingerprint: String::new() }),
                ..Action::default()
            });
            let chain = chain(actions.collect());
            let at = |word: String| chain.iter().position(|(_, command)| String::from_utf8_lossy(&command.stdin).contains(&word));
            for (&(is_unit, has_done), n) in shapes.iter().zip(0..) {
                let (before, change) = (at(format!("before-{n}")).unwrap(), at(format!("change-{n}")).unwrap());
                let in_order = before < change && (!is_unit || before + 1 == change);
                let done_after = !has_done || at(format!("done-{n}")).unwrap() > change;
                prop_assert!(in_order && done_after);
            }
        }
    }
}
