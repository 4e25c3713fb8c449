//! Puts the functions that a controller runs side by side.
//!
//! Linux maps a program's code in pieces of 64 KiB. A quarter of the code runs, and left where the
//! compiler puts it, that quarter brings most of the rest into memory.

use std::collections::BTreeSet;

/// Symbols, as `hot-functions.sh` records them. One that is missing costs memory, and one that
/// has gone costs nothing.
const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");
/// What follows this in a symbol is a hash of its types, its crates' versions and the compiler.
const BEFORE_HASH: &str = "17h";

/// An addition to the linker's own script: first the very functions, then all of the same names,
/// among which they are once their hashes have changed.
pub fn linker_script() -> String {
    let names = HOT_FUNCTIONS
        .lines()
        .filter_map(|symbol| symbol.rsplit_once(BEFORE_HASH));
    let patterns: BTreeSet<_> = names
        .map(|(name, _)| format!("{name}{BEFORE_HASH}*"))
        .collect();
    let exact = sections(HOT_FUNCTIONS.lines());
    let similar = sections(patterns.iter().map(String::as_str));
    format!("SECTIONS {{ .text.hot : {{ *({exact}) *({similar}) }} }} INSERT BEFORE .text;\n")
}

fn sections<'a>(symbols: impl Iterator<Item = &'a str>) -> String {
    let both = |symbol| [".text.", symbol, " .text.unlikely.", symbol, "\n"];
    symbols.flat_map(both).collect()
}
