//! Lists the files that the program embeds.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const SHARED: [&str; 5] = [
    "wit",
    "plugins/model",
    "plugins/sdk",
    "plugins/Cargo.toml",
    "plugins/Cargo.lock",
];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for (name, list) in [
        ("sources.rs", sources()?),
        ("precompiled.rs", precompiled()?),
    ] {
        fs::write(out.join(name), format!("&[{list}]"))?;
    }
    Ok(())
}

/// What `keyway precompile` has written, if the build was given its folder.
fn precompiled() -> Result<String, Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=KEYWAY_PRECOMPILED");
    let mut list = String::new();
    if let Some(folder) = env::var_os("KEYWAY_PRECOMPILED") {
        println!("cargo::rerun-if-changed={}", folder.display());
        for path in entries(folder.as_ref())? {
            let digest = path.file_name().unwrap_or_default();
            writeln!(list, "({digest:?}, include_bytes!({path:?})),")?;
        }
    }
    Ok(list)
}

/// What `keyway plugin new` copies into a project.
fn sources() -> Result<String, Box<dyn Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let built = root.join("plugins/built");
    println!("cargo::rerun-if-changed={}", built.display());

    let mut sources = SHARED.map(|path| root.join(path)).to_vec();
    for component in entries(&built)? {
        if component.extension().is_some_and(|end| end == "wasm") {
            sources.push(
                root.join("plugins")
                    .join(component.file_stem().unwrap_or_default()),
            );
        }
    }
    let mut list = String::new();
    for source in sources {
        println!("cargo::rerun-if-changed={}", source.display());
        add(&mut list, &root, &source)?;
    }
    Ok(list)
}

fn add(list: &mut String, root: &Path, path: &Path) -> Result<(), Box<dyn Error>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with('.') || name == "target" {
        Ok(())
    } else if path.is_dir() {
        entries(path)?
            .iter()
            .try_for_each(|entry| add(list, root, entry))
    } else {
        Ok(writeln!(
            list,
            "({:?}, include_str!({path:?})),",
            path.strip_prefix(root)?
        )?)
    }
}

fn entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
