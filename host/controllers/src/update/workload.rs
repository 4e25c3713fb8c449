//! The way to a workload cluster's API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use keyway_engine::Fault;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::context::Context;
use crate::job::fetch;
use crate::runtime::Key;

const PATIENCE: Duration = Duration::from_secs(15);

/// A client made from the kubeconfig that Cluster API keeps for the Cluster.
pub(super) async fn client(cx: &Context, cluster: &Key) -> Result<Client, Fault> {
    let name = cluster.sibling(format!("{}-kubeconfig", cluster.name));
    let secret = fetch::<Secret>(cx, &name).await?;
    let text = secret.and_then(|secret| String::from_utf8(secret.data?.remove("value")?.0).ok());
    // The parser's own errors quote the text, which holds a key.
    let config = config(&text.unwrap_or_default()).await;
    config
        .and_then(|config| config.try_into().ok())
        .ok_or_else(|| {
            Fault::new(
                "KubeconfigUnusable",
                format!("Secret {name} is missing, or has no usable kubeconfig under `value`"),
                "check the control plane, which writes it; certificates and tokens must be inline",
            )
        })
}

/// Whoever writes that Secret must not get the controller to run a program or to send a file.
async fn config(text: &str) -> Option<Config> {
    let mut file = Kubeconfig::from_yaml(text).ok()?;
    let mut has_proxy = false;
    for cluster in file
        .clusters
        .iter_mut()
        .flat_map(|named| &mut named.cluster)
    {
        cluster.certificate_authority = None;
        has_proxy |= cluster.proxy_url.is_some();
    }
    for user in file
        .auth_infos
        .iter_mut()
        .flat_map(|named| &mut named.auth_info)
    {
        *user = AuthInfo {
            token: user.token.take(),
            client_certificate_data: user.client_certificate_data.take(),
            client_key_data: user.client_key_data.take(),
            ..AuthInfo::default()
        };
    }
    let options = KubeConfigOptions::default();
    let mut config = Config::from_custom_kubeconfig(file, &options).await.ok()?;
    // The controller's own proxy is for downloads.
    config.proxy_url.take_if(|_| !has_proxy);
    config.connect_timeout = Some(PATIENCE);
    config.read_timeout = Some(PATIENCE);
    // A disruption budget refuses with 429, which is to be reported and not retried in silence.
    config.default_retry = false;
    Some(config)
}

pub(super) fn unreachable(error: kube::Error) -> Fault {
    Fault::new(
        "WorkloadAPIFailed",
        format!("a request to the workload cluster failed: {error}"),
        "check its API server, and that the controller can reach it",
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_kubeconfig_can_name_no_program_and_no_file() {
        let user = json!({
            "token": "inline",
            "tokenFile": "/missing/token",
            "client-key": "/missing/key",
            "exec": {"command": "/missing/program"},
        });
        let cluster =
            json!({"server": "https://127.0.0.1:1", "certificate-authority": "/missing/ca"});
        let file = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        });
        let config = config(&file.to_string()).await.unwrap();
        let user = config.auth_info;
        assert!(user.token.is_some() && config.root_cert.is_none());
        assert!(user.exec.is_none() && user.token_file.is_none() && user.client_key.is_none());
    }
}
