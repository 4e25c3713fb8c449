//! Leader election.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Error, Options};

const DURATION_SECONDS: u64 = 30;
/// The lease is renewed this long before it ends, so every ten seconds.
const GRACE_SECONDS: u64 = 20;
/// A leader that has seen no renewal for this long stops, before anybody else may start.
const PATIENCE: Duration = Duration::from_secs(22);
const PAUSE: Duration = Duration::from_secs(3);

/// The lease, while this process holds it.
pub(crate) struct Leadership {
    manager: LeaseManager,
    leases: Api<Lease>,
    name: String,
}

impl Leadership {
    /// Waits until the lease is ours.
    pub async fn win(client: &Client, options: &Options) -> Result<Self, Error> {
        // Controllers that share a fleet lead their own shares.
        let share = [&options.namespace, &options.watch_filter]
            .map(|part| part.as_deref().unwrap_or_default());
        let name = match share {
            ["", ""] => "keyway".into(),
            _ => {
                let digest = keyway_sandbox::digest(share.join("/").as_bytes());
                format!(
                    "keyway-{}",
                    digest
                        .chars()
                        .skip("sha256:".len())
                        .take(12)
                        .collect::<String>()
                )
            }
        };
        let manager = LeaseManagerBuilder::new(client.clone(), &name)
            .with_namespace(&options.controller_namespace)
            .with_duration(DURATION_SECONDS)
            .with_grace(GRACE_SECONDS)
            .build()
            .await
            .map_err(|error| Error::Lease(error.to_string()))?;
        tracing::info!(lease = name, "waiting to become the leader");
        until(&manager, true).await;
        Ok(Self {
            manager,
            leases: Api::namespaced(client.clone(), &options.controller_namespace),
            name,
        })
    }

    /// Renews the lease, and returns once it is lost or may be.
    pub async fn lost(&self) {
        tokio::select! {
            () = until(&self.manager, false) => {}
            () = self.renewals_stop() => {}
        }
    }

    /// Lets the next leader start at once.
    pub async fn resign(self) {
        if !matches!(
            tokio::time::timeout(PAUSE, self.manager.release()).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("cannot hand the lease back; the next leader waits until it ends");
        }
    }

    /// The manager cannot tell while the API server is out of reach.
    async fn renewals_stop(&self) {
        let (mut renewed, mut deadline) = (None, Instant::now() + PATIENCE);
        loop {
            let asked = Instant::now();
            let heartbeat = async {
                sleep(PAUSE).await;
                self.leases.get(&self.name).await
            };
            let Ok(answer) = timeout_at(deadline, heartbeat).await else {
                return;
            };
            let time = answer.ok().and_then(|lease| lease.spec?.renew_time);
            if time.is_some() && time != renewed {
                (renewed, deadline) = (time, asked + PATIENCE);
            }
        }
    }
}

async fn until(manager: &LeaseManager, leading: bool) {
    loop {
        match manager.changed().await {
            Ok(state) if state == leading => return,
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot read or renew the lease, and will try again");
                sleep(PAUSE).await;
            }
        }
    }
}
