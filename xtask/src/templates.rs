//! Writes the cluster templates from `deploy/templates/source`, which has each part once.
//!
//! In a source, `#include FILE` is that file at the line's indentation. `#if FLAVOURS`, `#else`
//! and `#end` keep lines for some flavours only, and do not nest. `@NAME@` is the objects' name.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const FLAVOURS: [&str; 8] = [
    "default", "single", "pool", "docker", "ignition", "airgap", "topology", "class",
];
const CLASS: &str = "keyway";
const NOTICE: &str = "# Written by `cargo xtask generate` from deploy/templates/source.\n";

/// Writes the templates, or with `check` fails if one is out of date.
pub fn generate(check: bool) -> Result<()> {
    let folder = crate::root().join("deploy/templates");
    for flavour in FLAVOURS {
        let (file, source, name) = match flavour {
            "class" => (format!("clusterclass-{CLASS}"), flavour, CLASS),
            "default" => ("cluster-template".into(), "cluster", "${CLUSTER_NAME}"),
            _ => (
                format!("cluster-template-{flavour}"),
                if flavour == "topology" {
                    flavour
                } else {
                    "cluster"
                },
                "${CLUSTER_NAME}",
            ),
        };
        let text = expand(&folder.join(format!("source/{source}.yaml")), flavour, "")?;
        let text = format!("{NOTICE}{}", text.replace("@NAME@", name));
        let path = folder.join(format!("{file}.yaml"));
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            ensure!(
                !check,
                "{file}.yaml is out of date: run `cargo xtask generate`"
            );
            fs::write(path, text)?;
        }
    }
    Ok(())
}

fn expand(path: &Path, flavour: &str, margin: &str) -> Result<String> {
    let source =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut text = String::new();
    let mut is_kept = true;
    for line in source.lines() {
        let indentation = line.strip_suffix(line.trim_start()).unwrap_or_default();
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#if", ref flavours @ ..] => {
                let are_known = flavours.iter().all(|name| FLAVOURS.contains(name));
                ensure!(are_known, "{}: no such flavour: {line}", path.display());
                is_kept = flavours.contains(&flavour);
            }
            ["#else"] => is_kept = !is_kept,
            ["#end"] => is_kept = true,
            _ if !is_kept => {}
            ["#include", file] => {
                let margin = format!("{margin}{indentation}");
                text += &expand(&path.with_file_name(file), flavour, &margin)?;
            }
            _ => text.extend([margin, line, "\n"]),
        }
    }
    Ok(text)
}
