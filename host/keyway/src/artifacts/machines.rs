//! The kinds of machine that a folder must serve.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use keyway_engine::{Engine, Fault};
use keyway_jobs::ARCHITECTURES;

use super::Options;
use super::front::PullFront;
use crate::host::login_target;
use crate::inventory::Inventory;

/// An os-release. It is empty where it does not matter.
pub type System = BTreeMap<String, String>;

/// An architecture, and a system on it.
pub type Kind = (String, System);

/// Reads the value of `--os`.
pub fn system(text: &str) -> Result<System, &'static str> {
    let parts = text
        .split_once(':')
        .filter(|(id, version)| !id.is_empty() && !version.is_empty());
    let (id, version) =
        parts.ok_or("give ID and VERSION_ID from /etc/os-release, as in debian:12")?;
    Ok([
        ("ID".into(), id.into()),
        ("VERSION_ID".into(), version.into()),
    ]
    .into())
}

/// The kinds that the options name, else those of the hosts. A host is asked only for what
/// neither the options nor the manifests tell.
pub async fn kinds(
    options: &Options,
    inventory: &Inventory,
    engine: &Engine,
    front: &Arc<PullFront>,
) -> Result<BTreeSet<Kind>, Fault> {
    let has_iso = (inventory.machines()?.iter())
        .any(|machine| !["", "none"].contains(&machine.repository.iso.as_str()));
    let lacks_system = has_iso && options.systems.is_empty();
    let mut architectures = options.architectures.clone();
    let mut kinds = BTreeSet::new();
    if architectures.is_empty() {
        let mut unknown = Vec::new();
        for name in inventory.hosts.keys() {
            match &inventory.host(name)?.host.arch {
                arch if arch.is_empty() || lacks_system => unknown.push(name),
                arch => architectures.push(arch.clone()),
            }
        }
        let looks = unknown
            .iter()
            .map(|name| look_at(name, inventory, engine, front));
        join_all(looks)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        for facts in front.take_seen() {
            architectures.push(facts.arch.clone());
            if lacks_system {
                kinds.insert((facts.arch, facts.os_release));
            }
        }
    } else if lacks_system {
        let cause = "a template names a package ISO, which depends on the machines' system";
        return Err(Fault::new(
            "SystemUnknown",
            cause,
            "give `--os`, or leave `--arch` out",
        ));
    }

    if let Some(arch) = architectures
        .iter()
        .find(|arch| !ARCHITECTURES.contains(&arch.as_str()))
    {
        let cause = format!("a host has the architecture {arch:?}, which Keyway does not support");
        return Err(Fault::new(
            "ArchUnknown",
            cause,
            "leave that host out, or give `--arch`",
        ));
    }
    for arch in architectures.iter().filter(|_| !lacks_system) {
        let unstated = options.systems.is_empty().then(System::new);
        let systems = options.systems.iter().cloned().chain(unstated);
        kinds.extend(systems.map(|system| (arch.clone(), system)));
    }
    if kinds.is_empty() {
        return Err(Fault::new(
            "NoHosts",
            "the manifests have no host",
            "give `--arch`",
        ));
    }
    Ok(kinds)
}

async fn look_at(
    name: &str,
    inventory: &Inventory,
    engine: &Engine,
    front: &Arc<PullFront>,
) -> Result<(), Fault> {
    let look = async {
        let spec = front.keys.host(name, inventory)?;
        let target = login_target(&spec, inventory).await?;
        let looked = engine.inspect(name, &target, front.clone()).await;
        looked.map_err(|failure| failure.fault)
    };
    look.await.map_err(|fault| Fault {
        cause: format!("cannot ask host {name} what machine it is: {}", fault.cause),
        remedy: format!("{}; or give `--arch`, and no host is asked", fault.remedy),
        ..fault
    })
}
