//! What every reconcile and job shares.

use std::sync::Arc;

use keyway_api::capi::{Cluster, Machine, MachineDeployment};
use keyway_api::names::{KK_CLUSTER_NAME_LABEL, PLUGIN_LABEL, WATCH_FILTER_LABEL};
use keyway_api::{KKCluster, KKHost, KKMachine, KKMachineTemplate};
use keyway_engine::Engine;
use kube::runtime::watcher::Config;
use kube::{Client, Resource};

use crate::Options;
use crate::host::Listings;
use crate::job::Jobs;
use crate::kinds::{ConfigMapMeta, SecretMeta};
use crate::logs::LOG;
use crate::meta::{DELETE_FOR_MOVE, annotation, label};
use crate::plugins::Catalog;
use crate::runtime::{Cache, Group, Key, Queue, Reader};

pub(crate) struct Context {
    pub options: Options,
    pub client: Client,
    pub engine: Engine,
    pub queue: Arc<Queue>,
    pub clusters: Cache<Cluster>,
    pub machines: Cache<Machine>,
    pub deployments: Cache<MachineDeployment>,
    pub machine_templates: Cache<KKMachineTemplate>,
    pub kk_clusters: Cache<KKCluster>,
    pub kk_machines: Cache<KKMachine>,
    pub hosts: Cache<KKHost>,
    /// The KKInstances that CAPKK made.
    pub inherited: Cache<crate::takeover::Instance>,
    /// Names and versions only. The data is fetched when it is needed.
    pub secrets: Cache<SecretMeta>,
    pub config_maps: Cache<ConfigMapMeta>,
    /// The labelled ConfigMaps of the controller's own namespace, which `--namespace` may leave out.
    pub operator_plugins: Cache<ConfigMapMeta>,
    pub catalog: Catalog,
    pub listings: Listings,
    pub jobs: Jobs,
    pub updates: crate::update::Updates,
    /// Held from choosing a host to claiming it, so that machines do not all try for the same one.
    pub choosing: tokio::sync::Mutex<()>,
}

impl Context {
    pub fn new(options: Options, client: Client, engine: Engine, queue: Arc<Queue>) -> Self {
        Self {
            clusters: Cache::new(&client, &queue),
            machines: Cache::new(&client, &queue),
            deployments: Cache::new(&client, &queue),
            machine_templates: Cache::new(&client, &queue),
            kk_clusters: Cache::new(&client, &queue),
            kk_machines: Cache::new(&client, &queue),
            hosts: Cache::new(&client, &queue),
            inherited: Cache::new(&client, &queue),
            secrets: Cache::new(&client, &queue),
            config_maps: Cache::new(&client, &queue),
            operator_plugins: Cache::new(&client, &queue),
            catalog: Catalog::default(),
            listings: Listings::default(),
            jobs: Jobs::default(),
            updates: crate::update::Updates::default(),
            choosing: tokio::sync::Mutex::default(),
            options,
            client,
            engine,
            queue,
        }
    }

    /// Keeps all caches current, for ever.
    pub async fn watch(&self) {
        let (scope, all) = (self.options.namespace.as_deref(), Config::default);
        tokio::join!(
            self.clusters.watch(scope, all()),
            self.machines.watch(scope, all()),
            self.deployments.watch(scope, all()),
            self.machine_templates.watch(scope, all()),
            self.kk_clusters.watch(scope, all()),
            self.kk_machines.watch(scope, all()),
            self.hosts.watch(scope, all()),
            self.inherited
                .watch(scope, all().labels(KK_CLUSTER_NAME_LABEL)),
            self.secrets.watch(scope, all().labels(&format!("!{LOG}"))),
            self.config_maps.watch(scope, all()),
            self.operator_plugins.watch(
                Some(&self.options.controller_namespace),
                all().labels(PLUGIN_LABEL)
            ),
        );
    }

    /// Waits until an object that is not in its cache does not exist.
    pub async fn filled(&self) {
        tokio::join!(
            self.clusters.filled(),
            self.machines.filled(),
            self.deployments.filled(),
            self.machine_templates.filled(),
            self.kk_clusters.filled(),
            self.kk_machines.filled(),
            self.hosts.filled(),
            self.inherited.filled(),
            self.secrets.filled(),
            self.config_maps.filled(),
            self.operator_plugins.filled(),
        );
    }

    /// Whether `--watch-filter` leaves this object to us.
    pub fn looks_after(&self, object: &impl Resource) -> bool {
        self.options
            .watch_filter
            .as_deref()
            .is_none_or(|filter| label(object, WATCH_FILTER_LABEL) == Some(filter))
    }

    /// Whether it is left to us, and has not moved on to another management cluster.
    pub fn is_in_charge_of(&self, object: &impl Resource) -> bool {
        self.looks_after(object) && annotation(object, DELETE_FOR_MOVE).is_none()
    }

    /// The KKCluster of the Cluster with this name, even if that Cluster has gone.
    pub fn infrastructure(&self, reader: &Reader<'_>, cluster: &Key) -> Option<Arc<KKCluster>> {
        match self.clusters.get(reader, cluster) {
            Some(found) if found.spec.infrastructure_ref.kind == "KKCluster" => {
                self.kk_clusters.get(
                    reader,
                    &cluster.sibling(&found.spec.infrastructure_ref.name),
                )
            }
            _ => self
                .kk_clusters
                .arrivals(reader, &Group::OfCluster(&cluster.name).beside(cluster))
                .pop(),
        }
    }
}
