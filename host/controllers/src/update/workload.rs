//! The way to a workload cluster's API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use keyway_engine::Fault;
use kube::{Client, Config};

use crate::context::Context;
use crate::job::fetch;
use crate::runtime::Key;

const PATIENCE: Duration = Duration::from_secs(15);

/// A client made from the kubeconfig that Cluster API keeps for the Cluster.
pub(super) async fn client(cx: &Context, cluster: &Key) -> Result<Client, Fault> {
    let name = cluster.sibling(format!("{}-kubeconfig", cluster.name));
    let secret = fetch::<Secret>(cx, &name).await?;
    let stored = secret.and_then(|secret| secret.data?.remove("value"));
    let config = config(&stored.unwrap_or_default().0).await;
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

async fn config(kubeconfig: &[u8]) -> Option<Config> {
    let mut config = keyway_api::workload_config(kubeconfig).await?;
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
