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

/// This process's bid for the lease, and then its hold on it.
pub(crate) struct Leadership {
    manager: LeaseManager,
    leases: Api<Lease>,
    name: String,
}

impl Leadership {
    /// Makes the provider's lease, if there is none yet.
    pub async fn stand(client: &Client, provider: &str, options: &Options) -> Result<Self, Error> {
        let share = [&options.namespace, &options.watch_filter].map(Option::as_deref);
        let name = lease_name(provider, share);
        let manager = LeaseManagerBuilder::new(client.clone(), &name)
            .with_namespace(&options.controller_namespace)
            .with_duration(DURATION_SECONDS)
            .with_grace(GRACE_SECONDS)
            .build()
            .await
            .map_err(|error| Error::Lease(error.to_string()))?;
        Ok(Self {
            manager,
            leases: Api::namespaced(client.clone(), &options.controller_namespace),
            name,
        })
    }

    /// Waits until the lease is ours.
    pub async fn won(&self) {
        tracing::info!(lease = self.name, "waiting to become the leader");
        until(&self.manager, true).await;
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

/// Controllers that share a fleet, by namespace and watch filter, lead their own shares.
fn lease_name(provider: &str, share: [Option<&str>; 2]) -> String {
    if share == [None, None] {
        return provider.into();
    }
    let digest = keyway_sandbox::digest(share.map(Option::unwrap_or_default).join("/").as_bytes());
    format!("{provider}-{:.12}", digest.trim_start_matches("sha256:"))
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_share_of_a_fleet_has_a_lease_of_its_own() {
        let parts = [None, Some("a"), Some("b"), Some("ab")];
        let shares = parts.map(|namespace| parts.map(|filter| [namespace, filter]));
        let names = shares
            .as_flattened()
            .iter()
            .map(|share| lease_name("keyway", *share));
        assert_eq!(names.collect::<BTreeSet<_>>().len(), 16);
        assert_eq!(lease_name("keyway", [None, None]), "keyway");
    }
}
