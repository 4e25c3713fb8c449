//! What dpkg has installed.

use std::collections::BTreeSet;

use keyway_sdk::{Command, Machine, Problem, Result};

pub const LIST: &str = "dpkg-query --show";
pub const REMOVE: &str = "dpkg --remove";
pub const PURGE: &str = "dpkg --purge";
const FORMAT: &str = "--showformat=${Package}\\t${db:Status-Status}\\t${Version}\\t${Provides}\\t${Pre-Depends},${Depends}\\n";

/// dpkg's packages, in any state.
pub struct Database<'a>(Vec<Entry<'a>>);

struct Entry<'a> {
    name: &'a str,
    status: &'a str,
    version: &'a str,
    provides: &'a str,
    depends: &'a str,
}

impl<'a> Entry<'a> {
    fn answers_to(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.provides
            .split(',')
            .map(bare_name)
            .chain([self.name])
            .filter(|name| !name.is_empty())
    }

    fn is_unpacked(&self) -> bool {
        !matches!(self.status, "not-installed" | "config-files")
    }
}

/// `libc6` from ` libc6:any (>= 2.34)`.
fn bare_name(relation: &str) -> &str {
    relation
        .trim_start()
        .split([' ', ':'])
        .next()
        .unwrap_or_default()
}

/// The text that [`Database::parse`] reads.
pub fn listing(machine: &dyn Machine) -> Result<String> {
    let [listing] = machine.query([Command::new(LIST).arg(FORMAT)])?;
    if !listing.ok() {
        return Err(Problem::new(
            format!("dpkg cannot list its packages: {}", listing.complaint()),
            "repair dpkg, or set repository.type to the plugin for this system",
        ));
    }
    Ok(listing.stdout)
}

impl<'a> Database<'a> {
    pub fn parse(listing: &'a str) -> Self {
        let entry = |line: &'a str| {
            let mut fields = line.split('\t');
            let mut next = || fields.next();
            Some(Entry {
                name: next()?,
                status: next()?,
                version: next()?,
                provides: next()?,
                depends: next()?,
            })
        };
        Self(listing.lines().filter_map(entry).collect())
    }

    /// Whether `name` or `name=version` is installed, or provided by a package that is.
    pub fn satisfies(&self, wanted: &str) -> bool {
        let mut installed = self.0.iter().filter(|entry| entry.status == "installed");
        match wanted.split_once('=') {
            Some((name, version)) => {
                installed.any(|entry| entry.name == bare_name(name) && entry.version == version)
            }
            None => installed.any(|entry| entry.answers_to().any(|name| name == bare_name(wanted))),
        }
    }

    /// Whether a package was removed once, and left its configuration.
    pub fn has_configuration_of(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|entry| entry.name == name && entry.status == "config-files")
    }

    /// Splits those of `added` that dpkg knows into those that can go, and those that the
    /// other packages need.
    pub fn removable<'n>(&self, added: &[&'n str]) -> (Vec<&'n str>, Vec<&'n str>) {
        let known = |name: &&str| self.0.iter().any(|entry| entry.name == *name);
        let mut going: Vec<&str> = added.iter().copied().filter(known).collect();
        let mut kept = Vec::new();
        while let Some(at) = self.first_needed(&going) {
            kept.push(going.remove(at));
        }
        (going, kept)
    }

    fn first_needed(&self, going: &[&str]) -> Option<usize> {
        let unpacked = self.0.iter().filter(|entry| entry.is_unpacked());
        let (leaving, staying): (Vec<&Entry>, Vec<&Entry>) =
            unpacked.partition(|entry| going.contains(&entry.name));
        let offered: BTreeSet<&str> = staying
            .iter()
            .flat_map(|entry| entry.answers_to())
            .collect();
        let clauses = staying.iter().flat_map(|entry| entry.depends.split(','));
        let unmet = clauses.filter(|clause| {
            !clause
                .split('|')
                .any(|choice| offered.contains(bare_name(choice)))
        });
        let needed = unmet
            .flat_map(|clause| clause.split('|'))
            .find_map(|choice| {
                leaving
                    .iter()
                    .find(|entry| entry.answers_to().any(|name| name == bare_name(choice)))
            })?;
        going.iter().position(|&name| name == needed.name)
    }
}
