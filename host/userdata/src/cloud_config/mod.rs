//! cloud-config, as actions in the order in which cloud-init runs its modules.

mod files;
mod system;
mod users;

use serde_json::Value;

use crate::action::{Action, Commands};
use crate::field::{self, DESTROYS_DATA, Field, Keys};
use crate::limits::Budget;
use crate::{Error, Problem, decode, quote, yaml};

/// Modules that Keyway lacks, and that do nothing when they are false.
const FINE_WHEN_OFF: [&str; 7] = [
    "disable_root",
    "manage_etc_hosts",
    "package_reboot_if_required",
    "package_update",
    "package_upgrade",
    "resize_rootfs",
    "ssh_deletekeys",
];

pub fn read(
    document: &[u8],
    budget: &mut Budget,
    problems: &mut Vec<Problem>,
) -> Result<Vec<Action>, Error> {
    // `#cloud-config-archive` and `#cloud-config-jsonp` are other formats.
    if decode::after_prefix(document, "#cloud-config-").is_some() {
        return Err(Error::UnknownFormat);
    }
    let tree = yaml::parse(decode::text(document)?)?;
    field::read(&tree, problems, |root| {
        root.map(|modules| in_order(modules, budget))
    })
}

fn in_order(modules: &Keys, budget: &mut Budget) -> Result<Vec<Action>, Error> {
    for module in ["disk_setup", "fs_setup"] {
        modules.get(module).refuse_unless_empty(DESTROYS_DATA);
    }
    for module in FINE_WHEN_OFF.map(|name| modules.get(name)) {
        if module.value != false {
            module.refuse_unless_empty("is not supported");
        }
    }
    let files = files::read(&modules.get("write_files"), budget)?;
    let mut actions = Vec::new();
    actions.extend(commands(modules, "bootcmd"));
    actions.extend(files.early);
    actions.extend(system::mounts(modules, budget)?);
    actions.extend(system::hostname(modules));
    actions.extend(system::certificates(
        &modules.either("ca_certs", "ca-certs"),
    ));
    actions.extend(users::groups(&modules.get("groups")));
    actions.extend(users::users(&modules.get("users")));
    actions.extend(system::ntp(&modules.get("ntp")));
    actions.extend(system::timezone(&modules.get("timezone")));
    actions.extend(files.deferred);
    actions.extend(commands(modules, "runcmd"));
    Ok(actions)
}

/// All items make one script, with no `set -e`.
fn commands(modules: &Keys, name: &'static str) -> Option<Action> {
    let lines: Vec<_> = modules
        .get(name)
        .list()
        .iter()
        .filter_map(command)
        .collect();
    (!lines.is_empty()).then(|| {
        Action::Run(Commands {
            name,
            interpreter: vec!["/bin/sh".to_owned()],
            script: format!("#!/bin/sh\n{}\n", lines.join("\n")).into_bytes(),
        })
    })
}

fn command(item: &Field) -> Option<String> {
    match item.value {
        Value::Null | Value::String(_) => item.scalar(),
        Value::Array(_) => {
            let word = |word: &Field| match word.value {
                Value::Object(_) => must_be_quoted(word),
                _ => Some(quote::word(word.scalar().as_deref().unwrap_or("None"))),
            };
            Some(
                item.list()
                    .iter()
                    .filter_map(word)
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        }
        _ => must_be_quoted(item),
    }
}

fn must_be_quoted(item: &Field) -> Option<String> {
    item.refuse("is not text to YAML: put it in quotes");
    None
}
