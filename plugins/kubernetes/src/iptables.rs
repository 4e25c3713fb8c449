//! Removes the chains of Kubernetes and its network plugins, and no other rule.

use keyway_sdk::{Changes, Command, Output};

use crate::network::matches;

/// A pod brings its own iptables, which may use either back end. The last two serve
/// systems that have no programs by back end.
pub const SAVE: [&str; 6] = [
    "iptables-nft-save", "ip6tables-nft-save", "iptables-legacy-save", "ip6tables-legacy-save",
    "iptables-save", "ip6tables-save",
];
pub const RESTORE: [&str; 6] = [
    "iptables-nft-restore --noflush", "ip6tables-nft-restore --noflush",
    "iptables-legacy-restore --noflush", "ip6tables-legacy-restore --noflush",
    "iptables-restore --noflush", "ip6tables-restore --noflush",
];
const CHAIN_NAMES: [&str; 7] = ["KUBE-*", "CNI-*", "cali-*", "FLANNEL-*", "CILIUM_*", "OLD_CILIUM_*", "ANTREA-*"];

/// The answers to [`SAVE`].
pub type Saved = [Output; 6];

struct Table<'a> {
    name: &'a str,
    /// Only those with one of [`CHAIN_NAMES`].
    chains: Vec<&'a str>,
    /// Without their `-A`.
    rules: Vec<&'a str>,
}

/// Each back end's command for changes, with its tables.
fn back_ends(saved: &Saved) -> impl Iterator<Item = (&'static str, Vec<Table<'_>>)> {
    let named = saved.iter().take(4).any(|answer| !answer.not_found());
    RESTORE.into_iter().zip(saved).take(if named { 4 } else { 6 }).map(|(restore, saved)| (restore, tables(&saved.stdout)))
}

fn tables(saved: &str) -> Vec<Table<'_>> {
    let mut tables: Vec<Table> = Vec::new();
    for line in saved.lines() {
        if let Some(name) = line.strip_prefix('*') {
            tables.push(Table { name, chains: Vec::new(), rules: Vec::new() });
        } else if let Some(table) = tables.last_mut() {
            let chain = line.strip_prefix(':').and_then(|declaration| declaration.split(' ').next());
            table.chains.extend(chain.filter(|chain| matches(&CHAIN_NAMES, chain)));
            table.rules.extend(line.strip_prefix("-A "));
        }
    }
    tables
}

fn key(restore: &str, table: &Table, chain: &str) -> String {
    let family = if restore.starts_with("ip6") { "ip6" } else { "ip" };
    format!("chain {family} {} {chain}", table.name)
}

/// A line for each chain that reset might take for the cluster's.
pub fn keys(saved: &Saved) -> Vec<String> {
    let mut keys = Vec::new();
    for (restore, tables) in back_ends(saved) {
        for table in &tables {
            keys.extend(table.chains.iter().map(|chain| key(restore, table, chain)));
        }
    }
    keys
}

pub fn clear(saved: &Saved, is_new: &dyn Fn(&str) -> bool, out: &mut Changes) {
    for (restore, tables) in back_ends(saved) {
        let mut script = String::new();
        for mut table in tables {
            let mut chains = std::mem::take(&mut table.chains);
            chains.retain(|chain| is_new(&key(restore, &table, chain)));
            if !chains.is_empty() {
                script.push_str(&removal(&table, &chains.into_iter().collect()));
            }
        }
        if !script.is_empty() {
            out.run(restore, Command::new(restore).arg("--wait").stdin(script));
        }
    }
}

/// One transaction that deletes the chains and the rules that lead to them.
fn removal(table: &Table, chains: &std::collections::BTreeSet<&str>) -> String {
    let mut script = format!("*{}\n", table.name);
    for rule in &table.rules {
        let mut from_end = rule.rsplit(' ');
        let (target, verb) = (from_end.next().unwrap_or_default(), from_end.next());
        let leads_there = matches!(verb, Some("-j" | "-g")) && chains.contains(target);
        let is_calicos = rule.contains(" --comment \"cali:");
        let goes_with_its_chain = rule.split(' ').next().is_some_and(|chain| chains.contains(chain));
        if (leads_there || is_calicos) && !goes_with_its_chain {
            script.push_str(&format!("-D {rule}\n"));
        }
    }
    for verb in ["-F", "-X"] {
        script.extend(chains.iter().map(|chain| format!("{verb} {chain}\n")));
    }
    script + "COMMIT\n"
}
