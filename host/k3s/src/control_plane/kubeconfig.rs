//! The Secret `<cluster>-kubeconfig`: issued, renewed, and used.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use keyway_api::workload_config;
use kube::Client;
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::context::Result;
use crate::pki::{self, Identity};
use crate::secrets::{CLIENT_CA, SERVER_CA, Secrets, VALUE, entry, is_managed, put, required};

const ENDING: &str = "kubeconfig";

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
    let config = workload_config(required(&secret, VALUE)?).await;
    let client = config.and_then(|config| Client::try_from(config).ok());
    let cause = "it is no kubeconfig with a certificate or token inside. Delete it, and a new one is issued";
    Ok(client.ok_or_else(|| secrets.unusable(ENDING, cause))?)
}

fn issue(name: &str, endpoint: &str, authority: &[u8], administrator: &Identity) -> Value {
    let cluster = json!({"server": endpoint, "certificate-authority-data": BASE64_STANDARD.encode(authority)});
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(&administrator.certificate),
        "client-key-data": BASE64_STANDARD.encode(&administrator.key),
    });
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

fn is_due(text: &[u8], now: OffsetDateTime) -> bool {
    let file = Kubeconfig::from_yaml(&String::from_utf8_lossy(text)).unwrap_or_default();
    let users = file.auth_infos.into_iter();
    users
        .filter_map(|user| user.auth_info?.client_certificate_data)
        .filter_map(|encoded| BASE64_STANDARD.decode(encoded).ok())
        .any(|certificate| pki::is_due(&certificate, now))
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
}
