//! The controller's side of one job.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use keyway_api::capi::Machine;
use keyway_api::names::MANAGED_BY_ANNOTATION;
use keyway_api::{ClaimState, Installed, KKCluster, KKHost};
use keyway_engine::{Event, Fault, Front, Pins};
use keyway_model::{Facts, Request};
use keyway_sandbox::Plugin;
use keyway_ssh::KeyRecorder;

use super::journal::Journal;
use super::{Input, Purpose, Run, Stage, api_fault, fetch, versions};
use crate::context::Context;
use crate::meta::annotation;
use crate::runtime::{Group, Key, lock};
use crate::{metrics, plugins, update};

pub(super) struct JobFront {
    pub cx: Arc<Context>,
    pub run: Arc<Run>,
    pub journal: Arc<Journal>,
    pub kk_cluster: Option<Arc<KKCluster>>,
    pub machine: Option<Arc<Machine>>,
    /// What the plugins are asked for, and what the node then has.
    pub asked: OnceLock<(Request, Installed)>,
}

impl JobFront {
    /// Another host of the same cluster that has this machine ID.
    fn twin(&self, machine_id: &str) -> Option<Arc<KKHost>> {
        let (cx, own) = (&self.cx, &self.run.host);
        let claim = cx.hosts.peek(own)?.spec.claim.clone()?;
        let is_twin = |other: &Arc<KKHost>| {
            let in_use = other
                .spec
                .claim
                .as_ref()
                .filter(|theirs| theirs.state == ClaimState::Claimed);
            Key::of(&**other) != *own
                && in_use.is_some_and(|theirs| theirs.cluster == claim.cluster)
        };
        // Statuses lag behind hosts that are prepared at the same moment.
        let mut admitted = lock(&cx.jobs.machine_ids);
        let recent = admitted.get(&own.sibling(machine_id)).filter(|other| {
            cx.jobs
                .peek(other)
                .and_then(|run| run.facts())
                .is_some_and(|facts| facts.machine_id == machine_id)
        });
        let installed = cx
            .hosts
            .peek_group(&Group::MachineId(machine_id).beside(own));
        let installed = installed.into_iter().filter(|other| {
            other
                .spec
                .claim
                .as_ref()
                .is_some_and(|theirs| !theirs.plugins.is_empty())
        });
        let twin = recent
            .and_then(|other| cx.hosts.peek(other))
            .into_iter()
            .chain(installed)
            .find(is_twin)
            // One that is being installed already keeps its ID, even if no status has it yet.
            .filter(|_| claim.plugins.is_empty());
        if twin.is_none() {
            admitted.insert(own.sibling(machine_id), own.clone());
        }
        twin
    }
}

#[async_trait]
impl KeyRecorder for JobFront {
    async fn record(&self, address: &str, port: u16, key: &str) -> Result<(), String> {
        let place = keyway_jobs::seen_key_name(address, port);
        let recorded = self.run.amend(&self.cx, |spec| {
            spec.seen_keys
                .entry(place.clone())
                .or_insert_with(|| key.into());
        });
        let host = recorded.await.map_err(|fault| fault.cause)?;
        // Our own write is no reason to try a failed login again.
        self.run.inputs.note_keys(&host);
        let agrees = host
            .spec
            .seen_keys
            .get(&place)
            .is_some_and(|seen| seen == key);
        agrees.ok_or_else(|| format!("KKHost {} has another key for {place}", self.run.host))
    }
}

#[async_trait]
impl Front for JobFront {
    fn event(&self, event: Event) {
        match &event {
            Event::Finished(step, took) => {
                tracing::info!("{step} took {took:.2?}");
                self.run.passed(&self.cx, step);
            }
            Event::Note(note) => tracing::info!("{note}"),
            Event::Change { summary, .. } => tracing::debug!("{summary}"),
            _ => {}
        }
        metrics::event(&event);
        self.journal.add(&event);
    }

    async fn plugin(&self, name: &str) -> Result<Option<Arc<Plugin>>, Fault> {
        plugins::resolve(&self.cx, &self.run.inputs, self.kk_cluster.as_deref(), name).await
    }

    fn plugin_names(&self) -> Vec<String> {
        plugins::names(&self.cx, self.kk_cluster.as_deref())
    }

    fn admits(&self, digest: &str) -> bool {
        plugins::admits(&self.cx, digest)
    }

    async fn inspected(&self, facts: &Facts) -> Vec<Fault> {
        self.run.saw(facts);
        if self.run.purpose == Purpose::Provision {
            // Whoever resets the host may be another process, which must not take it for untouched.
            let noted = self.run.amend(&self.cx, |spec| {
                spec.claim
                    .iter_mut()
                    .for_each(|claim| claim.contacted = true);
            });
            if let Err(fault) = noted.await {
                return vec![fault];
            }
        }
        let provisions = self.run.purpose == Purpose::Provision && !facts.machine_id.is_empty();
        let twin = provisions.then(|| self.twin(&facts.machine_id)).flatten();
        let fault = |twin: Arc<KKHost>| {
            let cause = format!("KKHost {} has the same machine ID", Key::of(&*twin).name);
            Fault::new(
                "DuplicateMachineID",
                cause,
                "list the machine once; on a clone, empty /etc/machine-id and reboot",
            )
        };
        twin.map(fault).into_iter().collect()
    }

    async fn pinned(&self, pins: &Pins, installed: &BTreeMap<String, String>) -> Result<(), Fault> {
        let pin = self.run.amend(&self.cx, |spec| {
            if let Some(claim) = &mut spec.claim {
                claim.plugins.clone_from(&pins.plugins);
                claim.settings_digest.clone_from(&pins.settings);
                claim.unadopted = None;
                // A change in place is recorded only once it has succeeded.
                if let Some((_, asked)) =
                    self.asked.get().filter(|_| !self.run.purpose.is_in_place())
                {
                    claim.installed.clone_from(asked);
                }
            }
        });
        let keep_versions = async {
            let own = self
                .kk_cluster
                .as_ref()
                .filter(|cluster| annotation(&***cluster, MANAGED_BY_ANNOTATION).is_none());
            let Some((cluster, (request, _))) = own.zip(self.asked.get()) else {
                return Ok(None);
            };
            let key = Key::of(&**cluster);
            let _alone = self.cx.jobs.keeping_versions.lock().await;
            // One that lists its hosts is too large to copy for each of them.
            let newest = self.cx.kk_clusters.peek(&key);
            if newest.is_none_or(|newest| versions::news(&newest, request, installed).is_none()) {
                return Ok(None);
            }
            let kept = self
                .cx
                .kk_clusters
                .amend(&key, |cluster| versions::keep(cluster, request, installed));
            kept.await
                .map_err(|error| api_fault("write the KKCluster", &error))
        };
        let (pinned, kept) = tokio::join!(pin, keep_versions);
        pinned.and(kept).map(drop)
    }

    async fn disrupting(&self) -> Result<(), Fault> {
        match &self.machine {
            Some(machine) => update::drain(&self.cx, &self.run, machine).await,
            None => Ok(()),
        }
    }

    async fn bootstrap_data(&self) -> Result<Option<Vec<u8>>, Fault> {
        let mut offers = self.run.bootstrap.subscribe();
        loop {
            let offer = offers.borrow_and_update().clone();
            if let Some((key, _)) = offer {
                self.run.inputs.note(&self.cx, Input::Secret(key.clone()));
                if let Some(secret) = fetch::<Secret>(&self.cx, &key).await? {
                    return secret
                        .data
                        .and_then(|mut data| data.remove("value"))
                        .map(|value| Some(value.0))
                        .ok_or_else(|| {
                            Fault::new(
                                "BootstrapDataRefused",
                                format!("Secret {key} has no key `value`"),
                                "put the bootstrap data under that key",
                            )
                        });
                }
            }
            self.run.enter(&self.cx, Stage::WaitingForBootstrapData);
            // The sender lives as long as the run.
            let _ = self.run.until_stopped(offers.changed()).await?;
        }
    }

    async fn bootstrap_starting(&self) -> Result<(), Fault> {
        self.run
            .amend(&self.cx, |spec| {
                spec.claim
                    .iter_mut()
                    .for_each(|claim| claim.bootstrap_started = true)
            })
            .await?;
        self.run.enter(&self.cx, Stage::Bootstrapping);
        Ok(())
    }
}
