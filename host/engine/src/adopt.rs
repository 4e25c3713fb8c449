//! Gives a ledger to a node that something else has installed.

use std::collections::BTreeMap;

use keyway_model::Role;

use crate::broker::Broker;
use crate::ledger::Entry;
use crate::resolve::Work;
use crate::visit::Visit;
use crate::{Fault, Outlook, Step};

impl Visit<'_> {
    pub(crate) async fn adopt(mut self) -> Result<(), Fault> {
        let run = self.run;
        if self.progress.claimed {
            if let Some(pins) = &self.job.pins {
                return run.front.pinned(pins, &BTreeMap::new()).await;
            }
            if !self.progress.adopted {
                let cause =
                    "Keyway itself has installed this machine, so there is nothing to adopt";
                return Err(Fault::new("NoNode", cause, "reset the host"));
            }
        }
        let mut work = run.step(Step::Resolve, self.resolve()).await?;
        if !self.progress.claimed {
            // They reach the machine with the ledger's header, so no cut leaves a part of them.
            let entries = run.step(Step::Check, self.entries(&work)).await?;
            self.machine.ledger.extend(entries);
        }
        // Nothing has been installed, so there are no versions to tell.
        for (_, resolution) in &mut work.members {
            resolution.artifacts.clear();
        }
        self.record(&work).await
    }

    /// What the runtime and the distribution take as theirs.
    async fn entries(&self, work: &Work) -> Result<Vec<Entry>, Fault> {
        let mut entries = vec![Entry::Adopted];
        for (member, _) in &work.members {
            let record = &member.record;
            if ![Role::Runtime, Role::Distribution].contains(&record.role) {
                continue;
            }
            let taken = Broker::new(self.run, member, Some(&self.machine.shell))
                .adopt(&self.context(&work.installation, record))
                .await
                .map_err(unfit_if_refused)?;
            if taken.is_empty() && record.role == Role::Distribution {
                let cause = format!("plugin {} finds no node on the machine", record.name);
                let remedy = "check the host's address, or replace the Machine";
                return Err(Fault::new("NoNode", cause, remedy).with_outlook(Outlook::Unfit));
            }
            entries.push(Entry::Began {
                plugin: record.label.clone(),
            });
            entries.extend(taken);
        }
        Ok(entries)
    }
}

fn unfit_if_refused(fault: Fault) -> Fault {
    match fault.reason {
        "PluginRefused" => fault.with_outlook(Outlook::Unfit),
        _ => fault,
    }
}
