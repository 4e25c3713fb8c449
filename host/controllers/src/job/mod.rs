//! The jobs that work on machines: at most one for each host, beside the reconciles.

mod front;
mod inputs;
mod journal;
mod launch;
mod run;
mod secrets;
mod versions;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use keyway_api::capi::{Cluster, Machine};
use keyway_api::{Claim, KKCluster, KKHost, KKMachine, NodeVersions};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use inputs::{Input, Inputs, operator_group};
pub(crate) use run::{Purpose, Run, Stage, State};
pub(crate) use secrets::{API_SERVER_FAILED, NotedSecrets, api_fault, fetch};

use crate::context::Context;
use crate::runtime::{Key, Reader, lock};

/// A KKMachine with all that it belongs to.
#[derive(Clone)]
pub(crate) struct Family {
    pub cluster: Arc<Cluster>,
    pub kk_cluster: Arc<KKCluster>,
    pub machine: Arc<Machine>,
    pub kk_machine: Arc<KKMachine>,
}

/// What is to be done with a host.
pub(crate) enum Work {
    Provision {
        family: Family,
        /// Whether the claim was made a moment ago, by this process.
        new_claim: bool,
    },
    /// Gives a running node that Keyway did not install a ledger for the claim.
    Adopt { family: Family },
    /// Drains a running node, gives it these versions, and returns it to service.
    Upgrade {
        family: Family,
        versions: NodeVersions,
    },
    /// Gives a running node the registry and proxy settings that have this fingerprint.
    Reconfigure { family: Family, settings: String },
    /// Learns the facts of a free host, and changes nothing. Its claim is an empty one.
    Look { kk_cluster: Arc<KKCluster> },
    /// The objects that it came from may have gone.
    Reset {
        kk_cluster: Option<Arc<KKCluster>>,
        kk_machine: Option<Arc<KKMachine>>,
    },
}

impl Work {
    fn purpose(&self) -> Purpose {
        match self {
            Self::Provision { .. } => Purpose::Provision,
            Self::Adopt { .. } => Purpose::Adopt,
            Self::Upgrade { .. } => Purpose::Upgrade,
            Self::Reconfigure { .. } => Purpose::Reconfigure,
            Self::Look { .. } => Purpose::Look,
            Self::Reset { .. } => Purpose::Reset,
        }
    }

    /// What sets it apart from other work with the same purpose and claim.
    fn goal(&self) -> String {
        match self {
            Self::Upgrade { versions, .. } => format!("{versions:?}"),
            Self::Reconfigure { settings, .. } => settings.clone(),
            _ => String::new(),
        }
    }

    fn family(&self) -> Option<&Family> {
        match self {
            Self::Provision { family, .. }
            | Self::Adopt { family }
            | Self::Upgrade { family, .. }
            | Self::Reconfigure { family, .. } => Some(family),
            Self::Look { .. } | Self::Reset { .. } => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Jobs {
    /// The last attempt on each host. One that failed says why a free host is avoided.
    runs: Mutex<HashMap<Key, Arc<Run>>>,
    /// The host that each machine ID was last let through for, by namespace and ID.
    machine_ids: Mutex<HashMap<Key, Key>>,
    /// Held while a KKCluster is given its default versions, so that jobs do not race for that.
    keeping_versions: tokio::sync::Mutex<()>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Jobs {
    /// The last attempt on a host, which the reader then follows.
    pub fn last(&self, reader: &Reader<'_>, host: &Key) -> Option<Arc<Run>> {
        reader.follow(Run::topic(host));
        self.peek(host)
    }

    pub fn peek(&self, host: &Key) -> Option<Arc<Run>> {
        lock(&self.runs).get(host).cloned()
    }

    /// Stops a host's job at the end of its present change.
    pub fn stop(&self, host: &Key) {
        self.stop_unless(host, |_| false);
    }

    pub fn stop_unless(&self, host: &Key, wanted: impl FnOnce(&Run) -> bool) {
        if let Some(run) = self.peek(host).filter(|run| !wanted(run)) {
            run.cancel.cancel();
        }
    }

    /// Drops what is known of a host, once no job runs on it.
    pub fn forget(&self, host: &Key) {
        let mut machine_ids = lock(&self.machine_ids);
        let mut runs = lock(&self.runs);
        if runs.get(host).is_some_and(|run| !run.is_running()) {
            runs.remove(host);
        }
        // Only now and then, so that forgetting a fleet takes linear time.
        if machine_ids.len() > 2 * runs.len() {
            machine_ids.retain(|_, host| runs.contains_key(host));
        }
    }

    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Starts `work` unless it is under way, done, or resting after a failure, and returns its attempt.
/// Returns `None` while a job for something else is still stopping.
pub(crate) fn drive(
    cx: &Arc<Context>,
    reader: &Reader<'_>,
    host: &Arc<KKHost>,
    claim: &Claim,
    work: Work,
) -> Option<Arc<Run>> {
    let key = Key::of(&**host);
    let (purpose, goal) = (work.purpose(), work.goal());
    reader.follow(Run::topic(&key));
    let mut runs = lock(&cx.jobs.runs);
    let last = runs.get(&key).cloned();
    if let Some(last) = &last {
        let same = last.purpose == purpose && last.token == claim.token && last.goal == goal;
        match last.state() {
            State::Running(..) if !same => {
                last.cancel.cancel();
                return None;
            }
            // A node is changed in place many times, and its claim says whether that is due.
            State::Done if purpose.is_in_place() => {}
            State::Running(..) | State::Done if same => return Some(last.clone()),
            State::Failed(..) if same && !last.is_due(cx, reader) => return Some(last.clone()),
            _ => {}
        }
    }
    let run = Arc::new(Run::after(
        cx,
        last.as_deref(),
        key.clone(),
        &work,
        &claim.token,
    ));
    runs.insert(key.clone(), run.clone());
    drop(runs);
    cx.queue.publish(&Run::topic(&key));
    launch::start(cx, &run, host.clone(), claim.clone(), work);
    Some(run)
}
