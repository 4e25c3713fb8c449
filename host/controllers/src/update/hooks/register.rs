//! The ExtensionConfig. The controller makes it, since Cluster API refuses one while its gate
//! RuntimeSDK is off, and would so fail a `clusterctl init` that brought it along.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::answer::HOOKS;
use super::authority::Authority;
use crate::Options;
use crate::runtime::apply_params;

const SERVICE_PORT: u16 = 443;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(
        "{0}. To fix: turn on Cluster API's gates RuntimeSDK and InPlaceUpdates, and check the controller's RBAC"
    )]
    Api(#[from] kube::Error),
    #[error(
        "ExtensionConfig {0} serves them already, and Cluster API allows only one. To fix: delete it, or give it a namespaceSelector and Keyway a --namespace"
    )]
    Taken(String),
}

/// Controllers that share a fleet by namespaces each have their own.
pub(super) fn name(options: &Options) -> String {
    let namespace = options.namespace.as_ref();
    namespace.map_or("keyway".into(), |namespace| format!("keyway-{namespace}"))
}

/// Writes the ExtensionConfig, unless it is as it should be.
pub(super) async fn register(
    client: &Client,
    options: &Options,
    authority: &Authority,
) -> Result<(), Error> {
    let kind = GroupVersionKind::gvk("runtime.cluster.x-k8s.io", "v1beta2", "ExtensionConfig");
    let resource = ApiResource::from_gvk(&kind);
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let (name, spec) = (name(options), spec(options, authority));
    let all = api.list(&ListParams::default()).await?;
    if let Some(own) = all.iter().find(|config| config.name_any() == name) {
        let mut merged = own.data["spec"].clone();
        json_patch::merge(&mut merged, &spec);
        if merged == own.data["spec"] {
            return Ok(());
        }
    } else if let Some(rival) = all
        .iter()
        .find(|other| is_rival(&other.data, options.namespace.is_some()))
    {
        return Err(Error::Taken(rival.name_any()));
    }
    let config = DynamicObject::new(&name, &resource).data(json!({"spec": spec}));
    api.patch(&name, &apply_params(), &Patch::Apply(config))
        .await?;
    tracing::info!(name, "registered the in-place update hooks");
    Ok(())
}

fn spec(options: &Options, authority: &Authority) -> Value {
    let mut client = match &options.updates.hook_url {
        Some(url) => json!({"url": url.to_string()}),
        None => json!({"service": {
            "namespace": options.controller_namespace,
            "name": options.updates.hook_service,
            "port": SERVICE_PORT,
        }}),
    };
    client["caBundle"] = json!(BASE64_STANDARD.encode(&authority.certificate));
    let mut spec = json!({"clientConfig": client, "settings": {"token": authority.token()}});
    if let Some(namespace) = &options.namespace {
        spec["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    }
    spec
}

/// A second extension for the same Machine would stop every rollout, even one that replaces.
fn is_rival(config: &Value, we_select: bool) -> bool {
    let handlers = config["status"]["handlers"].as_array();
    let mut hooks = handlers
        .into_iter()
        .flatten()
        .map(|handler| &handler["requestHook"]["hook"]);
    let selector = config["spec"]["namespaceSelector"].as_object();
    let both_select = we_select && selector.is_some_and(|selector| !selector.is_empty());
    !both_select && hooks.any(|hook| HOOKS.iter().any(|ours| hook == ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_extension_for_the_same_hooks_and_namespaces_is_a_rival() {
        let config = |hook, selector| json!({"spec": {"namespaceSelector": selector}, "status": {"handlers": [{"requestHook": {"hook": hook}}]}});
        let some = json!({"matchLabels": {"team": "a"}});
        assert!(is_rival(&config("UpdateMachine", json!({})), true));
        assert!(is_rival(&config("UpdateMachine", some.clone()), false));
        assert!(!is_rival(&config("UpdateMachine", some), true));
        assert!(!is_rival(&config("GeneratePatches", json!({})), false));
    }
}
