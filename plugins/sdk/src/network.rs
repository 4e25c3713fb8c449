//! Clears the devices, namespaces, routes, addresses and rules that programs leave in the kernel.
//!
//! A thing is removed only if it has one of the given names and was not there before.

mod addresses;
mod iptables;
mod ipvs;
mod node;
mod routes;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::addresses::{LIST as ADDRESSES, device_of, is_in_range};
pub use self::node::NodeLeftovers;
use crate::{Changes, Command, Context, Machine, Output, Result};

const LINKS: &str = "ip -o link show";
const NAMESPACES: &str = "ip netns list";
const TABLES: &str = "nft list tables";
const DELETE_LINK: &str = "ip link delete dev";
const DELETE_NAMESPACE: &str = "ip netns delete";
const DELETE_TABLE: &str = "nft delete table";

/// The queries that [`Leftovers`] needs among the capabilities.
pub fn queries() -> Vec<&'static str> {
    [&[LINKS, NAMESPACES, TABLES][..], &iptables::SAVE].concat()
}

/// The programs that [`Leftovers`] needs among the capabilities.
pub fn programs() -> Vec<&'static str> {
    [
        &[DELETE_LINK, DELETE_NAMESPACE, DELETE_TABLE][..],
        &iptables::RESTORE,
    ]
    .concat()
}

/// Names, in which a `*` at the end matches any text.
pub type Names = &'static [&'static str];

/// What a plugin's programs may leave behind.
pub struct Leftovers {
    /// A file of the plugin's own, for what the machine had before.
    pub record: &'static str,
    /// Devices. Rules that name one go with it.
    pub links: Names,
    pub namespaces: Names,
    /// Tables of nftables.
    pub tables: Names,
    /// Chains of iptables. Rules that lead to one go with it.
    pub chains: Names,
}

impl Leftovers {
    /// Records what the machine has already. Call it in `apply`, before any other change.
    pub fn record<S>(
        &self,
        cx: &Context<S>,
        machine: &dyn Machine,
        out: &mut Changes,
    ) -> Result<()> {
        if !self.is_recorded(cx, machine)? {
            let (listings, _) = Listings::take(machine, Vec::new())?;
            self.write_record(&listings, Vec::new(), out);
        }
        Ok(())
    }

    /// Removes what has come since. `before` is the record's content. Call it in `reset`, in a
    /// round after the programs have been stopped.
    pub fn clear(&self, machine: &dyn Machine, before: &str, out: &mut Changes) -> Result<()> {
        let (listings, _) = Listings::take(machine, Vec::new())?;
        self.clear_since(&listings, &Record::new(before), out);
        Ok(())
    }

    fn is_recorded<S>(&self, cx: &Context<S>, machine: &dyn Machine) -> Result<bool> {
        // The ledger lists a file a moment before it is there.
        Ok(cx.manages(self.record)
            && (cx.progress.bootstrapped || machine.read([self.record])? != [None]))
    }

    fn write_record(&self, listings: &Listings, more: Vec<String>, out: &mut Changes) {
        let things = self.things(listings).into_iter();
        let keys = (things.map(|thing| thing.key))
            .chain(iptables::keys(&listings.rules, self.chains))
            .chain(more);
        out.write(self.record, keys.map(|key| key + "\n").collect::<String>());
    }

    /// Like `clear`, and gives the rules of iptables that stay.
    fn clear_since(&self, listings: &Listings, before: &Record, out: &mut Changes) -> Vec<String> {
        let things = before.new_of(self.things(listings));
        let links: Vec<&str> = things
            .iter()
            .filter_map(|thing| thing.key.strip_prefix("link "))
            .collect();
        let staying = iptables::clear(&listings.rules, self.chains, &links, before, out);
        remove(things, out);
        staying
    }

    /// Devices come before namespaces, whose end takes devices with it at some later moment.
    fn things(&self, listings: &Listings) -> Vec<Thing> {
        let Listings {
            links,
            namespaces,
            tables,
            ..
        } = listings;
        let mut things = Vec::new();
        let mut add = |kind, names, remove, words: &[&str]| {
            if words.last().is_some_and(|name| matches(names, name)) {
                let key = format!("{kind} {}", words.join(" "));
                things.push(Thing {
                    key,
                    remove: Command::new(remove).args(words.iter().copied()),
                });
            }
        };
        for name in column(links, 1).filter_map(|name| name.trim_end_matches(':').split('@').next())
        {
            add("link", self.links, DELETE_LINK, &[name]);
        }
        for name in column(namespaces, 0) {
            add("namespace", self.namespaces, DELETE_NAMESPACE, &[name]);
        }
        for (family, name) in column(tables, 1).zip(column(tables, 2)) {
            add("table", self.tables, DELETE_TABLE, &[family, name]);
        }
        things
    }
}

struct Thing {
    /// Its line in the record.
    key: String,
    remove: Command,
}

fn remove(things: impl IntoIterator<Item = Thing>, out: &mut Changes) {
    for thing in things {
        out.run(&thing.key, thing.remove);
    }
}

/// What a machine had before.
struct Record<'a>(BTreeSet<&'a str>);

impl<'a> Record<'a> {
    fn new(content: &'a str) -> Self {
        Self(content.lines().collect())
    }

    fn lacks(&self, key: &str) -> bool {
        !self.0.contains(key)
    }

    fn new_of(&self, mut things: Vec<Thing>) -> Vec<Thing> {
        things.retain(|thing| self.lacks(&thing.key));
        things
    }
}

/// What the kernel has, of the kinds that [`Leftovers`] names.
struct Listings {
    links: Output,
    namespaces: Output,
    tables: Output,
    rules: iptables::Saved,
}

impl Listings {
    /// Runs `more` in the same round trip, and gives their answers too.
    fn take(
        machine: &dyn Machine,
        more: Vec<Command>,
    ) -> Result<(Self, impl Iterator<Item = Output>)> {
        let own = [LINKS, NAMESPACES, TABLES]
            .into_iter()
            .chain(iptables::by_back_end());
        let batch: Vec<Command> = own.map(Command::new).chain(more).collect();
        let mut answers = machine.query_all(&batch)?.into_iter();
        let [links, namespaces, tables, rules @ ..]: [Output; 7] =
            std::array::from_fn(|_| answers.next().unwrap_or_default());
        let rules = iptables::complete(rules, machine)?;
        Ok((
            Self {
                links,
                namespaces,
                tables,
                rules,
            },
            answers,
        ))
    }
}

fn column(listing: &Output, index: usize) -> impl Iterator<Item = &str> {
    listing
        .stdout
        .lines()
        .map(move |line| line.split_whitespace().nth(index).unwrap_or_default())
}

fn matches(names: Names, name: &str) -> bool {
    names.iter().any(|own| {
        own.strip_suffix('*')
            .map_or(name == *own, |start| name.starts_with(start))
    })
}
