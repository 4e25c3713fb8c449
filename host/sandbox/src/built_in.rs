//! The plugins that are part of this program.

use crate::{Error, compiler};

pub(crate) struct BuiltIn {
    pub name: &'static str,
    pub digest: &'static str,
    pub bytes: &'static [u8],
}

pub(crate) static BUILT_IN: &[BuiltIn] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// The names of the built-in plugins.
pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|plugin| plugin.name)
}

/// The digest of the built-in plugin of this name, which takes no compiling.
pub fn built_in_digest(name: &str) -> Option<&'static str> {
    let plugin = BUILT_IN.iter().find(|plugin| plugin.name == name)?;
    Some(plugin.digest)
}

/// Compiles each built-in plugin in turn, into an entry for [`crate::Precompiled`]. It blocks.
pub fn precompile_built_in() -> impl Iterator<Item = Result<(&'static str, Vec<u8>), Error>> {
    BUILT_IN
        .iter()
        .map(|plugin| Ok((plugin.digest, compiler::precompile(plugin.bytes)?)))
}
