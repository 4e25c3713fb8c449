//! The `repository` plugin for Fedora, Red Hat Enterprise Linux and their kin.

mod database;
mod dnf;
mod install;
mod record;
#[cfg(test)]
mod tests;

use keyway_sdk::model::PROXY_SECRET;
use keyway_sdk::{
    Capabilities, Changes, Command, Context, Description, Machine, NoSettings, Plugin, Resolution,
    Result, Role, description, package_lock, packages, strings,
};

use crate::record::Record;

/// What is installed when the operator sets `iso` and names no packages.
const USUAL: [&str; 7] = [
    "socat",
    "conntrack-tools",
    "ipset",
    "ebtables",
    "chrony",
    "ipvsadm",
    "openssl",
];

struct Rpm;
keyway_sdk::export!(Rpm);

type Cx = Context<NoSettings>;

impl Plugin for Rpm {
    type Settings = NoSettings;

    fn describe() -> Description {
        let queries = [
            &database::QUERIES[..],
            &dnf::QUERIES,
            &package_lock::QUERIES,
            &[packages::NOW, packages::ISO_MOUNTED],
        ];
        Description {
            os_releases: strings(&[
                "rhel",
                "fedora",
                "centos",
                "amzn",
                "ol",
                "openEuler",
                "kylin",
            ]),
            capabilities: Capabilities {
                query: strings(&queries.concat()),
                run: strings(
                    &[
                        &dnf::RUNS[..],
                        &[database::ERASE, packages::MOUNT, packages::UNMOUNT],
                    ]
                    .concat(),
                ),
                env: strings(&["LC_ALL", "no_proxy"]),
                read: strings(&dnf::CONFIGURATIONS),
                write: strings(&[packages::FOLDER, dnf::SOURCES, dnf::KEYS]),
                sites: strings(&["github.com"]),
                secrets: strings(&[PROXY_SECRET]),
                ..Capabilities::default()
            },
            ..description!("rpm", Role::Repository)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        packages::resolve(cx, "rpm")
    }

    fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        for source in packages::sources(cx)? {
            dnf::write_source(source, out);
        }
        if cx.round == install::AFTERWARDS {
            return install::record_keys(machine, out);
        }
        let missing = database::missing(machine, packages::wanted(cx, "rpm", &USUAL)?)?;
        if missing.is_empty() {
            Ok(())
        } else {
            install::install(cx, machine, &missing, out)
        }
    }

    fn reset(_cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        let Some(mut record) = Record::read(machine)? else {
            return Ok(());
        };
        package_lock::wait(machine, &database::LOCKS)?;
        let installed = database::installed(machine)?;
        record.close(&installed);
        record.added.retain(|name| installed.contains(name));
        let removable = database::removable(machine, record.added)?;
        if !removable.is_empty() {
            out.run(
                "erase",
                Command::new(database::ERASE)
                    .args(removable)
                    .timeout(packages::TIMEOUT_SECONDS),
            );
        }
        Ok(())
    }
}
