//! A job's progress, on its way to the KKInstance and the log. The job never waits for it.

use std::mem::take;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use keyway_api::names::{CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL};
use keyway_api::{InstanceState, KKHost, KKInstance, KKInstanceSpec, KKInstanceStatus, KKMachine};
use keyway_engine::{Event, Failure, Outlook, Step};
use keyway_model::Role;
use kube::api::Patch;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Purpose;
use crate::context::Context;
use crate::logs::Log;
use crate::report::{Mood, READY, Report, is_terminating};
use crate::runtime::{Key, apply_params, lock, merge_params};

/// Events are gathered for this long, and then written together.
const BATCH: Duration = Duration::from_secs(2);
/// Between the batches of all jobs, so that hundreds of them cost no more than eight.
const SPACING: Duration = Duration::from_millis(250);
/// The same while claims and outcomes keep the API server busy.
const BUSY_SPACING: Duration = Duration::from_secs(2);

/// The line for a batch. A job that ends leaves it, and writes all that is left at once.
static LINE: Semaphore = Semaphore::const_new(1);
/// Journals that write at once, so that they leave the API server to claims and statuses.
static WRITERS: Semaphore = Semaphore::const_new(4);

#[derive(Default)]
struct Entries {
    status: KKInstanceStatus,
    /// Only what has not been written yet.
    log: Log,
}

pub(super) struct Journal {
    purpose: Purpose,
    entries: Mutex<Entries>,
    news: Notify,
    closed: CancellationToken,
}

impl Journal {
    pub fn new(purpose: Purpose) -> Self {
        let mut entries = Entries::default();
        let (state, reason) = match purpose {
            Purpose::Provision => (InstanceState::Bootstrapping, "Provisioning"),
            Purpose::Adopt => (InstanceState::Running, "Adopting"),
            Purpose::Upgrade => (InstanceState::Running, "Upgrading"),
            Purpose::Reconfigure => (InstanceState::Running, "Reconfiguring"),
            Purpose::Look => (InstanceState::Pending, "Looking"),
            Purpose::Reset => (InstanceState::Cleaning, "Resetting"),
        };
        entries.status.instance_state = Some(state);
        Report::pending(reason, "").set(&mut entries.status.conditions, READY, None);
        Self {
            purpose,
            entries: Mutex::new(entries),
            news: Notify::new(),
            closed: CancellationToken::new(),
        }
    }

    pub fn add(&self, event: &Event) {
        let mut entries = lock(&self.entries);
        match event {
            Event::Started(step) => set_step(
                &mut entries.status.conditions,
                step,
                &Report::pending("Running", step.to_string()),
            ),
            Event::Finished(step, took) => {
                let report = Report::new(
                    Mood::Good,
                    "Done",
                    format!("{step} took {:.2} s", took.as_secs_f64()),
                );
                set_step(&mut entries.status.conditions, step, &report);
            }
            Event::Audit(audit) => entries
                .log
                .audit
                .append(format!("{}\n", json!(audit)).as_bytes()),
            Event::BootstrapOutput { offset, bytes } => entries.log.output.write_at(*offset, bytes),
            _ => return,
        }
        self.news.notify_one();
    }

    pub fn close(&self, result: &Result<(), Failure>) {
        let status = &mut lock(&self.entries).status;
        let (state, report) = match (result, self.purpose) {
            (Ok(()), Purpose::Reset) => (InstanceState::Cleaned, Report::pending("HostReset", "")),
            (Ok(()), _) => (InstanceState::Running, Report::good("Provisioned")),
            (Err(failure), _) => {
                let report = Report::from(failure);
                set_step(&mut status.conditions, &failure.step, &report);
                let stopped = failure.fault.outlook == Outlook::Cancelled;
                (
                    if stopped {
                        InstanceState::Pending
                    } else {
                        InstanceState::Failed
                    },
                    report,
                )
            }
        };
        status.instance_state = Some(state);
        report.set(&mut status.conditions, READY, None);
        self.closed.cancel();
    }

    /// Writes batches until the journal is closed.
    pub async fn publish(
        self: Arc<Self>,
        cx: Arc<Context>,
        machine: Arc<KKMachine>,
        host: Arc<KKHost>,
    ) {
        let mut written = None;
        // Until a claim has reached its machine, there has been nothing to log.
        let mut is_new = host
            .spec
            .claim
            .as_ref()
            .is_some_and(|it| !it.contacted && !it.adopted);
        loop {
            let batch = async {
                self.news.notified().await;
                sleep(BATCH.saturating_sub(SPACING)).await;
                let _first = LINE.acquire().await;
                let is_calm = cx.queue.pace.is_calm(Instant::now());
                sleep(if is_calm { SPACING } else { BUSY_SPACING }).await;
            };
            self.closed.run_until_cancelled(batch).await;
            let _turn = WRITERS.acquire().await;
            let last = self.closed.is_cancelled();
            let (status, log) = {
                let mut entries = lock(&self.entries);
                (entries.status.clone(), take(&mut entries.log))
            };
            // Both would go with their KKMachine in a moment.
            if status.instance_state == Some(InstanceState::Cleaned) {
                return;
            }
            if log != Log::default()
                && let Err(error) = log.save(&cx.client, &machine, take(&mut is_new)).await
            {
                tracing::warn!(%error, "a part of the machine's log is lost");
            }
            if written.as_ref() != Some(&status) {
                match save_instance(
                    &cx.client,
                    &machine,
                    written.is_none().then_some(&host),
                    &status,
                )
                .await
                {
                    Ok(()) => written = Some(status),
                    Err(error) if is_terminating(&error) => {}
                    // It goes with its KKMachine, which a reset may outlive.
                    Err(kube::Error::Api(status)) if status.is_not_found() => {}
                    Err(error) => tracing::warn!(%error, "cannot write the KKInstance"),
                }
            }
            if last {
                return;
            }
        }
    }
}

/// Writes the status and, if `host` is given, the rest.
async fn save_instance(
    client: &Client,
    machine: &KKMachine,
    host: Option<&KKHost>,
    status: &KKInstanceStatus,
) -> kube::Result<()> {
    let key = Key::of(machine);
    let instances: Api<KKInstance> = Api::namespaced(client.clone(), &key.namespace);
    if let Some(host) = host {
        let spec = KKInstanceSpec {
            name: crate::host::node_name(host),
            address: host.spec.host.address.clone(),
            internal_address: host.spec.host.internal_address.clone(),
            roles: host.spec.host.roles.clone(),
        };
        let mut instance = KKInstance::new(&key.name, spec);
        instance
            .owner_references_mut()
            .extend(machine.controller_owner_ref(&()));
        let inherited = [CLUSTER_NAME_LABEL, WATCH_FILTER_LABEL]
            .map(|name| machine.labels().get_key_value(name));
        instance.labels_mut().extend(
            inherited
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        instances
            .patch(&key.name, &apply_params(), &Patch::Apply(&instance))
            .await?;
    }
    // It replaces the list of conditions, which an apply would merge entry by entry.
    let patch = Patch::Merge(json!({"status": status}));
    instances
        .patch_status(&key.name, &merge_params(), &patch)
        .await?;
    Ok(())
}

fn set_step(conditions: &mut Vec<Condition>, step: &Step, report: &Report) {
    let type_ = match step {
        Step::Connect => "Connect",
        Step::Resolve => "Resolve",
        Step::Check => "Check",
        Step::Plugin(Role::Os, _) => "OS",
        Step::Plugin(Role::Repository, _) => "Repository",
        Step::Plugin(Role::Runtime, _) => "Runtime",
        Step::Plugin(Role::Distribution, _) => "Distribution",
        Step::Plugin(Role::Step, name) => &format!("Step-{name}"),
        Step::Bootstrap => "Bootstrap",
        Step::Drain => "Drain",
        Step::Verify => "Verify",
        Step::Reset => "Reset",
    };
    report.set(conditions, type_, None);
}
