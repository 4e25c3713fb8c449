//! `keyway generate`: the files of the repository that are made from the code.

mod api_reference;
mod command_reference;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::CommandFactory;

/// In a page, what comes after this line is generated.
const MARKER: &str = "<!-- `cargo xtask generate` writes the rest of this page. -->\n";
const CRD_HEADER: &str =
    "# `cargo xtask generate` writes this file from the Rust types under host/.\n";

/// Where to write.
#[derive(clap::Args)]
pub struct Options {
    /// The root of the checkout
    root: PathBuf,
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

/// Brings the generated files up to date, or checks that they are.
pub fn run(Options { root, check }: &Options) -> anyhow::Result<ExitCode> {
    let wanted = wanted(root)?;
    let mut stale = Vec::new();
    for entry in fs::read_dir(root.join("crds")).into_iter().flatten() {
        let path = entry?.path();
        let is_generated = fs::read_to_string(&path).is_ok_and(|text| text.starts_with(CRD_HEADER));
        if is_generated && !wanted.contains_key(&path) {
            stale.push((path, None));
        }
    }
    let differing = wanted
        .iter()
        .filter(|(path, text)| fs::read_to_string(path).ok().as_ref() != Some(text));
    stale.extend(differing.map(|(path, text)| (path.clone(), Some(text))));

    if *check && !stale.is_empty() {
        let paths: Vec<_> = stale
            .iter()
            .map(|(path, _)| path.display().to_string())
            .collect();
        bail!(
            "out of date: {}. To fix: run `cargo xtask generate`",
            paths.join(", ")
        );
    }
    for (path, text) in stale {
        let written = match text {
            Some(text) => fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| fs::write(&path, text)),
            None => fs::remove_file(&path),
        };
        written.with_context(|| format!("cannot update {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn wanted(root: &Path) -> anyhow::Result<BTreeMap<PathBuf, String>> {
    let (crds, k3s_crds) = (keyway_api::crds(), keyway_k3s::crds());
    let mut files = BTreeMap::from([
        page(root.join("docs/api.md"), &api_reference::render(&crds))?,
        page(
            root.join("docs/k3s-api.md"),
            &api_reference::render(&k3s_crds),
        )?,
        page(
            root.join("docs/command-line.md"),
            &command_reference::render(crate::Cli::command()),
        )?,
    ]);
    for crd in crds.iter().chain(&k3s_crds) {
        let path = root.join(format!("crds/{}.yaml", crd.spec.names.plural));
        files.insert(
            path,
            format!("{CRD_HEADER}{}", serde_saphyr::to_string(crd)?),
        );
    }
    Ok(files)
}

fn page(path: PathBuf, reference: &str) -> anyhow::Result<(PathBuf, String)> {
    let text =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let (prose, _) = text
        .split_once(MARKER)
        .with_context(|| format!("{} lacks the line {MARKER}", path.display()))?;
    Ok((path, format!("{prose}{MARKER}{reference}")))
}

/// Text for one cell of a Markdown table.
fn cell(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|")
}
