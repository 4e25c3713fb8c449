//! The fingerprint of a cluster's registry and proxy settings, by which a node is known to be behind.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use keyway_api::KKCluster;
use keyway_engine::Fault;
use keyway_jobs::Secrets;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::context::Context;
use crate::job::{Input, Inputs, NotedSecrets, api_fault, fetch};
use crate::meta::{MOVE_LABEL, after, cluster_name};
use crate::runtime::{Group, Key, Reader, is_race, lock};

const KEYED: &str = "keyed-";
const KEY_FIELD: &str = "key";
/// How long a restore gets to bring the key back. A new key costs each node a login.
const RESTORE_GRACE: Duration = Duration::from_secs(600);
/// Settings that cannot be read are tried again after this, as the cause may be a file.
const RETRY: Duration = Duration::from_secs(30);

/// The fingerprint of the settings that a job has read through `secrets`.
pub(crate) async fn fingerprint_for_job(
    cx: &Context,
    cluster: &KKCluster,
    secrets: &dyn Secrets,
) -> Result<String, Fault> {
    // The job may have read a file that has changed since, which no watch tells of.
    cx.updates.fingerprints.forget(&Key::of(cluster));
    fingerprint(cx, cluster, secrets).await
}

/// The fingerprint of what the KKCluster and its Secrets say. It depends on content alone, so a
/// move keeps it. With credentials in it, it is keyed, so that it cannot confirm a guess.
async fn fingerprint(
    cx: &Context,
    cluster: &KKCluster,
    secrets: &dyn Secrets,
) -> Result<String, Fault> {
    let (registry, proxy) = (&cluster.spec.registry, &cluster.spec.proxy);
    let registry = keyway_jobs::registries(registry, secrets, &cx.options.files()).await?;
    let stored = match proxy.secret.as_str() {
        "" => None,
        name => Some(secrets.get(name).await?.ok_or_else(|| {
            Fault::new(
                "SecretNotFound",
                format!("there is no Secret {name:?}, which `proxy.secret` names"),
                "put that Secret beside the KKCluster, or correct the name",
            )
        })?),
    };
    let url = |inline: &str, field: &str| match (inline, stored.as_ref()) {
        ("", stored) => stored.and_then(|data| data.get(field).cloned()),
        (inline, _) => Some(inline.as_bytes().to_vec()),
    };
    let private = json!([
        registry.secret.username,
        registry.secret.password,
        registry.secret.certificate,
        registry.secret.key,
        url(proxy.http_proxy.expose(), "httpProxy"),
        url(proxy.https_proxy.expose(), "httpsProxy"),
    ]);
    let public = json!([registry.settings, proxy.no_proxy]);
    let has_private = private
        .as_array()
        .into_iter()
        .flatten()
        .any(|part| !part.is_null());
    let key = match has_private {
        true => Some(key(cx, cluster).await?),
        false => None,
    };
    Ok(digest(key.as_deref(), &public, &private))
}

fn digest(key: Option<&[u8]>, public: &Value, private: &Value) -> String {
    let digest = keyway_sandbox::digest(json!([key, public, private]).to_string().as_bytes());
    format!("{}{digest}", key.map_or("", |_| KEYED))
}

fn key_name(cluster: &KKCluster) -> Key {
    let cluster = Key::of(cluster);
    cluster.sibling(format!("{}-settings-key", cluster.name))
}

/// The cluster's random key, made on first use.
async fn key(cx: &Context, cluster: &KKCluster) -> Result<Vec<u8>, Fault> {
    let name = key_name(cluster);
    let mut found = fetch::<Secret>(cx, &name).await?;
    if found.is_none() {
        if may_be_restored(cx, cluster) {
            return Err(Fault::new(
                "SettingsKeyMissing",
                format!("Secret {name} is missing, so it is not known which nodes are behind"),
                "restore it, or wait: a new one is made ten minutes after the KKCluster",
            ));
        }
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.name.clone()),
                // A restore drops the owner, and the label then keeps it in a later move.
                labels: Some(BTreeMap::from([(MOVE_LABEL.into(), String::new())])),
                owner_references: Some(cluster.owner_ref(&()).into_iter().collect()),
                ..ObjectMeta::default()
            },
            string_data: Some([(KEY_FIELD.into(), keyway_engine::Claim::new_token())].into()),
            ..Secret::default()
        };
        let secrets = Api::namespaced(cx.client.clone(), &name.namespace);
        found = match secrets.create(&PostParams::default(), &secret).await {
            Ok(created) => Some(created),
            Err(error) if is_race(&error) => fetch(cx, &name).await?,
            Err(error) => return Err(api_fault(&format!("create Secret {name}"), &error)),
        };
    }
    let key = found.and_then(|secret| secret.data?.remove(KEY_FIELD));
    key.map(|key| key.0).ok_or_else(|| {
        Fault::new(
            "SecretInvalid",
            format!("Secret {name} has no key `{KEY_FIELD}`"),
            "delete it, or rename it if it is yours; Keyway makes a new one",
        )
    })
}

fn may_be_restored(cx: &Context, cluster: &KKCluster) -> bool {
    let name = cluster_name(cluster).unwrap_or_default();
    let hosts = cx
        .hosts
        .peek_group(&Group::OfCluster(name).beside(&Key::of(cluster)));
    let mut claims = hosts.iter().flat_map(|host| &host.spec.claim);
    after(cluster.creation_timestamp().as_ref(), RESTORE_GRACE) > Instant::now()
        && claims.any(|claim| claim.installed.settings.starts_with(KEYED))
}

struct Reading {
    inputs: Inputs,
    /// A failure comes with the time of the next try.
    result: Result<String, (Fault, Instant)>,
}

/// Each KKCluster's fingerprint, worked out once for all its machines.
#[derive(Default)]
pub(super) struct Fingerprints(Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Option<Reading>>>>>);

impl Fingerprints {
    /// The present fingerprint. The reader follows all that it depends on.
    pub async fn of(
        &self,
        cx: &Context,
        reader: &Reader<'_>,
        cluster: &KKCluster,
    ) -> Result<String, (Fault, Instant)> {
        let key = Key::of(cluster);
        let slot = lock(&self.0).entry(key.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        let holds = |reading: &Reading| {
            let is_due = matches!(reading.result, Err((_, retry)) if retry <= Instant::now());
            !is_due && !reading.inputs.have_changed(cx)
        };
        let reading = match slot.take().filter(holds) {
            Some(reading) => reading,
            None => {
                let inputs = Inputs::default();
                inputs.note_spec(Input::KKCluster(key.clone()), cluster);
                inputs.note(cx, Input::Secret(key_name(cluster)));
                let secrets = NotedSecrets::new(cx, &inputs, &key.namespace);
                let result = fingerprint(cx, cluster, &secrets).await;
                let result = result.map_err(|fault| (fault, Instant::now() + RETRY));
                Reading { inputs, result }
            }
        };
        reading.inputs.follow(cx, reader);
        if reading.inputs.have_changed(cx) {
            reader.again();
        }
        slot.insert(reading).result.clone()
    }

    pub fn forget(&self, cluster: &Key) {
        lock(&self.0).remove(cluster);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guessed_password_cannot_be_confirmed_without_the_key() {
        let (public, password) = (json!(["registry"]), json!(["hunter2"]));
        let stored = digest(Some(b"key"), &public, &password);
        assert_eq!(stored, digest(Some(b"key"), &public, &password));
        assert_ne!(stored, digest(Some(b"key"), &public, &json!(["hunter3"])));
        for guess in [None, Some(&b""[..]), Some(b"other")] {
            assert!(!stored.ends_with(&digest(guess, &public, &password)));
        }
    }
}
