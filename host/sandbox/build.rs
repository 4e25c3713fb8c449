//! Lists the built components for embedding, and reads the contract's version.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let hashes = root.join("plugins/built/hashes.txt");
    let wit = root.join("wit/plugin.wit");
    println!("cargo::rerun-if-changed={}", hashes.display());
    println!("cargo::rerun-if-changed={}", wit.display());
    println!("cargo::rustc-env=TARGET={}", env::var("TARGET")?);

    let wit = fs::read_to_string(wit)?;
    let version = wit
        .lines()
        .find_map(|line| {
            line.strip_prefix("package keyway:plugin@")?
                .strip_suffix(';')
        })
        .ok_or("wit/plugin.wit names no version")?;
    println!("cargo::rustc-env=WIT_VERSION={version}");

    let mut list = String::new();
    let hashes = fs::read_to_string(hashes)?;
    for (sha256, path) in hashes.lines().filter_map(|line| line.split_once("  ")) {
        let path = root.join(path);
        if path.extension().is_some_and(|end| end == "wasm") {
            let name = path.file_stem().unwrap_or_default();
            writeln!(
                list,
                "BuiltIn {{ name: {name:?}, digest: \"sha256:{sha256}\", bytes: include_bytes!({path:?}) }},"
            )?;
        }
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    Ok(fs::write(out.join("built_in.rs"), format!("&[{list}]"))?)
}
