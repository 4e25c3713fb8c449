//! Images for a node that can reach no registry.

use keyway_sdk::{Changes, Command, Machine, Problem, Result, runtime};

use crate::Cx;

pub const LIST: &str = "ctr --namespace k8s.io images list --quiet";
const IMPORT: &str = "ctr --namespace k8s.io images import";
const LABEL: &str = "ctr --namespace k8s.io images label";
pub const RUNS: [&str; 2] = [IMPORT, LABEL];

/// Imports the archives, then pins the images, as kubelet could not pull them again.
pub fn import(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    if cx.image_archives.is_empty() {
        return Ok(());
    }
    if cx.round == 0 {
        for path in runtime::place_image_archives(cx, out) {
            let import = Command::new(IMPORT).arg(&path).timeout(1800);
            out.run_watching(&format!("import {path}"), import, vec![path]);
        }
        // Once the node runs, the list would hold the images of its pods too.
        if !cx.progress.bootstrapped {
            out.again();
        }
        return Ok(());
    }
    // `import --label` would spare this round, but containerd 1.6 lacks it.
    let [images] = machine.query([Command::new(LIST)])?;
    let names = images.text().ok_or_else(|| {
        Problem::new(format!("containerd cannot list its images: {}", images.complaint()), "see `journalctl -u containerd`").retry()
    })?;
    for name in names.lines().filter(|name| !name.contains("sha256:")) {
        out.run(&format!("pin {name}"), Command::new(LABEL).args([name, "io.cri-containerd.pinned=pinned"]));
    }
    Ok(())
}
