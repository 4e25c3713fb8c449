//! What a KKMachine says of itself.

use std::net::IpAddr;
use std::sync::Arc;

use keyway_api::conditions::{PAUSED, find, is, set_paused};
use keyway_api::{KKHost, KKMachine, MachineAddress};

use crate::context::Context;
use crate::host::node_name;
use crate::job::Stage;
use crate::report::{Conditioned, READY, Report};
use crate::runtime::Reader;
use crate::update::NODE_UP_TO_DATE;

const PREPARING: &str = "Preparing";
const PREPARED: &str = "WaitingForBootstrapData";
const BOOTSTRAPPING: &str = "Bootstrapping";

/// What a reconcile has found. A report that is `None` leaves its condition as it is.
pub(super) struct Findings {
    pub machine: Arc<KKMachine>,
    pub host: Option<Arc<KKHost>>,
    pub paused: bool,
    pub ready: Option<Report>,
}

/// The report of a job that is going well.
pub(super) fn progress(stage: Stage, host: &str) -> Report {
    match stage {
        Stage::Working => Report::pending(PREPARING, format!("preparing host {host}")),
        Stage::WaitingForBootstrapData => {
            Report::pending(PREPARED, format!("host {host} is prepared"))
        }
        Stage::Bootstrapping => Report::pending(
            BOOTSTRAPPING,
            format!("the bootstrap data is running on host {host}"),
        ),
    }
}

impl Findings {
    /// Whether the only news is how far a job has come. The end of a failure or a pause is more.
    fn is_mere_progress(&self) -> bool {
        let is_progress = |reason: &str| [PREPARING, PREPARED, BOOTSTRAPPING].contains(&reason);
        let shown = self.machine.conditions();
        let has_moved = |ready: &Report| is_progress(&ready.reason) && ready.is_news(shown, READY);
        self.ready.as_ref().is_some_and(has_moved)
            && find(shown, READY).is_none_or(|old| is_progress(&old.reason))
            && !is(shown, PAUSED, true)
    }

    /// Writes them, together with the report on the running `node`.
    pub async fn write(
        self,
        cx: &Context,
        reader: &Reader<'_>,
        node: Option<Report>,
    ) -> kube::Result<()> {
        if self.is_mere_progress() && !reader.may_show_progress() {
            return Ok(());
        }
        let reports = [(READY, self.ready), (NODE_UP_TO_DATE, node)];
        let reports = Vec::from_iter(reports.into_iter().filter_map(|(t, it)| Some((t, it?))));
        let change = |machine: &mut KKMachine| {
            let generation = machine.metadata.generation;
            let status = machine.status.get_or_insert_default();
            set_paused(&mut status.conditions, self.paused, generation);
            for (type_, report) in &reports {
                report.set(&mut status.conditions, type_, generation);
            }
            if let Some(host) = self.host.filter(|_| !machine.spec.provider_id.is_empty()) {
                status.initialization.provisioned = true;
                status.addresses = addresses(&host);
                status
                    .failure_domain
                    .clone_from(&host.spec.host.failure_domain);
            }
        };
        cx.kk_machines.update_status(&self.machine, change).await?;
        for (type_, report) in &reports {
            report.warn_if_news(&cx.client, &*self.machine, type_).await;
        }
        Ok(())
    }
}

fn addresses(host: &KKHost) -> Vec<MachineAddress> {
    let address = host.spec.host.address.trim_matches(['[', ']']);
    let internal = Some(host.spec.host.internal_address.as_str())
        .filter(|internal| !internal.is_empty())
        .unwrap_or(address);
    let entry = |side: &str, address: &str| {
        let form = address.parse::<IpAddr>().map_or("DNS", |_| "IP");
        MachineAddress {
            type_: format!("{side}{form}"),
            address: address.into(),
        }
    };
    let mut all = vec![
        entry("Internal", internal),
        MachineAddress {
            type_: "Hostname".into(),
            address: node_name(host),
        },
    ];
    all.extend((address != internal).then(|| entry("External", address)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Mood;

    fn may_wait(shown: Option<Report>, was_paused: bool, ready: Report) -> bool {
        let mut machine = KKMachine::default();
        let conditions = &mut machine.status.get_or_insert_default().conditions;
        set_paused(conditions, was_paused, None);
        shown.inspect(|shown| shown.set(conditions, READY, None));
        let findings = Findings {
            machine: Arc::new(machine),
            host: None,
            paused: false,
            ready: Some(ready),
        };
        findings.is_mere_progress()
    }

    #[test]
    fn progress_may_wait_but_no_outcome_and_no_end_of_a_failure_or_a_pause() {
        let [first, next] = [Stage::Working, Stage::Bootstrapping].map(|it| progress(it, "a"));
        let failure = Report::new(Mood::Bad, "Unreachable", "");
        assert!(may_wait(None, false, first.clone()));
        assert!(may_wait(Some(first.clone()), false, next.clone()));
        assert!(!may_wait(Some(first), true, next.clone()));
        assert!(!may_wait(Some(failure.clone()), false, next.clone()));
        for outcome in [failure, Report::good("Provisioned")] {
            assert!(!may_wait(Some(next.clone()), false, outcome));
        }
    }
}
