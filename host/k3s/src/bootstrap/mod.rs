//! The bootstrap provider: writes each K3sConfig's cloud-config, once.

mod cloud_config;
mod settings;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use futures::StreamExt;
use keyway_api::capi::{self, Cluster};
use keyway_api::conditions::{self, PAUSED, set_paused};
use keyway_api::meta::{is_deleting, owner};
use keyway_api::names::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{PredicateConfig, WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

pub(crate) use self::cloud_config::check;
use self::cloud_config::{Material, WrittenFile};
use self::settings::{Node, Role};
use crate::api::{K3sConfig, K3sConfigSpec, release};
use crate::capi::{Machine, endpoint, is_paused};
use crate::condition::{Conditions, Why};
use crate::context::{Context, Error, Result, SOON, Scope, log, retry};
use crate::founding::{Record, Turn};
use crate::secrets::{CLIENT_CA, SERVER_CA, Secrets, VALUE, is_managed, put, text};

const READY: &str = "Ready";
const POOL: &str = "MachinePool";

/// The Machine or MachinePool that a K3sConfig is for.
struct Consumer {
    name: String,
    cluster: String,
    version: String,
    is_server: bool,
}

/// Runs the bootstrap provider for ever.
pub async fn run(client: Client, scope: Scope) {
    let controller = scope.controller::<K3sConfig>(&client);
    let configs = controller.store();
    let concerned = move |cluster: Cluster| -> Vec<ObjectRef<K3sConfig>> {
        let all = configs.state();
        let concerned = all.iter().filter(|config| concerns(&cluster, config));
        concerned
            .map(|config| ObjectRef::from_obj(&**config))
            .collect()
    };
    let clusters = watcher(scope.api(&client), watcher::Config::default())
        .touched_objects()
        .predicate_filter(milestones, PredicateConfig::default());
    controller
        .watches_stream(clusters, concerned)
        .run(
            reconcile,
            retry,
            Context::new(client, "keyway-k3s-bootstrap"),
        )
        .for_each(log)
        .await;
}

/// A hash of all that K3sConfigs wait for from their Cluster. The rest of its status changes with
/// each Machine, and would wake each waiting K3sConfig as often.
fn milestones(cluster: &Cluster) -> Option<u64> {
    let reached = &cluster.status.initialization;
    Some(BuildHasherDefault::<DefaultHasher>::new().hash_one((
        cluster.metadata.generation,
        reached.infrastructure_provisioned,
        reached.control_plane_initialized,
    )))
}

/// Once a K3sConfig has its data, only a pause is news to it.
fn concerns(cluster: &Cluster, config: &K3sConfig) -> bool {
    let is_settled = config.status.as_ref().is_some_and(|status| {
        conditions::is(&status.conditions, READY, true)
            && conditions::is(&status.conditions, PAUSED, is_paused(config, Some(cluster)))
    });
    !is_settled
        && config.namespace() == cluster.namespace()
        && config.labels().get(CLUSTER_NAME_LABEL) == cluster.metadata.name.as_ref()
}

async fn reconcile(config: Arc<K3sConfig>, cx: Arc<Context>) -> Result<Action> {
    let config = &*config;
    let consumer = match consumer(&cx, config).await? {
        Some(consumer) if !is_deleting(config) => consumer,
        _ => return Ok(Action::await_change()),
    };
    let Some(cluster) = cx
        .beside::<Cluster>(config)
        .get_opt(&consumer.cluster)
        .await?
    else {
        return Ok(Action::await_change());
    };
    let mut status = config.status.clone().unwrap_or_default();
    let mut next = Ok(Action::await_change());
    let paused = is_paused(config, Some(&cluster));
    set_paused(&mut status.conditions, paused, config.metadata.generation);
    if !paused {
        let mut conditions = Conditions(&mut status.conditions, config.metadata.generation);
        status.observed_generation = config.metadata.generation.unwrap_or_default();
        match provide(&cx, config, &consumer, &cluster).await {
            Ok(()) => {
                conditions.set(READY, true, READY);
                status.initialization.data_secret_created = true;
                status.data_secret_name = config.name_any();
            }
            Err(Error::Blocked(why)) => {
                conditions.set(READY, false, why);
                next = Ok(Action::requeue(SOON));
            }
            Err(error) if error.is_conflict() => return Err(error),
            Err(error) => {
                conditions.set(READY, false, error.why());
                next = Err(error);
            }
        }
    }
    if config.status.as_ref() != Some(&status) {
        cx.patch_status(config, json!(status)).await?;
    }
    next
}

async fn consumer(cx: &Context, config: &K3sConfig) -> Result<Option<Consumer>> {
    if let Some(owner) = owner(config, "Machine") {
        let machine = cx.beside::<Machine>(config).get_opt(owner).await?;
        return Ok(machine.map(|machine| Consumer {
            name: owner.into(),
            is_server: machine.labels().contains_key(CONTROL_PLANE_LABEL),
            cluster: machine.spec.cluster_name,
            version: machine.spec.version,
        }));
    }
    let Some(owner) = owner(config, POOL) else {
        return Ok(None);
    };
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(capi::GROUP, capi::VERSION, POOL));
    let namespace = config.namespace().unwrap_or_default();
    let pools = Api::<DynamicObject>::namespaced_with(cx.client.clone(), &namespace, &kind);
    Ok(pools.get_opt(owner).await?.map(|pool| {
        let field = |path| pool.data.pointer(path).and_then(|value| value.as_str());
        Consumer {
            name: owner.into(),
            cluster: field("/spec/clusterName").unwrap_or_default().into(),
            version: field("/spec/template/spec/version")
                .unwrap_or_default()
                .into(),
            is_server: false,
        }
    }))
}

/// Sees to it that the Secret with the K3sConfig's name holds its data.
async fn provide(
    cx: &Context,
    config: &K3sConfig,
    consumer: &Consumer,
    cluster: &Cluster,
) -> Result<()> {
    let (secrets, name, spec) = (Secrets::of(cx, cluster), config.name_any(), &config.spec);
    let owner = config.controller_owner_ref(&()).unwrap_or_default();
    match secrets.get_for(&name, &owner).await? {
        Some(secret) if is_managed(&secret) => return Ok(()),
        Some(_) => {
            let message =
                format!("the Secret {name} is not bootstrap data: give the K3sConfig another name");
            return Err(Why::new("SecretTaken", message).into());
        }
        None => {}
    }
    check(spec)?;
    let version = if spec.version.is_empty() {
        &consumer.version
    } else {
        &spec.version
    };
    let release = release(version).ok_or_else(|| {
        Why::new(
            "InvalidConfig",
            "no version of k3s is given: set spec.version on the Machine",
        )
    })?;
    let endpoint = endpoint(cluster).ok_or_else(Why::no_infrastructure)?;
    let role = role(cx, &secrets, spec, consumer, cluster).await?;
    let node = Node {
        spec,
        cluster,
        endpoint: &endpoint,
        machine: &consumer.name,
        role,
    };
    let data = cloud_config::render(&node, &release, material(&secrets, &node).await?)?;

    let mut secret = secrets.blank_for(&name, &owner);
    put(&mut secret, VALUE, data);
    put(&mut secret, "format", "cloud-config");
    secrets.save(&secret).await?;
    let purpose = match role {
        Role::FirstServer => "start the cluster",
        Role::Server => "join as a server",
        Role::Agent => "join as an agent",
    };
    let message = format!("{} will {purpose}, with k3s {release}", consumer.name);
    cx.announce(config, Why::new("DataWritten", message)).await;
    Ok(())
}

async fn role(
    cx: &Context,
    secrets: &Secrets,
    spec: &K3sConfigSpec,
    consumer: &Consumer,
    cluster: &Cluster,
) -> Result<Role> {
    let mut record = Record::read(secrets, cluster).await?;
    let founding = record.founding();
    let founder_exists = match &founding.founder {
        Some(name) => cx.beside::<Machine>(cluster).get_opt(name).await?.is_some(),
        None => false,
    };
    let server = consumer.is_server.then_some(consumer.name.as_str());
    match founding.turn(server, founder_exists) {
        Turn::Claim => {
            secrets
                .make_credentials(spec.cluster.token.expose())
                .await?;
            record.set_founder(secrets, &consumer.name).await?;
            Ok(Role::FirstServer)
        }
        Turn::Found => Ok(Role::FirstServer),
        Turn::Join if consumer.is_server => Ok(Role::Server),
        Turn::Join => Ok(Role::Agent),
        Turn::Wait => Err(Why::new(
            "WaitingForFirstServer",
            "the cluster's first server does not answer yet",
        )
        .into()),
    }
}

async fn material(secrets: &Secrets, node: &Node<'_>) -> Result<Material> {
    let mut files = Vec::new();
    for file in &node.spec.files {
        let content = match &file.content_from {
            Some(source) => secrets.read(source).await?,
            None => file.content.expose().into(),
        };
        files.push(WrittenFile::new(file, content));
    }
    let database = &node.spec.server_configuration.database;
    let datastore = match &database.endpoint_from {
        Some(source) if node.role != Role::Agent => {
            // Else k3s would quietly use SQLite, and each server be a cluster of its own.
            let empty = format!(
                "the Secret {} gives an empty datastore endpoint",
                source.secret.name
            );
            let endpoint = Some(text(&secrets.read(source).await?)).filter(|text| !text.is_empty());
            endpoint.ok_or(Why::new("SecretUnusable", empty))?
        }
        _ => database.endpoint.expose().into(),
    };
    Ok(Material {
        server_ca: secrets.authority(SERVER_CA).await?,
        client_ca: secrets.authority(CLIENT_CA).await?,
        tokens: secrets.tokens().await?,
        datastore,
        files,
    })
}
