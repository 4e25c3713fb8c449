//! Small stand-ins for a node's programs, for tests of many hosts that need no Kubernetes on them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::Result;
use keyway_lab::{Lab, Run, parts, sha256};

const DOES_NOTHING: &str = "#!/bin/sh\n";
const ARCHIVES: [(&str, &[&str]); 3] = [
    (
        "containerd-",
        &["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"],
    ),
    ("crictl-", &["crictl"]),
    ("cni-plugins-", &["bridge"]),
];

/// Makes the lab's mirror serve scripts that do nothing in place of a node's 400 MB. The real
/// plugins install and reset them as ever, but no host becomes a Node.
pub fn serve_light_files(lab: &Lab) -> Result<()> {
    serve_light_files_but(lab, &[])
}

/// Likewise, but the files of these names stay real.
pub fn serve_light_files_but(lab: &Lab, real: &[&str]) -> Result<()> {
    let (mirror, tree) = (lab.mirror()?, lab.dir().join("light"));
    fs::create_dir_all(tree.join("bin"))?;
    let service = format!(
        "#!/bin/sh\n[ $# = 0 ] || exec echo containerd v{}\nsystemd-notify --ready\nexec sleep 365d\n",
        parts::CONTAINERD
    );
    for member in ARCHIVES.iter().flat_map(|(_, members)| *members) {
        let is_service = *member == "bin/containerd";
        fs::write(
            tree.join(member),
            if is_service { &service } else { DOES_NOTHING },
        )?;
        fs::set_permissions(tree.join(member), fs::Permissions::from_mode(0o755))?;
    }
    let paths = mirror.paths();
    for path in &paths {
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let archive = ARCHIVES
            .iter()
            .find(|(start, _)| name.starts_with(start) && name.ends_with("gz"));
        let contents = match archive {
            _ if real.contains(&name) => continue,
            Some((_, members)) => Command::new("tar")
                .args(["--create", "--gzip", "--file=-"])
                .args(*members)
                .current_dir(&tree)
                .run_with(&[])?,
            None if ["kubeadm", "kubectl", "kubelet", "runc.amd64"].contains(&name) => {
                DOES_NOTHING.into()
            }
            None => continue,
        };
        let line = format!("{}  {name}\n", sha256(&contents[..])?);
        let stem = name.trim_end_matches(".amd64");
        for sums in [
            format!("{path}.sha256"),
            format!("{folder}/{stem}.sha256sum"),
        ] {
            if paths.contains(&sums) {
                mirror.put(&sums, &line);
            }
        }
        mirror.put(path, contents);
    }
    Ok(())
}
