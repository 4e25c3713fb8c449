//! k3s releases on the lab's mirror: of the real binary where one is given, else of the stand-in.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use keyway_e2e::{given_path, program};
use keyway_lab::{Host, Lab, Run, cache_dir, parts, sha256};
use serde_json::{Value, json};

/// A zstd frame around an empty tar archive, in place of a release's images.
const NO_IMAGES: [u8; 11] = [0x28, 0xb5, 0x2f, 0xfd, 0x60, 0, 3, 0x03, 0x20, 0, 0];

/// Serves the lab's Kubernetes version as k3s, and gives the release's tag.
pub fn current(lab: &Lab) -> Result<String> {
    serve(lab, "KEYWAY_K3S", parts::KUBERNETES, "k3s3")
}

/// The same for the minor version before it.
pub fn previous(lab: &Lab) -> Result<String> {
    serve(
        lab,
        "KEYWAY_K3S_PREVIOUS",
        parts::KUBERNETES_PREVIOUS,
        "k3s1",
    )
}

fn serve(lab: &Lab, variable: &str, kubernetes: &str, build: &str) -> Result<String> {
    let is_real = given_path("KEYWAY_K3S").is_some();
    let (tag, binary) = if is_real {
        let path = env::var(variable).with_context(|| format!("set {variable} too"))?;
        let about = lab.command(&path).arg("--version").run()?;
        let tag = about.split_whitespace().nth(2).unwrap_or_default();
        (tag.to_owned(), fs::read(path)?)
    } else {
        let tag = format!("v{kubernetes}+{build}");
        let binary = stand_in(&tag, kubernetes)?;
        (tag, binary)
    };
    let (mirror, mut sums) = (lab.mirror()?, String::new());
    let folder = format!("/k3s-io/k3s/releases/download/{tag}");
    let files = [
        ("k3s-airgap-images-amd64.tar.zst", &NO_IMAGES[..]),
        ("k3s", &binary),
    ];
    for (name, content) in files {
        sums += &format!("{}  {name}\n", sha256(content)?);
        mirror.put(&format!("{folder}/{name}"), content);
    }
    mirror.put(&format!("{folder}/sha256sum-amd64.txt"), sums);
    Ok(tag)
}

/// The stand-in learns its version, and where its parts are on a host, from a last line.
fn stand_in(tag: &str, kubernetes: &str) -> Result<Vec<u8>> {
    let on_host = |path: &Path| -> Result<String> {
        let part = path.strip_prefix(cache_dir()?.join("parts"))?;
        Ok(format!("/media/lab-parts/{}", part.display()))
    };
    let path = [
        on_host(&parts::kubernetes(kubernetes)?)?,
        on_host(&parts::etcd()?.with_file_name(""))?,
        on_host(&parts::containerd(parts::CONTAINERD)?)?,
        on_host(&parts::debian_tools()?.join("usr/sbin"))?,
    ];
    let cni = on_host(&parts::cni_plugins()?)?;
    let release = json!({"version": tag, "path": path.join(":"), "cni": cni});
    let mut binary = fs::read(program("keyway-k3s-stand-in")?)?;
    binary.extend(format!("\n{release}").bytes());
    Ok(binary)
}

/// What k3s's configuration needs on a host of the lab.
pub fn node_settings(lab: &Lab) -> Result<Value> {
    Ok(json!({
        "pause-image": format!("{}/pause:3.10.1", lab.registry()?.address()),
        // The host's disk is an overlay, on which no other can lie.
        "snapshotter": "native",
        "kube-proxy-arg": ["conntrack-max-per-core=0"],
    }))
}

/// The components whose images the lab lacks.
pub const DISABLED: &str = "coredns,local-storage,metrics-server,servicelb,traefik";

/// Fails if anything of k3s is left that a snapshot does not show.
pub fn assert_no_trace(host: &Host) -> Result<()> {
    let traces = host.sh("pgrep -a 'k3s|kube|etcd|containerd|pause' || :
         iptables-save | grep -E 'KUBE|CNI|FLANNEL' || :
         ip netns list
         ls -d /run/k3s /run/flannel /run/containerd 2>/dev/null || :")?;
    ensure!(traces.is_empty(), "left on {}:\n{traces}", host.name());
    Ok(())
}
