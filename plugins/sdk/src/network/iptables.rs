//! Removes chains by name, with the rules that lead to them, and no other rule.

use std::collections::BTreeSet;

use super::{Names, Record, matches};
use crate::{Changes, Command, Machine, Output, Result};

/// A pod brings its own iptables, which may use either back end. The last two serve
/// systems that have no programs by back end.
pub const SAVE: [&str; 6] = [
    "iptables-nft-save",
    "ip6tables-nft-save",
    "iptables-legacy-save",
    "ip6tables-legacy-save",
    "iptables-save",
    "ip6tables-save",
];
pub const RESTORE: [&str; 6] = [
    "iptables-nft-restore --noflush",
    "ip6tables-nft-restore --noflush",
    "iptables-legacy-restore --noflush",
    "ip6tables-legacy-restore --noflush",
    "iptables-restore --noflush",
    "ip6tables-restore --noflush",
];

/// The answers to [`SAVE`].
pub type Saved = [Output; 6];

/// The queries to begin with. [`complete`] takes their answers.
pub fn by_back_end() -> [&'static str; 4] {
    let [by_back_end @ .., _, _] = SAVE;
    by_back_end
}

/// Asks the plain programs only where there are no others, whose answers they would repeat.
pub fn complete(by_back_end: [Output; 4], machine: &dyn Machine) -> Result<Saved> {
    let [.., v4, v6] = SAVE;
    let [v4, v6] = if by_back_end.iter().all(Output::not_found) {
        machine.query([v4, v6].map(Command::new))?
    } else {
        Default::default()
    };
    let [nft_v4, nft_v6, legacy_v4, legacy_v6] = by_back_end;
    Ok([nft_v4, nft_v6, legacy_v4, legacy_v6, v4, v6])
}

struct Table<'a> {
    /// The command that changes it.
    restore: &'static str,
    name: &'a str,
    /// Only those with one of the names.
    chains: Vec<&'a str>,
    /// Without their `-A`.
    rules: Vec<&'a str>,
}

fn tables(saved: &Saved, names: Names) -> Vec<Table<'_>> {
    let mut tables: Vec<Table> = Vec::new();
    for (restore, saved) in RESTORE.into_iter().zip(saved) {
        for line in saved.stdout.lines() {
            if let Some(name) = line.strip_prefix('*') {
                tables.push(Table {
                    restore,
                    name,
                    chains: Vec::new(),
                    rules: Vec::new(),
                });
            } else if let Some(table) = tables.last_mut() {
                let chain = line
                    .strip_prefix(':')
                    .and_then(|declaration| declaration.split(' ').next());
                table
                    .chains
                    .extend(chain.filter(|chain| matches(names, chain)));
                table.rules.extend(line.strip_prefix("-A "));
            }
        }
    }
    tables
}

impl Table<'_> {
    fn key(&self, chain: &str) -> String {
        let family = if self.restore.starts_with("ip6") {
            "ip6"
        } else {
            "ip"
        };
        format!("chain {family} {} {chain}", self.name)
    }

    /// The lines that delete the chains, and each rule that names one of them or of the links.
    /// The rules that outlast them are added to `staying`.
    fn removal(&self, chains: &[&str], links: &[&str], staying: &mut Vec<String>) -> String {
        let mut going = BTreeSet::new();
        going.extend(chains.iter().copied());
        // Calico puts rules of its own, which it marks, into the built-in chains.
        let calico = chains.iter().any(|chain| chain.starts_with("cali-"));
        let mut script = String::new();
        for rule in &self.rules {
            let names_one = rule
                .split(' ')
                .zip(rule.split(' ').skip(1))
                .any(|pair| match pair {
                    ("-j" | "-g", target) => going.contains(target),
                    ("-i" | "-o", device) => links.contains(&device),
                    ("--comment", comment) => calico && comment.starts_with("\"cali:"),
                    _ => false,
                });
            let chain = rule.split(' ').next().unwrap_or_default();
            match (going.contains(chain), names_one) {
                (true, _) => {}
                (false, true) => script.push_str(&format!("-D {rule}\n")),
                (false, false) => staying.push(rule.to_string()),
            }
        }
        for verb in ["-F", "-X"] {
            script.extend(chains.iter().map(|chain| format!("{verb} {chain}\n")));
        }
        script
    }
}

/// A line for each chain with one of the names.
pub fn keys(saved: &Saved, names: Names) -> Vec<String> {
    let tables = tables(saved, names);
    tables
        .iter()
        .flat_map(|table| table.chains.iter().map(|chain| table.key(chain)))
        .collect()
}

/// Gives the rules that stay.
pub(super) fn clear(
    saved: &Saved,
    names: Names,
    links: &[&str],
    before: &Record,
    out: &mut Changes,
) -> Vec<String> {
    let mut staying = Vec::new();
    for table in tables(saved, names) {
        let chains: Vec<&str> = table
            .chains
            .iter()
            .copied()
            .filter(|chain| before.lacks(&table.key(chain)))
            .collect();
        let removal = table.removal(&chains, links, &mut staying);
        if !removal.is_empty() {
            let transaction = format!("*{}\n{removal}COMMIT\n", table.name);
            let id = format!("{} {}", table.restore, table.name);
            out.run(
                &id,
                Command::new(table.restore).arg("--wait").stdin(transaction),
            );
        }
    }
    staying
}
