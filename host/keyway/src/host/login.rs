//! How the command line logs in: with the manifests' credentials, and with the user's SSH agent.

use keyway_api::KKHostSpec;
use keyway_artifacts::LocalFiles;
use keyway_engine::Fault;
use keyway_ssh::Target;

use crate::inventory::Inventory;

/// The way to a host, for work that needs no more than a login.
pub async fn login_target(host: &KKHostSpec, inventory: &Inventory) -> Result<Target, Fault> {
    let manifests = &inventory.manifests;
    let mut target = keyway_jobs::target(
        &host.host,
        Some(inventory.shared_auth()),
        &host.seen_keys,
        &manifests.secrets,
        &LocalFiles::Anywhere,
    )
    .await?;
    offer_agent(&mut target);
    Ok(target)
}

/// The agent serves each hop that has no key of its own. A password may be for sudo alone.
pub fn offer_agent(target: &mut Target) {
    let login = &mut target.login;
    if login.private_key.is_none() {
        login.agent = std::env::var_os("SSH_AUTH_SOCK")
            .filter(|path| !path.is_empty())
            .map(Into::into);
    }
    if let Some(bastion) = &mut target.bastion {
        offer_agent(bastion);
    }
}
