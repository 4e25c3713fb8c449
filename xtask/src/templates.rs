//! Writes the cluster templates from `deploy/templates/source`, which has each part once.
//!
//! In a source, `#include FILE` is that file at the line's indentation. `#if FLAVOURS`, `#else`
//! and `#end` keep lines for some flavours only; `k3s` is one beside the others. `@NAME@` is the
//! objects' name, `@CLASS@` the ClusterClass's, and `@FAMILY@` and `@API@` are the start of the
//! bootstrap and control-plane kinds, and their version.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::generated;

const FLAVOURS: [&str; 8] = [
    "default", "single", "pool", "docker", "ignition", "airgap", "topology", "class",
];
const K3S: &str = "k3s";
const CLASS: &str = "keyway";
const NOTICE: &str = "# Written by `cargo xtask generate` from deploy/templates/source.\n";

/// Writes the templates, or with `check` fails if one is out of date.
pub fn generate(check: bool) -> Result<()> {
    let folder = crate::root().join("deploy/templates");
    let plain = FLAVOURS.map(|flavour| (flavour, false));
    let of_k3s = ["default", "topology", "class"].map(|flavour| (flavour, true));
    for (flavour, is_k3s) in plain.into_iter().chain(of_k3s) {
        let (tags, suffix, family, api) = if is_k3s {
            (&[flavour, K3S][..], "-k3s", "K3s", "v1beta1")
        } else {
            (&[flavour][..], "", "Kubeadm", "v1beta2")
        };
        let class = format!("{CLASS}{suffix}");
        let file = match flavour {
            "class" => format!("clusterclass-{class}"),
            "default" => format!("cluster-template{suffix}"),
            _ => format!("cluster-template{suffix}-{flavour}"),
        };
        let (source, name) = match flavour {
            "class" => (flavour, class.as_str()),
            "topology" => (flavour, "${CLUSTER_NAME}"),
            _ => ("cluster", "${CLUSTER_NAME}"),
        };
        let text = expand(&folder.join(format!("source/{source}.yaml")), tags, "")?;
        let text = format!("{NOTICE}{text}")
            .replace("@NAME@", name)
            .replace("@CLASS@", &class)
            .replace("@FAMILY@", family)
            .replace("@API@", api);
        generated::write(&folder.join(format!("{file}.yaml")), &text, check)?;
    }
    Ok(())
}

fn expand(path: &Path, tags: &[&str], margin: &str) -> Result<String> {
    let source =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut text = String::new();
    let mut kept: Vec<bool> = Vec::new();
    for line in source.lines() {
        let indentation = line.strip_suffix(line.trim_start()).unwrap_or_default();
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#if", ref flavours @ ..] => {
                let are_known = flavours
                    .iter()
                    .all(|name| FLAVOURS.contains(name) || *name == K3S);
                ensure!(are_known, "{}: no such flavour: {line}", path.display());
                kept.push(flavours.iter().any(|name| tags.contains(name)));
            }
            ["#else"] => {
                let was_kept = kept.pop().context("an #else has no #if")?;
                kept.push(!was_kept);
            }
            ["#end"] => {
                kept.pop().context("an #end has no #if")?;
            }
            _ if kept.contains(&false) => {}
            ["#include", file] => {
                let margin = format!("{margin}{indentation}");
                text += &expand(&path.with_file_name(file), tags, &margin)?;
            }
            _ => text.extend([margin, line, "\n"]),
        }
    }
    ensure!(kept.is_empty(), "{}: an #if has no #end", path.display());
    Ok(text)
}
