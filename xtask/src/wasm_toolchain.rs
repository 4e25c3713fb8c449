//! Finds or installs a Rust toolchain that can build plugins.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The target that plugins are built for.
pub const TARGET: &str = "wasm32-unknown-unknown";
const CONDA_RUST: &str = "1.96.0";

/// A Rust toolchain with the Wasm target.
pub struct WasmToolchain {
    /// Its programs are in `bin` below this.
    pub sysroot: PathBuf,
}

impl WasmToolchain {
    /// The default toolchain if it has the target or rustup can add it, else conda-forge's.
    pub fn find() -> Result<Self> {
        let own = Self {
            sysroot: default_sysroot()?,
        };
        let conda = Self {
            sysroot: cache()?.join("wasm-toolchain"),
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

    /// This toolchain's cargo, free of the settings of a cargo that runs us.
    pub fn cargo(&self) -> Command {
        let bin = self.sysroot.join("bin");
        let mut cargo = Command::new(bin.join("cargo"));
        cargo
            .env("RUSTC", bin.join("rustc"))
            .env_remove("RUSTFLAGS")
            .env_remove("LD_LIBRARY_PATH");
        cargo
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

fn cache() -> Result<PathBuf> {
    let folder = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    folder("KEYWAY_CACHE")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("keyway")))
        .or_else(|| Some(env::home_dir()?.join(".cache/keyway")))
        .context("there is no home folder for the cache: set KEYWAY_CACHE")
}
