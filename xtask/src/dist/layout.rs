//! Puts the functions that a controller runs side by side.
//!
//! Linux maps a program's code in pieces of 64 KiB. A quarter of the code runs, and left where the
//! compiler puts it, that quarter brings most of the rest into memory.

use std::io;

use flate2::read::GzDecoder;

/// Symbols, as `hot-functions.sh` records them. Each holds a hash of the compiler and of its
/// crates' versions. One that is missing costs memory, and one that has gone costs nothing.
const HOT_FUNCTIONS: &[u8] = include_bytes!("hot-functions.txt.gz");

/// An addition to the linker's own script.
pub fn linker_script() -> io::Result<String> {
    let symbols = io::read_to_string(GzDecoder::new(HOT_FUNCTIONS))?;
    let both = |symbol| [".text.", symbol, " .text.unlikely.", symbol, "\n"];
    let sections: String = symbols.lines().flat_map(both).collect();
    Ok(format!(
        "SECTIONS {{ .text.hot : {{ *({sections}) }} }} INSERT BEFORE .text;\n"
    ))
}
