//! The way to the management cluster.

use kube::Config;
use kube::config::{InferConfigError, Kubeconfig};

/// The Pod's or the kubeconfig's settings. `HTTPS_PROXY` is for downloads: the API server is
/// reached through a proxy only if the kubeconfig names one.
pub async fn management_config() -> Result<Config, InferConfigError> {
    let mut config = Config::infer().await?;
    if !Kubeconfig::read().is_ok_and(|kubeconfig| names_a_proxy(&kubeconfig)) {
        config.proxy_url = None;
    }
    Ok(config)
}

fn names_a_proxy(kubeconfig: &Kubeconfig) -> bool {
    let proxy = || {
        let current = kubeconfig.current_context.as_ref()?;
        let context = kubeconfig.contexts.iter().find(|c| c.name == *current)?;
        let name = &context.context.as_ref()?.cluster;
        let cluster = kubeconfig.clusters.iter().find(|c| c.name == *name)?;
        cluster.cluster.as_ref()?.proxy_url.as_ref()
    };
    proxy().is_some_and(|url| !url.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_current_contexts_proxy_counts() {
        let with_context = |name: &str| {
            let text = format!(
                "current-context: {name}
contexts: [{{name: near, context: {{cluster: a}}}}, {{name: far, context: {{cluster: b}}}}]
clusters: [{{name: a, cluster: {{}}}}, {{name: b, cluster: {{proxy-url: 'http://proxy.example'}}}}]"
            );
            names_a_proxy(&Kubeconfig::from_yaml(&text).unwrap())
        };
        assert_eq!(["near", "far", "x"].map(with_context), [false, true, false]);
    }
}
