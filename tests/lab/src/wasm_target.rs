//! Makes the Rust toolchain able to build plugins.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use crate::run::Run;

/// The target that plugins are built for.
pub const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// Has rustup add the target if the toolchain lacks it. Gives the toolchain's folder.
pub fn add_wasm_target() -> Result<PathBuf> {
    // Tests run side by side, and rustup takes no lock of its own.
    static ADDING: Mutex<()> = Mutex::new(());
    let _alone = ADDING.lock().unwrap_or_else(PoisonError::into_inner);
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run()?;
    let sysroot = PathBuf::from(sysroot.trim_end());
    if !sysroot.join("lib/rustlib").join(WASM_TARGET).is_dir() {
        Command::new("rustup")
            .args(["target", "add", WASM_TARGET])
            .run()
            .with_context(|| format!("this Rust lacks the target {WASM_TARGET}: install it"))?;
    }
    Ok(sysroot)
}
