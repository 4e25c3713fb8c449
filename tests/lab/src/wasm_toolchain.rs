//! Finds or installs a Rust toolchain that can build plugins.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cache::cache_dir;

const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_RUST: &str = "1.96.0";

/// A Rust toolchain with the Wasm target.
pub struct WasmToolchain {
    /// Its programs are in `bin` below this.
    pub sysroot: PathBuf,
}

impl WasmToolchain {
    /// The target that plugins are built for.
    pub const TARGET: &str = TARGET;

    /// The default toolchain if it has the target or rustup can add it, else conda-forge's.
    pub fn find() -> Result<Self> {
        let own = Self {
            sysroot: default_sysroot()?,
        };
        let conda = Self {
            sysroot: cache_dir()?.join("wasm-toolchain"),
        };
        if own.has_target() {
            return Ok(own);
        }
        if conda.has_target() {
            return Ok(conda);
        }
        let added = Command::new("rustup")
            .args(["target", "add", TARGET])
            .stderr(Stdio::null())
            .status();
        if added.is_ok() && own.has_target() {
            return Ok(own);
        }
        conda.install()?;
        Ok(conda)
    }

    /// This toolchain's cargo.
    pub fn cargo(&self) -> Command {
        let mut cargo = Command::new(self.sysroot.join("bin/cargo"));
        self.lend_to(&mut cargo);
        cargo
    }

    /// Makes a command build with this toolchain, free of the settings of a cargo that runs us.
    pub fn lend_to(&self, command: &mut Command) {
        command
            .env("CARGO", self.sysroot.join("bin/cargo"))
            .env("RUSTC", self.sysroot.join("bin/rustc"))
            .env_remove("RUSTFLAGS")
            .env_remove("LD_LIBRARY_PATH");
    }

    fn has_target(&self) -> bool {
        self.sysroot.join("lib/rustlib").join(TARGET).is_dir()
    }

    fn install(&self) -> Result<()> {
        let remedy = format!(
            "no Rust toolchain has the target {TARGET}: run `rustup target add {TARGET}`, or install micromamba"
        );
        eprintln!(
            "Installing Rust {CONDA_RUST} from conda-forge in {}",
            self.sysroot.display()
        );
        let status = Command::new("micromamba")
            .args([
                "create",
                "--yes",
                "--quiet",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(&self.sysroot)
            .arg(format!("rust={CONDA_RUST}"))
            .arg(format!("rust-std-{TARGET}={CONDA_RUST}"))
            .status()
            .context(remedy.clone())?;
        ensure!(status.success() && self.has_target(), remedy);
        Ok(())
    }
}

fn default_sysroot() -> Result<PathBuf> {
    let output = Command::new("rustc")
        .args(["--print", "sysroot"])
        .output()
        .context("cannot run rustc")?;
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}
