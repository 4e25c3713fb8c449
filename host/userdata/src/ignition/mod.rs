//! Ignition 2.x and 3.x, carried out on a running machine: enabled units are started too.

mod include;
mod merge;
mod passwd;
mod resource;
mod storage;
mod units;

use include::Version;
use resource::{Loader, Resource};

use crate::action::Action;
use crate::field::{self, Keys};
use crate::limits::Budget;
use crate::{Error, Fetch, Problem};

/// An action, and for a file the parts of its content.
struct Draft {
    action: Action,
    sources: Vec<Resource>,
}

impl From<Action> for Draft {
    fn from(action: Action) -> Self {
        Self {
            action,
            sources: Vec::new(),
        }
    }
}

pub async fn read(
    document: &[u8],
    fetch: &dyn Fetch,
    budget: &mut Budget,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Action>, Error> {
    let mut loader = Loader { fetch, budget };
    let (config, version) = include::resolve(document, &mut loader, problems).await?;
    let drafts = field::read(&config, problems, |root| {
        root.map(|keys| in_order(keys, version))
    });
    let mut actions = Vec::new();
    for Draft {
        mut action,
        sources,
    } in drafts
    {
        if let Action::Write(file) = &mut action {
            // Nothing is downloaded for data that is refused anyway.
            for source in sources
                .iter()
                .filter(|s| s.is_inline() || problems.is_empty())
            {
                file.content.extend(loader.load(source).await?);
            }
        }
        actions.push(action);
    }
    units::use_any_ntp_client(&mut actions);
    Ok(actions)
}

fn in_order(sections: &Keys, version: Version) -> Vec<Draft> {
    let accounts = sections.get("passwd").map(passwd::read);
    let nodes = sections
        .get("storage")
        .map(|keys| storage::read(keys, version));
    let units = sections.get("systemd").map(units::read);
    let drafts = |actions: Vec<Action>| actions.into_iter().map(Draft::from);
    drafts(accounts).chain(nodes).chain(drafts(units)).collect()
}
