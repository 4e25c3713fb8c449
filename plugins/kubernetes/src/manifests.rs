//! The static pods of a control plane.

use keyway_sdk::{Changes, Machine, Result, Version};

pub const FOLDER: &str = "/etc/kubernetes/manifests";
/// Holds kubeadm's backups, each named with its time.
const BACKUPS: &str = "/etc/kubernetes/tmp";
const BACKUP: &str = "kubeadm-backup-manifests-";

/// The version of an image of Kubernetes, whose tag has `_` for `+`.
pub fn version_of(image: &str) -> Option<Version> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    Version::parse(&tag.replace('_', "+"))
}

/// `None` on a worker.
pub fn api_server_version(machine: &dyn Machine) -> Result<Option<Version>> {
    let [manifest] = machine.read([&format!("{FOLDER}/kube-apiserver.yaml")])?;
    let manifest = manifest.unwrap_or_default();
    let mut words = manifest
        .split_whitespace()
        .zip(manifest.split_whitespace().skip(1));
    Ok(words.find_map(|(key, image)| {
        version_of(image).filter(|_| key == "image:" && image.contains("kube-apiserver"))
    }))
}

/// kubeadm moves a manifest to its backup before it moves the new one in. Killed between the
/// two, it leaves a component out and refuses to run again. Says whether any was put back.
pub fn restore_lost(machine: &dyn Machine, out: &mut Changes) -> Result<bool> {
    let [present, backups] = machine
        .list([FOLDER, BACKUPS])?
        .map(Option::unwrap_or_default);
    let Some(newest) = backups.iter().filter(|name| name.starts_with(BACKUP)).max() else {
        return Ok(false);
    };
    let backup = format!("{BACKUPS}/{newest}");
    let [saved] = machine.list([&backup])?.map(Option::unwrap_or_default);
    let lost: Vec<_> = saved
        .iter()
        .filter(|name| !present.contains(name))
        .collect();
    for name in &lost {
        if let [Some(manifest)] = machine.read([&format!("{backup}/{name}")])? {
            machine.log(&format!(
                "putting back {name}, which an interrupted upgrade took away"
            ));
            out.write_secret(&format!("{FOLDER}/{name}"), manifest);
        }
    }
    Ok(!lost.is_empty())
}
