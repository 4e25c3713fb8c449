//! Committed files that are made from others.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

/// Gives a file this text, or with `check` fails unless it has it.
pub fn write(path: &Path, text: &str, check: bool) -> Result<()> {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        let file = path.display();
        ensure!(!check, "{file} is out of date: run `cargo xtask generate`");
        fs::write(path, text)?;
    }
    Ok(())
}
