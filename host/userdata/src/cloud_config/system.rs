//! The modules for mounts, the host name, certificates and time.

use std::collections::HashMap;

use crate::Error;
use crate::action::{Action, DEFAULT_MODE, Mount, Ntp, Write};
use crate::field::{Field, Keys};
use crate::limits::Budget;

const FSTAB_DEFAULTS: [&str; 4] = ["auto", "defaults,nofail,_netdev", "0", "2"];
const NTP_CLIENTS: [&str; 3] = ["chrony", "systemd-timesyncd", "ntp"];

pub fn mounts(modules: &Keys, budget: &mut Budget) -> Result<Vec<Action>, Error> {
    let defaults = modules.get("mount_default_fields").list();
    let defaults: Vec<_> = defaults.iter().take(6).map(Field::line).collect();
    let mut mounts = Vec::new();
    // An entry with no mount point cancels the earlier ones of its device.
    let mut cancelled_before = HashMap::new();
    for entry in modules.get("mounts").list() {
        let fields = entry.list();
        if fields.len() > 6 {
            entry.refuse("has more than the six fields of fstab");
        }
        let Some(device) = fields.first().and_then(device) else {
            continue;
        };
        let Some(folder) = fields.get(1).filter(|folder| !folder.is_empty()) else {
            cancelled_before.insert(device, mounts.len());
            continue;
        };
        let mut position = 1;
        let rest = FSTAB_DEFAULTS.map(|usual| {
            position += 1;
            let given = fields.get(position).and_then(Field::line);
            given
                .or_else(|| defaults.get(position)?.clone())
                .unwrap_or_else(|| usual.to_owned())
        });
        // The defaults are copied for each entry, so the size of the document does not bound them.
        budget.spend(rest.iter().map(String::len).sum())?;
        let folder = if rest[0] == "swap" {
            Some("none".to_owned())
        } else {
            folder.path()
        };
        mounts.extend(folder.map(|folder| Mount {
            device,
            folder,
            rest,
        }));
    }
    let stands = |(index, mount): &(usize, Mount)| {
        cancelled_before
            .get(&mount.device)
            .is_none_or(|end| index >= end)
    };
    Ok(mounts
        .into_iter()
        .enumerate()
        .filter(stands)
        .map(|(_, mount)| Action::Mount(mount))
        .collect())
}

fn device(field: &Field) -> Option<String> {
    let name = field.clone().required().line()?;
    if name.trim_start_matches("/dev/").starts_with("ephemeral")
        || ["ami", "root", "swap"].contains(&name.as_str())
    {
        return field.wrong("is a cloud's name for a disk: give a path, LABEL= or UUID=");
    }
    if name.starts_with(['-', '#']) {
        return field.wrong("is not a device");
    }
    let kernel_name = ["sd", "vd", "hd", "xvd", "sr", "nvme"]
        .iter()
        .any(|p| name.starts_with(p))
        && name.chars().all(|c| c.is_ascii_alphanumeric());
    Some(if kernel_name {
        format!("/dev/{name}")
    } else {
        name
    })
}

pub fn hostname(modules: &Keys) -> Vec<Action> {
    let field = modules.get("hostname");
    let preserve = modules.is_true("preserve_hostname");
    let Some(name) = field.text().filter(|_| !preserve) else {
        return Vec::new();
    };
    let short = name.split('.').next().unwrap_or_default();
    let valid = short.starts_with(|c: char| c.is_ascii_alphanumeric())
        && short.len() <= 63
        && short.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !valid {
        field.refuse("is not a valid host name");
    }
    vec![
        Action::Write(Write::new(
            "/etc/hostname",
            format!("{short}\n"),
            DEFAULT_MODE,
        )),
        Action::Hostname(short.to_owned()),
    ]
}

pub fn certificates(module: &Field) -> Option<Action> {
    module.map(|keys| {
        let remove = keys.either("remove_defaults", "remove-defaults");
        if remove.flag() == Some(true) {
            remove.refuse("is not supported");
        }
        let certificate = |item: &Field| {
            let text = item
                .text()
                .filter(|text| text.contains("-----BEGIN CERTIFICATE-----"));
            text.or_else(|| item.wrong("must be a PEM certificate"))
        };
        let trusted = keys.get("trusted").one_or_more();
        let trusted: Vec<_> = trusted.iter().filter_map(certificate).collect();
        (!trusted.is_empty()).then_some(Action::TrustCertificates(trusted))
    })
}

pub fn ntp(module: &Field) -> Option<Action> {
    module.map(|keys| {
        let names = |key| {
            keys.get(key)
                .list()
                .iter()
                .filter_map(Field::name)
                .collect()
        };
        let field = keys.get("ntp_client");
        let client = field.text().filter(|client| client != "auto");
        if client
            .as_deref()
            .is_some_and(|client| !NTP_CLIENTS.contains(&client))
        {
            field.refuse("must be auto, chrony, systemd-timesyncd or ntp");
        }
        let ntp = Ntp {
            client,
            servers: names("servers"),
            pools: names("pools"),
        };
        let enabled = keys.get("enabled").flag().unwrap_or(!module.is_empty());
        enabled.then_some(Action::Ntp(ntp))
    })
}

pub fn timezone(module: &Field) -> Option<Action> {
    let zone = module.line()?;
    if !zone
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c))
    {
        return module.wrong("must be a zone such as Europe/Paris");
    }
    Some(Action::Timezone(zone))
}
