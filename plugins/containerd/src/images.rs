//! Images for a node that can reach no registry.

use keyway_sdk::{Changes, Command, Machine, Problem, Result, Version, runtime};

use crate::Cx;

pub const LIST: &str = "ctr --namespace k8s.io images list --quiet";
const IMPORT: &str = "ctr --namespace k8s.io images import";
const LABEL: &str = "ctr --namespace k8s.io images label";
const PINNED: &str = "io.cri-containerd.pinned=pinned";
pub const RUNS: [&str; 2] = [IMPORT, LABEL];

/// Imports the archives, then pins the images, as kubelet could not pull them again.
pub fn import(cx: &Cx, machine: &dyn Machine, version: &Version, out: &mut Changes) -> Result<()> {
    if cx.image_archives.is_empty() || cx.is_reconfiguring() {
        return Ok(());
    }
    if cx.round == 0 {
        let can_label = version.at_least(2, 0);
        for path in runtime::place_image_archives(cx, out) {
            let label = ["--label", PINNED].into_iter().filter(|_| can_label);
            let import = Command::new(IMPORT).args(label).arg(&path).timeout(1800);
            out.run_watching(&format!("import {path}"), import, vec![path]);
        }
        // Once the node runs, the list would hold the images of its pods too.
        if !can_label && !cx.progress.bootstrapped {
            out.again();
        }
        return Ok(());
    }
    let [images] = machine.query([Command::new(LIST)])?;
    let names = images.text().ok_or_else(|| {
        Problem::new(
            format!("containerd cannot list its images: {}", images.complaint()),
            "see `journalctl -u containerd`",
        )
        .retry()
    })?;
    for name in names.lines().filter(|name| !name.starts_with("sha256:")) {
        out.run(
            &format!("pin {name}"),
            Command::new(LABEL).args([name, PINNED]),
        );
    }
    Ok(())
}
