//! Lists the built components for embedding, and reads the contract's version.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let (built, wit) = (root.join("plugins/built"), root.join("wit/plugin.wit"));
    println!("cargo::rerun-if-changed={}", built.display());
    println!("cargo::rerun-if-changed={}", wit.display());

    let wit = fs::read_to_string(wit)?;
    let version = wit
        .lines()
        .find_map(|line| {
            line.strip_prefix("package keyway:plugin@")?
                .strip_suffix(';')
        })
        .ok_or("wit/plugin.wit names no version")?;
    println!("cargo::rustc-env=WIT_VERSION={version}");

    let mut paths = Vec::new();
    for entry in fs::read_dir(built).into_iter().flatten() {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|end| end == "wasm"));
    paths.sort();
    let mut list = String::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default();
        writeln!(list, "({name:?}, include_bytes!({path:?})),")?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    Ok(fs::write(out.join("built_in.rs"), format!("&[{list}]"))?)
}
