//! The answers to Cluster API's calls. None changes anything: the reconciles act on the objects.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use keyway_api::capi::Machine;
use keyway_api::{ClaimState, KKHost, KKMachine};
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::authority::Identity;
use super::cover::{MACHINE, MACHINE_SET};
use crate::meta::is_object_name;
use crate::update::NODE_UP_TO_DATE;
use crate::update::version::node_versions;

pub(super) const HOOKS: [&str; 3] = ["CanUpdateMachine", "CanUpdateMachineSet", "UpdateMachine"];
const API_VERSION: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";
/// A request holds six objects, of which only the two bootstrap configs can be large.
const MAX_BODY_BYTES: usize = 4 << 20;
const RETRY_SECONDS: u32 = 3;

#[derive(Clone)]
struct Shared {
    client: Client,
    identity: watch::Receiver<Option<Arc<Identity>>>,
}

pub(super) fn router(client: Client, identity: watch::Receiver<Option<Arc<Identity>>>) -> Router {
    Router::new()
        .route(&format!("/{API_VERSION}/discovery"), post(discovery))
        .route(&format!("/{API_VERSION}/{{hook}}/{{handler}}"), post(call))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Shared { client, identity })
}

fn respond(hook: &str, fields: &Value) -> Response {
    let mut body =
        json!({"apiVersion": API_VERSION, "kind": format!("{hook}Response"), "status": "Success"});
    json_patch::merge(&mut body, fields);
    // A connection's life is limited, so one that was kept could end within a later call.
    ([(header::CONNECTION, "close")], Json(body)).into_response()
}

async fn discovery() -> Response {
    let handlers = HOOKS.map(|hook| {
        json!({
            "name": hook.to_lowercase(),
            "requestHook": {"apiVersion": API_VERSION, "hook": hook},
            "timeoutSeconds": super::listener::LIFETIME.as_secs(),
            "failurePolicy": "Fail",
        })
    });
    respond("Discovery", &json!({"handlers": handlers}))
}

/// All that is decoded of a request before its caller is known.
#[derive(Deserialize)]
struct Envelope {
    settings: Settings,
}

#[derive(Deserialize)]
struct Settings {
    token: String,
}

async fn call(
    State(shared): State<Shared>,
    Path((hook, _)): Path<(String, String)>,
    body: Bytes,
) -> Response {
    let Some(hook) = HOOKS
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(&hook))
    else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let (identity, envelope) = (
        shared.identity.borrow().clone(),
        serde_json::from_slice::<Envelope>(&body),
    );
    if !identity
        .zip(envelope.ok())
        .is_some_and(|(identity, envelope)| identity.knows(&envelope.settings.token))
    {
        let why =
            "the request is not JSON with the token of Keyway's ExtensionConfig in its settings";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let fields = match hook {
        "CanUpdateMachine" => MACHINE.patches(&request).into(),
        "CanUpdateMachineSet" => MACHINE_SET.patches(&request).into(),
        _ => match progress(&shared.client, &request["desired"]).await {
            Ok(None) => json!({"retryAfterSeconds": 0}),
            // Cluster API shows this on the Machine, whereas it hides the message of a failure.
            Ok(Some(message)) => json!({"retryAfterSeconds": RETRY_SECONDS, "message": message}),
            Err(message) => {
                json!({"status": "Failure", "retryAfterSeconds": 0, "message": message})
            }
        },
    };
    respond(hook, &fields)
}

/// What is left to do. It asks the API server, since a replica that does not lead has no caches.
async fn progress(client: &Client, desired: &Value) -> Result<Option<String>, String> {
    let [namespace, name] = ["namespace", "name"].map(|field| {
        desired["machine"]["metadata"][field]
            .as_str()
            .unwrap_or_default()
    });
    if !MACHINE.is_ours(desired) || !is_object_name(namespace) || !is_object_name(name) {
        return Err("the request is not for a Machine with a KKMachine".into());
    }
    let read = async {
        let machine = Api::<Machine>::namespaced(client.clone(), namespace)
            .get(name)
            .await?;
        let name = &machine.spec.infrastructure_ref.name;
        let held = ListParams::default().fields(&format!("spec.claim.machine={name}"));
        let kk_machine = Api::<KKMachine>::namespaced(client.clone(), namespace)
            .get(name)
            .await?;
        let hosts = Api::<KKHost>::namespaced(client.clone(), namespace)
            .list(&held)
            .await?;
        Ok::<_, kube::Error>((machine, kk_machine, hosts))
    };
    let (machine, kk_machine, hosts) = read
        .await
        .map_err(|error| format!("cannot read the Machine's objects: {error}"))?;
    let wanted = node_versions(&machine.spec.version, &kk_machine.spec.container_manager);
    let is_done = hosts.iter().flat_map(|host| &host.spec.claim).any(|claim| {
        let mut change = claim.installed.change.iter();
        claim.state == ClaimState::Claimed
            && claim.installed.versions == wanted
            && change.all(|change| change.upgrade_to.is_none())
    });
    let mut conditions = kk_machine
        .status
        .into_iter()
        .flat_map(|status| status.conditions);
    let shown = conditions.find(|shown| shown.type_ == NODE_UP_TO_DATE);
    Ok((!is_done).then(|| shown.map(|shown| shown.message).unwrap_or_default()))
}
