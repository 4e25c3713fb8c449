//! Secrets, fetched when a job needs them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use keyway_engine::Fault;
use keyway_jobs::{SecretData, Secrets};
use kube::Api;

use super::{Input, Inputs};
use crate::context::Context;
use crate::meta::is_object_name;
use crate::runtime::{Key, Kind, lock};

pub(crate) const API_SERVER_FAILED: &str = "APIServerFailed";

/// The Secrets of one namespace. Each that is read becomes one of `inputs`.
pub(crate) struct NotedSecrets<'a> {
    cx: &'a Context,
    inputs: &'a Inputs,
    namespace: &'a str,
    read: Mutex<BTreeMap<String, Option<SecretData>>>,
}

impl<'a> NotedSecrets<'a> {
    pub fn new(cx: &'a Context, inputs: &'a Inputs, namespace: &'a str) -> Self {
        Self {
            cx,
            inputs,
            namespace,
            read: Mutex::default(),
        }
    }
}

#[async_trait]
impl Secrets for NotedSecrets<'_> {
    async fn get(&self, name: &str) -> Result<Option<SecretData>, Fault> {
        if let Some(data) = lock(&self.read).get(name) {
            return Ok(data.clone());
        }
        let key = Key::new(self.namespace, name);
        self.inputs.note(self.cx, Input::Secret(key.clone()));
        let secret: Option<Secret> = fetch(self.cx, &key).await?;
        let data = secret.map(|secret| {
            secret
                .data
                .into_iter()
                .flatten()
                .map(|(key, value)| (key, value.0))
                .collect()
        });
        lock(&self.read).insert(key.name, data.clone());
        Ok(data)
    }
}

/// Reads an object whose name a user gave.
pub(crate) async fn fetch<K: Kind>(cx: &Context, key: &Key) -> Result<Option<K>, Fault> {
    // The name becomes part of a URL, in which `../` would lead to another namespace.
    if !is_object_name(&key.name) {
        return Ok(None);
    }
    let found = Api::namespaced(cx.client.clone(), &key.namespace)
        .get_opt(&key.name)
        .await;
    found.map_err(|error| api_fault(&format!("read {} {key}", K::kind(&())), &error))
}

pub(crate) fn api_fault(action: &str, error: &kube::Error) -> Fault {
    Fault::new(
        API_SERVER_FAILED,
        format!("cannot {action}: {error}"),
        "check the management cluster, and the controller's RBAC",
    )
}
