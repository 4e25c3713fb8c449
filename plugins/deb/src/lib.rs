//! The `repository` plugin for Debian, Ubuntu and their kin.

mod apt;
mod dpkg;
mod install;
#[cfg(test)]
mod tests;

use keyway_sdk::model::PROXY_SECRET;
use keyway_sdk::packages::{self, RECORD};
use keyway_sdk::{
    Capabilities, Changes, Command, Context, Description, Machine, NoSettings, Plugin, Resolution,
    Result, Role, description, package_lock, strings,
};

use crate::dpkg::Database;

/// What is installed when the operator sets `iso` and names no packages.
const USUAL: [&str; 6] = [
    "socat",
    "conntrack",
    "ipset",
    "ebtables",
    "chrony",
    "ipvsadm",
];

struct Deb;
keyway_sdk::export!(Deb);

type Cx = Context<NoSettings>;

impl Plugin for Deb {
    type Settings = NoSettings;

    fn describe() -> Description {
        Description {
            os_releases: strings(&["debian", "ubuntu"]),
            capabilities: Capabilities {
                query: strings(
                    &[
                        &[
                            dpkg::LIST,
                            apt::SIMULATE,
                            apt::INDEX_TIME,
                            packages::NOW,
                            packages::ISO_MOUNTED,
                        ][..],
                        &package_lock::QUERIES,
                    ]
                    .concat(),
                ),
                run: strings(&[
                    apt::UPDATE,
                    apt::INSTALL,
                    dpkg::PURGE,
                    dpkg::REMOVE,
                    packages::MOUNT,
                    packages::UNMOUNT,
                ]),
                env: strings(&[
                    "DEBIAN_FRONTEND",
                    "LC_ALL",
                    "NEEDRESTART_SUSPEND",
                    "no_proxy",
                ]),
                write: strings(&[packages::FOLDER, apt::SOURCES, apt::KEYS]),
                sites: strings(&["github.com"]),
                secrets: strings(&[PROXY_SECRET]),
                ..Capabilities::default()
            },
            ..description!("deb", Role::Repository)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        packages::resolve(cx, "deb")
    }

    fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        for source in packages::sources(cx)? {
            apt::write_source(source, out);
        }
        let mut missing = packages::wanted(cx, "deb", &USUAL)?;
        if missing.is_empty() {
            return Ok(());
        }
        let listing = dpkg::listing(machine)?;
        let database = Database::parse(&listing);
        missing.retain(|package| !database.satisfies(package));
        if missing.is_empty() {
            Ok(())
        } else {
            install::install(cx, machine, &database, &missing, out)
        }
    }

    fn reset(_cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        let [Some(record)] = machine.read([RECORD])? else {
            return Ok(());
        };
        package_lock::wait(machine, &apt::LOCKS)?;
        let added: Vec<(&str, &str)> = record
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();
        let names: Vec<&str> = added.iter().map(|&(_, name)| name).collect();
        let (removable, needed) = Database::parse(&dpkg::listing(machine)?).removable(&names);
        if !needed.is_empty() {
            machine.log(&format!(
                "keeping {}, which packages installed since need",
                needed.join(", ")
            ));
        }
        if removable.is_empty() {
            return Ok(());
        }
        let dpkg = |verb, names: &[&str]| {
            apt::unattended(
                Command::new(verb)
                    .arg("--force-remove-reinstreq")
                    .args(names.iter().copied()),
            )
        };
        out.run("remove", dpkg(dpkg::REMOVE, &removable));
        let purged: Vec<&str> = removable
            .into_iter()
            .filter(|&name| added.contains(&(install::NEW, name)))
            .collect();
        if !purged.is_empty() {
            out.run("purge", dpkg(dpkg::PURGE, &purged));
        }
        Ok(())
    }
}
