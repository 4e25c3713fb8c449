//! The way to the management cluster.

use kube::Config;
use kube::config::InferConfigError;

/// The Pod's or the kubeconfig's settings. `HTTPS_PROXY` is for downloads: as in a Pod, the API
/// server is reached without it.
pub async fn management_config() -> Result<Config, InferConfigError> {
    let mut config = Config::infer().await?;
    let variables =
        ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
    if variables.contains(&config.proxy_url) {
        config.proxy_url = None;
    }
    Ok(config)
}
