//! From objects to a running job.

use std::sync::{Arc, OnceLock};

use keyway_api::{Claim, KKHost, KKHostSpec};
use keyway_engine::{Failure, Fault, Job, Outlook, Pins, ResetJob, Step, Trust};
use kube::ResourceExt;
use tracing::Instrument;

use super::front::JobFront;
use super::journal::Journal;
use super::{Family, Input, NotedSecrets, Run, Work, versions};
use crate::context::Context;
use crate::host::node_name;
use crate::runtime::{Group, Key};

pub(super) fn start(
    cx: &Arc<Context>,
    run: &Arc<Run>,
    host: Arc<KKHost>,
    claim: Claim,
    work: Work,
) {
    let (kk_cluster, kk_machine) = match &work {
        Work::Provision { family, .. } => (
            Some(family.kk_cluster.clone()),
            Some(family.kk_machine.clone()),
        ),
        Work::Reset {
            kk_cluster,
            kk_machine,
        } => (kk_cluster.clone(), kk_machine.clone()),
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
                .publish(cx.client.clone(), machine, host.clone())
                .instrument(span.clone()),
        );
    }

    let name = node_name(&host);
    let front = Arc::new(JobFront {
        cx: cx.clone(),
        run: run.clone(),
        journal,
        kk_cluster,
        request: OnceLock::new(),
    });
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
        front.journal.close(&result);
        front.run.end(&front.cx, result);
    });
}

async fn attempt(
    front: Arc<JobFront>,
    host: Arc<KKHost>,
    claim: Claim,
    work: Work,
) -> Result<(), Failure> {
    let (cx, run) = (&front.cx, &front.run);
    let spec = front.kk_cluster.as_ref().map_or_else(
        || host.spec.clone(),
        |cluster| cx.listings.of(cluster).complete(&host),
    );
    let unprepared = |fault| Failure {
        host: node_name(&host),
        step: Step::Connect,
        fault,
    };
    match work {
        Work::Provision { family, .. } => {
            let job = provision_job(&front, &family, &node_name(&host), &spec, &claim)
                .await
                .map_err(unprepared)?;
            front.request.get_or_init(|| job.request.clone());
            cx.engine
                .apply(&job, front.clone(), run.cancel.clone())
                .await
                .map(drop)
        }
        Work::Reset { .. } if run.left_untouched() => Ok(()),
        Work::Reset { .. } => {
            let job = reset_job(&front, node_name(&host), &spec, &claim)
                .await
                .map_err(unprepared)?;
            match cx
                .engine
                .reset(&job, front.clone(), run.cancel.clone())
                .await
            {
                // Nothing of ours is on a machine that another claim holds.
                Err(failure) if failure.fault.outlook == Outlook::Unfit => Ok(()),
                result => result.map(drop),
            }
        }
    }
}

async fn provision_job(
    front: &JobFront,
    family: &Family,
    host_name: &str,
    host: &KKHostSpec,
    claim: &Claim,
) -> Result<Job, Fault> {
    let (cx, run) = (&front.cx, &front.run);
    let kubernetes_version = keyway_jobs::kubernetes_version(&family.machine.spec.version)?;
    let inputs = keyway_jobs::Inputs {
        cluster_name: &family.cluster.name_any(),
        cluster: &family.cluster.spec,
        kk_cluster: &family.kk_cluster.spec,
        host_name,
        host,
        peers: &peers(cx, family),
        machine: &family.kk_machine.spec,
        kubernetes_version: &kubernetes_version,
        control_plane: family.machine.is_control_plane(),
        default_versions: &versions::recall(&family.kk_cluster, &kubernetes_version),
    };
    let secrets = NotedSecrets::new(cx, &run.inputs, &run.host.namespace);
    let job = keyway_jobs::job(
        inputs,
        ledger_claim(&run.host, claim),
        &secrets,
        &cx.options.files(),
    )
    .await?;
    Ok(Job {
        pins: pins(claim),
        bootstrap_started: claim.bootstrap_started,
        ..job
    })
}

async fn reset_job(
    front: &JobFront,
    name: String,
    host: &KKHostSpec,
    claim: &Claim,
) -> Result<ResetJob, Fault> {
    let (cx, run) = (&front.cx, &front.run);
    let shared = front
        .kk_cluster
        .as_ref()
        .map(|cluster| &cluster.spec.nodes.auth);
    let secrets = NotedSecrets::new(cx, &run.inputs, &run.host.namespace);
    Ok(ResetJob {
        host: name,
        target: keyway_jobs::target(
            &host.host,
            shared,
            &host.seen_keys,
            &secrets,
            &cx.options.files(),
        )
        .await?,
        claim: ledger_claim(&run.host, claim),
        trust: pins(claim).map_or(Trust::KnownPlugins, Trust::Pins),
        purge: false,
    })
}

fn ledger_claim(host: &Key, claim: &Claim) -> keyway_engine::Claim {
    keyway_engine::Claim {
        holder: host.sibling(&claim.machine).to_string(),
        token: Some(claim.token.clone()),
    }
}

fn pins(claim: &Claim) -> Option<Pins> {
    (!claim.plugins.is_empty()).then(|| Pins {
        plugins: claim.plugins.clone(),
        settings: claim.settings_digest.clone(),
    })
}

/// The addresses of all hosts that the cluster may use, which only a proxy needs.
fn peers(cx: &Context, family: &Family) -> Vec<String> {
    if family.kk_cluster.spec.proxy == keyway_api::Proxy::default() {
        return Vec::new();
    }
    let listing = cx.listings.of(&family.kk_cluster);
    let hosts = cx
        .hosts
        .peek_group(&Group::All.beside(&Key::of(&*family.kk_cluster)));
    let own = hosts
        .iter()
        .filter(|host| listing.includes(host).unwrap_or(false))
        .map(|host| &host.spec.host);
    own.flat_map(|host| [host.address.clone(), host.internal_address.clone()])
        .collect()
}
