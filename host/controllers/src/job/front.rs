//! The controller's side of one job.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use keyway_api::{ClaimState, KKCluster, KKHost, KKHostSpec};
use keyway_engine::{Event, Fault, Front, Outlook, Pins};
use keyway_model::{Facts, Request};
use keyway_sandbox::Plugin;
use keyway_ssh::KeyRecorder;

use super::journal::Journal;
use super::{Input, Run, Stage, api_fault, fetch, versions};
use crate::context::Context;
use crate::plugins;
use crate::runtime::{Group, Key, lock};

pub(super) struct JobFront {
    pub cx: Arc<Context>,
    pub run: Arc<Run>,
    pub journal: Arc<Journal>,
    pub kk_cluster: Option<Arc<KKCluster>>,
    /// What was asked for, in a job that provisions.
    pub request: OnceLock<Request>,
}

impl JobFront {
    /// Changes the KKHost, as long as it has the claim that the job works for.
    async fn amend(&self, change: impl Fn(&mut KKHostSpec)) -> Result<Arc<KKHost>, Fault> {
        let amended = self.cx.hosts.amend(&self.run.host, |host| {
            if self.run.serves(host) {
                change(&mut host.spec);
            }
        });
        amended
            .await
            .map_err(|error| api_fault("write the KKHost", &error))?
            .filter(|host| self.run.serves(host))
            .ok_or_else(|| {
                Fault::new(
                    "Stopped",
                    "the claim has been taken off the KKHost",
                    "nothing",
                )
                .with_outlook(Outlook::Cancelled)
            })
    }

    /// Another host of the same cluster that has this machine ID.
    fn twin(&self, machine_id: &str) -> Option<Arc<KKHost>> {
        let (cx, own) = (&self.cx, &self.run.host);
        let claim = cx
            .hosts
            .peek(own)?
            .spec
            .claim
            .clone()
            .filter(|claim| claim.plugins.is_empty())?;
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
            .find(is_twin);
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
        let recorded = self.amend(|spec| {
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
        agrees
            .then_some(())
            .ok_or_else(|| format!("KKHost {} has another key for {place}", self.run.host))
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
        let provisions = self.request.get().is_some() && !facts.machine_id.is_empty();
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
        let pin = self.amend(|spec| {
            if let Some(claim) = &mut spec.claim {
                claim.plugins.clone_from(&pins.plugins);
                claim.settings_digest.clone_from(&pins.settings);
            }
        });
        let keep_versions = async {
            let Some((cluster, request)) = self.kk_cluster.as_ref().zip(self.request.get()) else {
                return Ok(None);
            };
            let key = Key::of(&**cluster);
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
            if self
                .run
                .cancel
                .run_until_cancelled(offers.changed())
                .await
                .is_none()
            {
                return Err(Fault::new("Stopped", "the job was stopped", "nothing")
                    .with_outlook(Outlook::Cancelled));
            }
        }
    }

    async fn bootstrap_starting(&self) -> Result<(), Fault> {
        self.amend(|spec| {
            spec.claim
                .iter_mut()
                .for_each(|claim| claim.bootstrap_started = true)
        })
        .await?;
        self.run.enter(&self.cx, Stage::Bootstrapping);
        Ok(())
    }
}
