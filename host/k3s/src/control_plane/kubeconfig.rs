//! The Secret `<cluster>-kubeconfig`: issued, renewed, and used.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::context::Result;
use crate::pki::{self, Identity};
use crate::secrets::{CLIENT_CA, SERVER_CA, Secrets, VALUE, entry, is_managed, put, required};

const ENDING: &str = "kubeconfig";
/// What is taken from a kubeconfig. The rest could run programs or read files in the controller's Pod.
const CLUSTER_FIELDS: [&str; 4] = [
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "proxy-url",
];
const USER_FIELDS: [&str; 3] = ["client-certificate-data", "client-key-data", "token"];

/// A client for the workload cluster, by a kubeconfig that is first issued or renewed if need be.
pub(super) async fn connect(
    secrets: &Secrets,
    owner: &OwnerReference,
    cluster: &str,
    endpoint: &str,
) -> Result<Client> {
    let (name, now) = (secrets.name(ENDING), OffsetDateTime::now_utc());
    let found = secrets.get_for(&name, owner).await?;
    let mut secret = found.unwrap_or_else(|| secrets.blank_for(&name, owner));
    if is_managed(&secret) && entry(&secret, VALUE).is_none_or(|text| is_due(text, now)) {
        let server_ca = secrets.authority(SERVER_CA).await?;
        let administrator = secrets.authority(CLIENT_CA).await?.administrator(now);
        let administrator = administrator.map_err(|error| secrets.unusable(CLIENT_CA, error))?;
        let kubeconfig = issue(cluster, endpoint, &server_ca.certificate, &administrator);
        let text = serde_saphyr::to_string(&kubeconfig)
            .map_err(|error| secrets.unusable(ENDING, error))?;
        put(&mut secret, VALUE, text);
        secret = secrets.save(&secret).await?;
        tracing::info!(
            namespace = secret.metadata.namespace,
            name,
            "issued a kubeconfig"
        );
    }
    // A parser's own message could quote a key.
    let unusable = || {
        secrets.unusable(ENDING, "it is no kubeconfig with a certificate or token inside. Delete it, and a new one is issued")
    };
    Ok(client(required(&secret, VALUE)?)
        .await
        .ok_or_else(unusable)?)
}

fn issue(name: &str, endpoint: &str, authority: &[u8], administrator: &Identity) -> Value {
    let cluster = json!({"server": endpoint, "certificate-authority-data": BASE64_STANDARD.encode(authority)});
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(&administrator.certificate),
        "client-key-data": BASE64_STANDARD.encode(&administrator.key),
    });
    document(name, &cluster, &user)
}

fn document(name: &str, cluster: &Value, user: &Value) -> Value {
    let (user_name, context) = (format!("{name}-admin"), format!("{name}-admin@{name}"));
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": user_name, "user": user}],
        "contexts": [{"name": context, "context": {"cluster": name, "user": user_name}}],
        "current-context": context,
    })
}

/// The harmless fields of the current context's cluster and user.
fn current(text: &[u8]) -> Option<(Value, Value)> {
    let config: Value = serde_saphyr::from_slice(text).ok()?;
    let named = |kind: &str, name: &Value| {
        let all = config.get(format!("{kind}s"))?.as_array()?;
        all.iter().find(|item| item["name"] == *name)?.get(kind)
    };
    let context = named("context", &config["current-context"])?;
    let part = |kind: &str, fields: &[&str]| {
        let mut part = named(kind, &context[kind])?.as_object()?.clone();
        part.retain(|field, _| fields.contains(&field.as_str()));
        Some(Value::Object(part))
    };
    part("cluster", &CLUSTER_FIELDS).zip(part("user", &USER_FIELDS))
}

fn is_due(text: &[u8], now: OffsetDateTime) -> bool {
    current(text)
        .and_then(|(_, user)| {
            BASE64_STANDARD
                .decode(user["client-certificate-data"].as_str()?)
                .ok()
        })
        .is_some_and(|certificate| pki::is_due(&certificate, now))
}

async fn client(text: &[u8]) -> Option<Client> {
    let (cluster, user) = current(text)?;
    let kubeconfig: Kubeconfig =
        serde_json::from_value(document("workload", &cluster, &user)).ok()?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    Client::try_from(config.ok()?).ok()
}

#[cfg(test)]
mod tests {
    use time::Duration;

    use super::*;

    #[test]
    fn a_kubeconfig_is_renewed_after_half_a_year() {
        let (authority, now) = (
            Identity::authority("ca").unwrap(),
            OffsetDateTime::now_utc(),
        );
        let administrator = authority.administrator(now).unwrap();
        let kubeconfig = issue(
            "c",
            "https://c:6443",
            &authority.certificate,
            &administrator,
        );
        let text = serde_saphyr::to_string(&kubeconfig).unwrap();
        assert!(!is_due(text.as_bytes(), now));
        assert!(is_due(text.as_bytes(), now + Duration::days(200)));
    }

    #[test]
    fn a_kubeconfig_can_name_no_program_and_no_file() {
        let cluster = json!({"server": "https://c", "certificate-authority": "/a"});
        let user = json!({"token": "t", "tokenFile": "/b", "exec": {"command": "c"}});
        assert_eq!(
            current(document("c", &cluster, &user).to_string().as_bytes()),
            Some((json!({"server": "https://c"}), json!({"token": "t"})))
        );
    }
}
