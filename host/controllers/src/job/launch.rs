//! From objects to a running job.

use std::sync::{Arc, OnceLock};

use keyway_api::{Claim, KKHost};
use keyway_engine::{Failure, Fault, Step};
use tracing::Instrument;

use super::front::JobFront;
use super::journal::Journal;
use super::work::attempt;
use super::{Input, Run, Work};
use crate::context::Context;
use crate::host::node_name;
use crate::metrics::JobMeter;
use crate::runtime::Key;

pub(super) fn start(
    cx: &Arc<Context>,
    run: &Arc<Run>,
    host: Arc<KKHost>,
    claim: Claim,
    work: Work,
) {
    let family = work.family();
    let (kk_cluster, kk_machine) = match &work {
        Work::Reset {
            kk_cluster,
            kk_machine,
        } => (kk_cluster.clone(), kk_machine.clone()),
        Work::Look { kk_cluster } => (Some(kk_cluster.clone()), None),
        _ => family
            .map(|family| (family.kk_cluster.clone(), family.kk_machine.clone()))
            .unzip(),
    };
    run.inputs.note_host(&host);
    match &kk_cluster {
        Some(cluster) => run
            .inputs
            .note_spec(Input::KKCluster(Key::of(&**cluster)), &**cluster),
        None => {
            let expected = crate::host::listed_as(&host)
                .map_or(claim.cluster.as_str(), |(cluster, _)| cluster);
            run.inputs
                .note(cx, Input::KKCluster(run.host.sibling(expected)));
        }
    }
    let span = tracing::info_span!(parent: None, "job", host = %run.host, machine = claim.machine);
    let journal = Arc::new(Journal::new(run.purpose));
    if let Some(machine) = kk_machine {
        run.inputs.note_machine(&machine);
        cx.jobs.tasks.spawn(
            journal
                .clone()
                .publish(cx.clone(), machine, host.clone())
                .instrument(span.clone()),
        );
    }

    let name = node_name(&host);
    let front = Arc::new(JobFront {
        cx: cx.clone(),
        run: run.clone(),
        journal,
        kk_cluster,
        machine: family.map(|family| family.machine.clone()),
        asked: OnceLock::new(),
    });
    let meter = JobMeter::start(run.purpose);
    // A task of its own, so that even a panic ends the attempt and frees the host for the next.
    let attempt = tokio::spawn(attempt(front.clone(), host, claim, work).instrument(span));
    cx.jobs.tasks.spawn(async move {
        let result = match attempt.await {
            Ok(result) => result,
            Err(error) => Err(Failure {
                host: name,
                step: Step::Resolve,
                fault: Fault::new(
                    "InternalError",
                    format!("the job broke off: {error}"),
                    "report this, with the controller's log",
                ),
            }),
        };
        meter.end(&result);
        front.journal.close(&result);
        front.run.end(&front.cx, result);
    });
}
