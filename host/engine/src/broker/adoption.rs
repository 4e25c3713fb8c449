//! A plugin's answer to an adoption, which becomes entries for the ledger and no change.

use std::sync::Arc;
use std::time::Duration;

use keyway_model::Context;

use super::Broker;
use super::survey::LastLink;
use super::want::{Content, Kind, Want};
use crate::ledger::Entry;
use crate::{Fault, Verdict};

impl Broker {
    /// The entries that make a reset remove the paths and stop the units that the plugin names.
    pub async fn adopt(self: &Arc<Self>, context: &Context) -> Result<Vec<Entry>, Fault> {
        let changes = self.answer(self.member.plugin.apply(context, self.host()).await)?;
        let (wants, survey) = self.judge_all(changes.list, None).await?;
        let mut entries = Vec::new();
        for Want { summary, kind } in wants {
            let reserved = |path: &str| {
                let found = survey.path(path, LastLink::Itself)?;
                let entry = Entry::Reserved {
                    path: found.real.clone(),
                    mode: None,
                };
                Ok::<_, Fault>((entry, found.state.starts_with("link:")))
            };
            entries.push(match kind {
                Kind::Reserve { path } => match reserved(&path)? {
                    // The user has moved that folder to another disk.
                    (_, true) => continue,
                    (entry, false) => entry,
                },
                Kind::Place {
                    path,
                    content: Content::Nothing,
                } => reserved(&path)?.0,
                Kind::Unit { name, .. } => Entry::Unit {
                    name,
                    enabled: false,
                    active: false,
                    disturbed: false,
                },
                _ => {
                    let why = "though an adoption changes nothing";
                    return self.judged(&summary, Err(self.policy.denied(&summary, why)));
                }
            });
            let request = format!("{summary}, for a reset");
            self.audit(&request, Verdict::Allowed, None, Duration::ZERO);
        }
        Ok(entries)
    }
}
