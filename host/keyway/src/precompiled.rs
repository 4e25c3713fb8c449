//! Native code for the built-in plugins. A release embeds it, and so starts without compiling.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use keyway_sandbox::{Precompiled, precompile_built_in};

/// What was in the folder that `KEYWAY_PRECOMPILED` named during the build, if any.
pub static EMBEDDED: Precompiled = include!(concat!(env!("OUT_DIR"), "/precompiled.rs"));

/// Makes the files for that folder, each named by its plugin's digest.
pub fn write(folder: &Path) -> anyhow::Result<ExitCode> {
    for compiled in precompile_built_in() {
        let (digest, code) = compiled?;
        let path = folder.join(digest);
        fs::write(&path, code).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
