//! Where the checkout and its built programs are.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

/// A path within the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// The path that an environment variable names, unless it is unset or empty.
pub fn given_path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// A program of the workspace, built with the same profile as the running one.
/// `KEYWAY_PROGRAM` names another build of `keyway`.
pub fn program(name: &str) -> Result<PathBuf> {
    if let Some(given) = given_path("KEYWAY_PROGRAM").filter(|_| name == "keyway") {
        return Ok(path::absolute(given)?);
    }
    let current = env::current_exe()?;
    // A test lies some folders below the programs. Cargo tags the target folder, above them all.
    let folders = current.ancestors().skip(1);
    folders
        .take_while(|folder| !folder.join("CACHEDIR.TAG").exists())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is not built: use `cargo xtask`"))
}
