//! The way to a workload cluster, from the Secret `<cluster>-kubeconfig`.

use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};

/// A kubeconfig's settings, less all that would run a program or read a file: whoever writes the
/// Secret must not get a controller to do that. A failure has no cause, which could quote a key.
pub async fn workload_config(kubeconfig: &[u8]) -> Option<Config> {
    let mut file = Kubeconfig::from_yaml(str::from_utf8(kubeconfig).ok()?).ok()?;
    let mut has_proxy = false;
    for cluster in file.clusters.iter_mut().flat_map(|it| &mut it.cluster) {
        cluster.certificate_authority = None;
        has_proxy |= cluster.proxy_url.is_some();
    }
    for user in file.auth_infos.iter_mut().flat_map(|it| &mut it.auth_info) {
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
    Some(config)
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use serde_json::{Value, json};

    use super::*;

    async fn config(mut cluster: Value, user: Value) -> Config {
        cluster["server"] = json!("https://cluster.example");
        let file = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        });
        workload_config(file.to_string().as_bytes()).await.unwrap()
    }

    #[tokio::test]
    async fn a_kubeconfig_can_name_no_program_and_no_file() {
        let user = json!({
            "token": "inline",
            "tokenFile": "/missing/token",
            "client-key": "/missing/key",
            "exec": {"command": "/missing/program"},
        });
        let config = config(json!({"certificate-authority": "/missing/ca"}), user).await;
        let user = config.auth_info;
        assert!(user.token.is_some() && config.root_cert.is_none());
        assert!(user.exec.is_none() && user.token_file.is_none() && user.client_key.is_none());
    }

    #[tokio::test]
    async fn only_the_kubeconfigs_own_proxy_is_used() {
        // A test cannot change its own environment, so it runs itself again.
        if env::var_os("HTTPS_PROXY").is_none() {
            let mut again = Command::new(env::current_exe().unwrap());
            again.env("HTTPS_PROXY", "http://downloads.example");
            let ran = again.arg("own_proxy_is_used").output().unwrap();
            let report = String::from_utf8_lossy(&ran.stdout);
            return assert!(report.contains("ok. 1 passed"), "{report}");
        }
        assert_eq!(config(json!({}), json!({})).await.proxy_url, None);
        let own = config(json!({"proxy-url": "http://own.example"}), json!({})).await;
        assert_eq!(own.proxy_url.unwrap().host(), Some("own.example"));
    }
}
