//! Where the checkout and its built programs are.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A path within the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// A program of the workspace, built with the same profile as the running one.
pub fn program(name: &str) -> Result<PathBuf> {
    let current = env::current_exe()?;
    let mut candidates = current
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join(name));
    candidates
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is not built: use `cargo xtask`"))
}
