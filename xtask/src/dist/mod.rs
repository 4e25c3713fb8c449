//! `cargo xtask dist`: all that a release consists of.

mod archive;
mod components;
mod image;
mod layout;
mod program;

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use keyway_lab::sha256;
use serde_json::json;

use self::archive::Entry;
use self::components::{PROVIDERS, Provider};
pub use self::program::Program;
use crate::root;
use crate::workspace::target_dir;

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// Contents by file name.
type Files = BTreeMap<String, Vec<u8>>;

#[derive(clap::Args)]
pub struct Options {
    /// The image's name, with its registry and with no tag. The default suits an image that is
    /// imported on the nodes.
    #[arg(long, value_name = "NAME", default_value = "localhost/keyway", value_parser = image::name)]
    image: String,
    /// Pack this `keyway` and build none. Give one for each architecture.
    #[arg(long = "binary", value_name = "FILE")]
    binaries: Vec<PathBuf>,
    /// An empty or new folder [default: target/dist, which is emptied]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Writes the files to publish in `assets`, and clusterctl's local repository in `providers`.
pub fn run(options: &Options) -> Result<()> {
    let out = empty_folder(options.out.as_deref())?;
    let mut assets = Files::new();
    let mut repositories = Vec::new();
    for provider in &PROVIDERS {
        let files = provider.files(&options.image)?;
        let folder = out.join("providers").join(provider.label()).join(VERSION);
        write(&folder, &files)?;
        assets.extend(files);
        repositories.push((provider, folder));
    }

    let programs = programs(&options.binaries)?;
    for program in &programs {
        let name = format!("keyway-{VERSION}-linux-{}.tar.gz", program.arch);
        assets.insert(name, program_archive(program)?);
    }
    let image = image::archive(&options.image, &programs)?;
    assets.insert(format!("keyway-{VERSION}-image.tar"), image);
    assets.insert("SHA256SUMS".into(), checksums(&assets)?.into());
    write(&out.join("assets"), &assets)?;
    fs::write(out.join("clusterctl.yaml"), configuration(&repositories)?)?;
    println!("Keyway {VERSION} is in {}", out.display());
    Ok(())
}

fn empty_folder(chosen: Option<&Path>) -> Result<PathBuf> {
    let folder = path::absolute(chosen.map_or_else(|| target_dir().join("dist"), Path::to_owned))?;
    if chosen.is_none() && folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let is_empty = fs::read_dir(&folder).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_empty, "{} is not empty", folder.display());
    Ok(folder)
}

fn programs(binaries: &[PathBuf]) -> Result<Vec<Program>> {
    if binaries.is_empty() {
        return Ok(vec![Program::build()?]);
    }
    let mut by_arch = BTreeMap::new();
    for path in binaries {
        let program = Program::open(path)?;
        let arch = program.arch;
        let earlier = by_arch.insert(arch, program);
        ensure!(earlier.is_none(), "two of the binaries are for {arch}");
    }
    Ok(by_arch.into_values().collect())
}

fn program_archive(program: &Program) -> Result<Vec<u8>> {
    let licence = read(&root().join("LICENSE"))?;
    let entries = [
        Entry::program("keyway", &program.content),
        Entry::text("LICENSE", &licence),
    ];
    Ok(archive::gzip(&archive::tar(&entries)?)?)
}

fn checksums(files: &Files) -> Result<String> {
    files
        .iter()
        .map(|(name, content)| Ok(format!("{}  {name}\n", sha256(content.as_slice())?)))
        .collect()
}

/// What clusterctl's `--config` needs in order to find the local repository.
fn configuration(repositories: &[(&Provider, PathBuf)]) -> Result<String> {
    let entry = |(provider, folder): &(&Provider, PathBuf)| {
        let url = folder.join(provider.components_file());
        json!({"name": provider.name, "type": provider.clusterctl_type, "url": url})
    };
    let providers: Vec<_> = repositories.iter().map(entry).collect();
    Ok(serde_saphyr::to_string(&json!({"providers": providers}))?)
}

/// The paths in a folder, in order.
fn paths_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths: Vec<_> = paths.collect::<Result<_>>()?;
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(folder: &Path, files: &Files) -> Result<()> {
    let write_all = || {
        fs::create_dir_all(folder)?;
        files
            .iter()
            .try_for_each(|(name, content)| fs::write(folder.join(name), content))
    };
    write_all().with_context(|| format!("cannot write to {}", folder.display()))
}
