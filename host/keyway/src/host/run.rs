//! One run of a `host` command: a job for each host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keyway_api::capi::ClusterSpec;
use keyway_api::names::CONTROL_PLANE_ROLE;
use keyway_api::{KKHostSpec, KKMachineSpec};
use keyway_artifacts::LocalFiles;
use keyway_engine::{Claim, Engine, Failure, Fault, Job, Outcome, ResetJob, Step, Trust};
use keyway_jobs::{Inputs, hops};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::census::Census;
use super::front::HostFront;
use super::login::{login_target, offer_agent};
use super::report::Report;
use super::{Options, Reset, Rig, Verb};
use crate::catalog::{Catalog, read_at_most};
use crate::inventory::Inventory;
use crate::state::{SeenKeys, StateDir};

/// The engine has its own, lower limit. This one only bounds what is read.
const MAX_BOOTSTRAP_BYTES: usize = 64 << 20;
/// Every job has a version, but a reconfiguration reads only the one in the ledger.
const ANY_VERSION: &str = "v0.0.0";

/// What the jobs of one run share.
pub struct Run {
    verb: Verb,
    task: Task,
    hosts: BTreeSet<String>,
    inventory: Arc<Inventory>,
    engine: Engine,
    state: StateDir,
    pub catalog: Catalog,
    pub census: Census,
    pub keys: SeenKeys,
    pub report: Report,
    pub bootstrap_data: Option<Vec<u8>>,
}

enum Task {
    Install(Box<Install>),
    Reset(Reset),
}

struct Install {
    cluster: ClusterSpec,
    machine: KKMachineSpec,
    kubernetes_version: String,
    peers: Vec<String>,
}

impl Run {
    /// Does all that can fail before any host is reached.
    pub async fn prepare(
        verb: Verb,
        options: &Options,
        reset: Option<Reset>,
        inventory: Inventory,
        hosts: BTreeSet<String>,
    ) -> Result<Self, Fault> {
        let mut task = match reset {
            Some(reset) => Task::Reset(reset),
            None => Task::Install(Box::new(Install::new(verb, &inventory)?)),
        };
        let bootstrap_data = match &options.bootstrap {
            Some(path) => Some(read_at_most(path, MAX_BOOTSTRAP_BYTES, "--bootstrap").await?),
            None => None,
        };
        let state = options.state.open()?;
        let keys = state.seen_keys()?;
        let (engine, inventory) = (state.engine()?, Arc::new(inventory));
        let catalog = Catalog::new(engine.clone(), inventory.clone(), &options.plugins).await?;
        if let Task::Install(install) = &mut task {
            install.machine.steps.extend(catalog.unlisted_steps());
        }
        let census = Census::new(&hosts);
        let report = Report::new(options.output, verb, options.verbose, &hosts);
        Ok(Self {
            verb,
            task,
            hosts,
            inventory,
            engine,
            state,
            catalog,
            census,
            keys,
            report,
            bootstrap_data,
        })
    }

    /// Runs every host's job to its end, and says whether all went well.
    pub async fn all_hosts(self, cancel: CancellationToken) -> bool {
        let run = Arc::new(self);
        let mut jobs = JoinSet::new();
        if run.verb.takes_turns() {
            jobs.spawn(run.clone().in_turn(cancel.clone()));
        } else {
            for name in &run.hosts {
                jobs.spawn(run.clone().one_host(name.clone(), cancel.clone()));
            }
        }
        let (mut all_well, mut told) = (true, false);
        loop {
            tokio::select! {
                ended = jobs.join_next() => match ended {
                    Some(went_well) => all_well &= went_well.unwrap_or(false),
                    None => return all_well,
                },
                () = cancel.cancelled(), if !told => {
                    told = true;
                    run.report.warn("stopping after the present changes; press Ctrl-C again to stop at once");
                }
            }
        }
    }

    /// Control planes first, until one host fails.
    async fn in_turn(self: Arc<Self>, cancel: CancellationToken) -> bool {
        let is_control_plane = |name| {
            let spec = self.inventory.host(name);
            spec.is_ok_and(|spec| spec.host.has_role(CONTROL_PLANE_ROLE))
        };
        let mut hosts = Vec::from_iter(&self.hosts);
        hosts.sort_by_key(|&name| !is_control_plane(name));
        let mut hosts = hosts.into_iter();
        while let Some(name) = hosts.next() {
            let job = tokio::spawn(self.clone().one_host(name.clone(), cancel.clone()));
            if !job.await.unwrap_or(false) {
                hosts.for_each(|name| self.report.skipped(name));
                return false;
            }
        }
        true
    }

    async fn one_host(self: Arc<Self>, name: String, cancel: CancellationToken) -> bool {
        let result = self.job(&name, cancel).await;
        self.census.leave(&name);
        match &result {
            Ok(outcome) => self.report.done(&name, outcome),
            Err(failure) => self.report.failed(failure),
        }
        result.is_ok()
    }

    async fn job(
        self: &Arc<Self>,
        name: &str,
        cancel: CancellationToken,
    ) -> Result<Outcome, Failure> {
        let early = |fault| Failure {
            host: name.to_owned(),
            step: Step::Connect,
            fault,
        };
        let spec = self.keys.host(name, &self.inventory).map_err(early)?;
        let front = self.front(name, &spec).map_err(early)?;
        let result = match &self.task {
            Task::Reset(reset) => {
                let job = self.reset_job(name, &spec, reset).await.map_err(early)?;
                self.engine.reset(&job, front.clone(), cancel).await
            }
            Task::Install(install) => {
                let job = self
                    .install_job(name, &spec, install)
                    .await
                    .map_err(early)?;
                match self.verb {
                    Verb::Apply => self.engine.apply(&job, front.clone(), cancel).await,
                    Verb::Upgrade => self.engine.upgrade(&job, front.clone(), cancel).await,
                    Verb::Reconfigure => self.engine.reconfigure(&job, front.clone(), cancel).await,
                    Verb::Plan => self.engine.plan(&job, front.clone(), cancel).await,
                    _ => self.engine.check(&job, front.clone(), cancel).await,
                }
            }
        };
        result.map_err(|failure| front.with_own_remedy(failure))
    }

    /// What [`Self::all_hosts`] would apply to a host.
    pub async fn rig(self: Arc<Self>, name: &str) -> Result<Rig, Fault> {
        let mut install = Install::new(self.verb, &self.inventory)?;
        install.machine.steps.extend(self.catalog.unlisted_steps());
        let spec = self.keys.host(name, &self.inventory)?;
        Ok(Rig {
            engine: self.engine.clone(),
            job: self.install_job(name, &spec, &install).await?,
            front: self.front(name, &spec)?,
        })
    }

    fn front(self: &Arc<Self>, name: &str, spec: &KKHostSpec) -> Result<Arc<HostFront>, Fault> {
        let cluster = self.inventory.manifests.cluster_name();
        Ok(Arc::new(HostFront {
            name: name.to_owned(),
            hops: hops(&spec.host, self.inventory.shared_auth()),
            run: self.clone(),
            log: self.state.output_log(&cluster, name)?,
        }))
    }

    fn claim(&self, host: &str) -> Claim {
        Claim {
            holder: format!("cli/{}/{host}", self.inventory.manifests.cluster_name()),
            token: None,
        }
    }

    async fn install_job(
        &self,
        name: &str,
        host: &KKHostSpec,
        install: &Install,
    ) -> Result<Job, Fault> {
        let manifests = &self.inventory.manifests;
        let roles = &install.machine.roles;
        let template_allows =
            roles.is_empty() || roles.iter().any(|role| role == CONTROL_PLANE_ROLE);
        let inputs = Inputs {
            cluster_name: &manifests.cluster_name(),
            cluster: &install.cluster,
            kk_cluster: &manifests.kk_cluster.spec,
            host_name: name,
            host,
            peers: &install.peers,
            machine: &install.machine,
            kubernetes_version: &install.kubernetes_version,
            control_plane: template_allows && host.host.has_role(CONTROL_PLANE_ROLE),
            default_versions: &BTreeMap::new(),
        };
        let mut job = keyway_jobs::job(
            inputs,
            self.claim(name),
            &manifests.secrets,
            &LocalFiles::Anywhere,
        )
        .await?;
        offer_agent(&mut job.target);
        Ok(Job {
            revisit_node: true,
            ..job
        })
    }

    async fn reset_job(
        &self,
        name: &str,
        host: &KKHostSpec,
        reset: &Reset,
    ) -> Result<ResetJob, Fault> {
        let target = login_target(host, &self.inventory).await?;
        let claim = reset.claim.clone().map_or_else(
            || self.claim(name),
            |holder| Claim {
                holder,
                token: None,
            },
        );
        Ok(ResetJob {
            host: name.to_owned(),
            target,
            claim,
            trust: if reset.without_plugins {
                Trust::NoPlugins
            } else {
                Trust::Ledger
            },
            purge: reset.purge,
        })
    }
}

impl Install {
    fn new(verb: Verb, inventory: &Inventory) -> Result<Self, Fault> {
        let hosts = inventory.hosts.values().flatten().map(|spec| &spec.host);
        // In order already, so that no host's job has to sort them for its proxy.
        let peers: BTreeSet<&String> = hosts
            .flat_map(|host| [&host.address, &host.internal_address])
            .collect();
        Ok(Self {
            cluster: inventory.cluster(),
            machine: inventory.machine()?,
            kubernetes_version: match verb {
                Verb::Reconfigure => ANY_VERSION.to_owned(),
                _ => inventory.kubernetes_version()?,
            },
            peers: peers.into_iter().cloned().collect(),
        })
    }
}
