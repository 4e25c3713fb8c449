//! What both controllers share: their scope, their errors and their ways of writing.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use keyway_api::Kind;
use keyway_api::meta::is_object_name;
use keyway_api::names::WATCH_FILTER_LABEL;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::{self, Action};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::condition::Why;

/// How soon to look again at what no watch tells of: Secrets, templates and the workload cluster.
pub(crate) const SOON: Duration = Duration::from_secs(5);
/// How many objects are reconciled at once.
const CONCURRENCY: u16 = 32;

/// Which objects a provider looks after.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Only objects in this namespace.
    pub namespace: Option<String>,
    /// Only objects whose `cluster.x-k8s.io/watch-filter` label has this value.
    pub watch_filter: Option<String>,
}

impl Scope {
    pub(crate) fn api<K: Kind>(&self, client: &Client) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        }
    }

    pub(crate) fn controller<K: Kind>(&self, client: &Client) -> Controller<K> {
        let mut watched = watcher::Config::default();
        if let Some(value) = &self.watch_filter {
            watched = watched.labels(&format!("{WATCH_FILTER_LABEL}={value}"));
        }
        Controller::new(self.api(client), watched)
            .with_config(controller::Config::default().concurrency(CONCURRENCY))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Blocked(#[from] Why),
}

impl Error {
    /// Whether somebody else wrote or deleted the object first, so that a second try will do.
    pub fn is_conflict(&self) -> bool {
        let Self::Api(kube::Error::Api(status)) = self else {
            return false;
        };
        // A kind that is not served is not found either, but then no object is named.
        let names_object = status
            .details
            .as_ref()
            .is_some_and(|it| !it.name.is_empty());
        status.code == 409 || (status.code == 404 && names_object)
    }

    pub fn why(&self) -> Why {
        match self {
            Self::Blocked(why) => why.clone(),
            Self::Api(kube::Error::Api(status)) => Why::new("RequestRefused", &status.message),
            Self::Api(error) => Why::new("RequestFailed", error.to_string()),
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) struct Context {
    pub client: Client,
    events: Recorder,
}

impl Context {
    pub fn new(client: Client, name: &str) -> Arc<Self> {
        let events = Recorder::new(client.clone(), name.into());
        Arc::new(Self { client, events })
    }

    /// The objects of kind `K` in the namespace of `object`. Reads pass no cache.
    pub fn beside<K: Kind>(&self, object: &impl Resource) -> Api<K> {
        Api::namespaced(self.client.clone(), &object.namespace().unwrap_or_default())
    }

    /// Merges `patch` into the object, unless that has changed since it was read.
    pub async fn patch<K: Kind>(&self, object: &K, patch: Value) -> Result<K> {
        patch_with(&self.beside(object), object.meta(), patch).await
    }

    /// The same for the object's status.
    pub async fn patch_status<K: Kind>(&self, object: &K, status: Value) -> Result<K> {
        let metadata = json!({"resourceVersion": object.resource_version()});
        let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
        let api: Api<K> = self.beside(object);
        Ok(api
            .patch_status(&object.name_any(), &PatchParams::default(), &patch)
            .await?)
    }

    /// Logs what was done and makes an Event of it. A lost Event is no reason to stop.
    pub async fn announce<K: Kind>(&self, object: &K, why: Why) {
        let (kind, namespace, name) = (K::kind(&()), object.namespace(), object.name_any());
        tracing::info!(%kind, namespace, name, reason = why.reason, "{why}");
        let event = Event {
            type_: EventType::Normal,
            reason: why.reason.into(),
            // The recorder folds Events with one action into a series, and loses their notes.
            action: why.message.chars().take(128).collect(),
            note: Some(why.message),
            secondary: None,
        };
        if let Err(error) = self.events.publish(&event, &object.object_ref(&())).await {
            tracing::warn!(%kind, namespace, name, %error, "cannot record an Event");
        }
    }
}

/// Reads an object whose name a user gave.
pub(crate) async fn find<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
) -> Result<Option<K>> {
    if !is_object_name(name) {
        return Ok(None);
    }
    Ok(api.get_opt(name).await?)
}

/// [`Context::patch`] for a kind that may be known only at run time.
pub(crate) async fn patch_with<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    read: &kube::api::ObjectMeta,
    mut patch: Value,
) -> Result<K> {
    patch["metadata"]["resourceVersion"] = json!(read.resource_version);
    let name = read.name.as_deref().unwrap_or_default();
    Ok(api
        .patch(name, &PatchParams::default(), &Patch::Merge(patch))
        .await?)
}

/// What a controller does after an error.
pub(crate) fn retry<K: Kind>(object: Arc<K>, error: &Error, _: Arc<Context>) -> Action {
    if error.is_conflict() {
        return Action::requeue(Duration::from_millis(200));
    }
    let (kind, namespace, name) = (K::kind(&()), object.namespace(), object.name_any());
    tracing::warn!(%kind, namespace, name, "{}", error.why());
    Action::requeue(SOON)
}

/// Logs a watch's failure. Those of a reconcile call have passed [`retry`].
pub(crate) async fn log<T>(outcome: Result<T, controller::Error<Error, watcher::Error>>) {
    if let Err(controller::Error::QueueError(error)) = outcome {
        tracing::warn!(%error, "a watch failed and starts again");
    }
}
