//! Builds the plugins as components, and tells when the committed ones are stale.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use keyway_lab::{WASM_TARGET, add_wasm_target, sha256};

use crate::root;
use crate::workspace::cargo;

/// Holds the hash of the sources, and of each component built from them.
const RECORD: &str = "plugins/built/hashes.txt";
/// Folders below `plugins` that hold no built-in plugin.
const NOT_PLUGINS: [&str; 5] = ["built", "examples", "model", "sdk", "target"];

#[derive(clap::Args)]
pub struct Options {
    /// Build nothing, and fail if the committed components are stale.
    #[arg(long)]
    check: bool,
}

/// Carries out `cargo xtask plugins`.
pub fn run(options: &Options) -> Result<()> {
    if options.check {
        check(root())
    } else {
        build(root())
    }
}

fn check(root: &Path) -> Result<()> {
    let recorded = fs::read_to_string(root.join(RECORD)).unwrap_or_default();
    ensure!(
        recorded == record(root, &source_hash(root)?)?,
        "plugins/built is stale: run `cargo xtask plugins` and commit the result"
    );
    Ok(())
}

fn build(root: &Path) -> Result<()> {
    let plugins = root.join("plugins");
    // cargo may update the lock file, and an editor any other.
    let (modules, sources) = loop {
        let sources = source_hash(root)?;
        let modules = compile(root)?;
        if sources == source_hash(root)? {
            break (modules, sources);
        }
    };
    let built = plugins.join("built");
    let names = crates(&plugins)?;
    encode(&modules, &names, &built)?;
    encode_examples(&modules)?;
    for component in components(root)? {
        if !names
            .iter()
            .any(|name| component.file_stem() == Some(name.as_ref()))
        {
            fs::remove_file(component)?;
        }
    }
    Ok(fs::write(root.join(RECORD), record(root, &sources)?)?)
}

/// Builds the examples for the tests, and leaves the committed components alone.
pub fn build_examples() -> Result<()> {
    encode_examples(&compile(root())?)
}

fn encode_examples(modules: &Path) -> Result<()> {
    let plugins = root().join("plugins");
    encode(
        modules,
        &crates(&plugins.join("examples"))?,
        &plugins.join("target/components"),
    )
}

/// Returns the folder of the core modules.
fn compile(root: &Path) -> Result<PathBuf> {
    let sysroot = add_wasm_target()?;
    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let cargo_home = cargo_home.context("there is no home folder: set CARGO_HOME")?;
    // Panic messages hold source paths, which must not be this machine's.
    let remap = [
        (root, "/keyway"),
        (&cargo_home, "/cargo"),
        (&sysroot, "/rust"),
    ]
    .map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()));
    let target = root.join("plugins/target/wasm");
    let status = cargo(&["build", "--release", "--workspace"])
        .current_dir(root.join("plugins"))
        .env("CARGO_ENCODED_RUSTFLAGS", remap.join("\x1f"))
        .args(["--target", WASM_TARGET, "--target-dir"])
        .arg(&target)
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the plugins do not compile");
    Ok(target.join(WASM_TARGET).join("release"))
}

fn encode(modules: &Path, names: &[String], to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for name in names {
        let module = modules.join(format!("keyway_plugin_{}.wasm", name.replace('-', "_")));
        let module = fs::read(&module).with_context(|| {
            format!("{name} was not built: list it in plugins/Cargo.toml, as the package keyway-plugin-{name}")
        })?;
        let component = wit_component::ComponentEncoder::default()
            .validate(true)
            .module(&module)?
            .encode()?;
        let path = to.join(format!("{name}.wasm"));
        // An untouched file spares a rebuild of the program that embeds it.
        if fs::read(&path).ok().as_ref() != Some(&component) {
            fs::write(&path, &component)?;
        }
        println!("{name:<12}{:>5} KB", component.len() / 1000);
    }
    Ok(())
}

/// The names of the plugins directly below a folder.
fn crates(folder: &Path) -> Result<Vec<String>> {
    let folders = entries(folder)?
        .into_iter()
        .filter(|path| path.join("Cargo.toml").is_file());
    let names = folders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    Ok(names
        .filter(|name| !NOT_PLUGINS.contains(&name.as_str()))
        .collect())
}

fn components(root: &Path) -> Result<Vec<PathBuf>> {
    let mut files = entries(&root.join("plugins/built"))?;
    files.retain(|path| path.extension() == Some(OsStr::new("wasm")));
    Ok(files)
}

fn record(root: &Path, source_hash: &str) -> Result<String> {
    Ok(format!(
        "{source_hash}  sources\n{}",
        hash_list(root, &components(root)?)?
    ))
}

/// Covers all that goes into the built-in components, so neither examples nor tests.
fn source_hash(root: &Path) -> Result<String> {
    let mut pending = vec![root.join("wit"), root.join("plugins")];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        if name.starts_with('.')
            || ["built", "examples", "target", "tests", "tests.rs"].contains(&name)
        {
            continue;
        }
        if path.is_dir() {
            pending.extend(entries(&path)?);
        } else {
            files.push(path);
        }
    }
    Ok(sha256(hash_list(root, &files)?.as_bytes())?)
}

fn hash_list(root: &Path, files: &[PathBuf]) -> Result<String> {
    let line = |path: &PathBuf| {
        let hash = sha256(fs::File::open(path)?)?;
        Ok(format!("{hash}  {}\n", path.strip_prefix(root)?.display()))
    };
    files.iter().map(line).collect()
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = listing
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
