//! The management cluster, for commands that only read from it.

use anyhow::anyhow;
use keyway_controllers::management_config;
use kube::Client;

/// Which namespace to look in.
#[derive(clap::Args)]
#[group(id = "management")]
pub struct Options {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Options {
    /// A client whose default namespace is the chosen one.
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let mut config = management_config().await.map_err(|_| {
            anyhow!(
                "there is no usable kubeconfig. To fix: set KUBECONFIG to the management cluster's"
            )
        })?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Client::try_from(config).map_err(unreadable)
    }
}

/// The error for a request that failed.
pub fn unreadable(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "cannot read from the management cluster: {error}. To fix: check KUBECONFIG, and your rights in that namespace"
    )
}
