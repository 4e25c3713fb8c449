//! Hosts as CAPKK leaves them.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_lab::{Host, Lab, Run, parts};
use serde_json::Value;

use super::capkk::{CLUSTER, PASSWORD, USER};
use crate::support::add_sudo_user;

const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/kubelet.conf";
/// Users' data, which CAPKK's own clean-up would wipe.
const DATA: [&str; 2] = ["/var/lib/rook/osd", "/var/openebs/volume"];

/// Runs one phase of `host.sh`.
pub fn phase(host: &Host, arguments: &[&str]) -> Result<()> {
    host.command("sh")
        .args(["-c", include_str!("host.sh"), "host.sh"])
        .args(arguments)
        .run()
        .map(drop)
}

/// Copies the mirror's file of this version and name into `folder`.
fn upload(lab: &Lab, host: &Host, version: &str, name: &str, folder: &str) -> Result<()> {
    let mirror = lab.mirror()?;
    let paths = mirror.paths();
    let path = paths
        .iter()
        .find(|path| path.contains(version) && path.ends_with(&format!("/{name}")))
        .with_context(|| format!("the mirror has no {name}"))?;
    let name = name.trim_end_matches(".amd64");
    host.write(&format!("{folder}/{name}"), mirror.read(path)?)
}

/// Does all that CAPKK does before it comes to the container runtime.
pub fn install_kubelet(lab: &Lab, host: &Host, pool: &[Host], version: &str) -> Result<()> {
    add_sudo_user(host, USER, PASSWORD)?;
    DATA.iter().try_for_each(|path| host.write(path, "kept"))?;
    let peers = pool
        .iter()
        .flat_map(|peer| [peer.address().to_string(), peer.name().into()]);
    let peers: Vec<String> = peers.collect();
    let mut arguments = vec!["prepare", host.name(), CLUSTER];
    arguments.extend(peers.iter().map(String::as_str));
    phase(host, &arguments)?;

    for program in ["kubeadm", "kubelet", "kubectl"] {
        upload(lab, host, version, program, "/usr/local/bin")?;
    }
    let plugins = format!("cni-plugins-linux-amd64-v{}.tgz", parts::CNI_PLUGINS);
    upload(lab, host, "", &plugins, "/opt/cni/bin")?;
    phase(host, &["kubelet", host.name(), &host.address().to_string()])
}

/// The mirror must serve [`parts::CONTAINERD_1_6`].
pub fn install_runtime(lab: &Lab, host: &Host) -> Result<()> {
    for archive in [
        format!("containerd-{}-linux-amd64.tar.gz", parts::CONTAINERD_1_6),
        format!("crictl-v{}-linux-amd64.tar.gz", parts::CRICTL),
    ] {
        upload(lab, host, "", &archive, "/usr/local/bin")?;
    }
    upload(lab, host, parts::RUNC, "runc.amd64", "/usr/local/sbin")?;
    phase(host, &["runtime", &lab.registry()?.address()])
}

/// Runs a Secret's cloud-config in CAPKK's way: files, then commands with no preflight checks.
pub fn bootstrap(host: &Host, secret: &Value) -> Result<()> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let data = String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["value"]))?)?;
    let config: Value = serde_saphyr::from_str(&data)?;
    for file in config["write_files"].as_array().context("no files")? {
        let path = text(&file["path"]);
        host.write(&path, text(&file["content"]))?;
        host.sh(&format!("chmod {} {path}", text(&file["permissions"])))?;
    }
    for command in config["runcmd"].as_array().context("no commands")? {
        host.sh(&text(command).replace(" --config ", " --ignore-preflight-errors=all --config "))?;
    }
    Ok(())
}

/// Whether the host has CAPKK's kubelet, which no reset leaves.
pub fn has_capkks_kubelet(host: &Host) -> bool {
    host.read(DROP_IN).is_ok()
}

pub fn assert_data_kept(host: &Host) -> Result<()> {
    DATA.iter().try_for_each(|path| {
        ensure!(host.read(path)? == b"kept", "{path} has changed");
        Ok(())
    })
}

/// Checks that Kubernetes has left the host, and the users' data has not.
pub fn assert_reset(host: &Host) -> Result<()> {
    let left = host.sh(&format!(
        "for path in {DROP_IN} /etc/kubernetes/* /var/lib/etcd/* /var/lib/kubelet/* /run/kubeadm/* \
            /usr/local/bin/kubelet /usr/bin/kubelet /var/lib/keyway /sys/class/net/cni0; do
            if [ -e $path ] || [ -L $path ]; then echo $path; fi
        done
        pgrep -l 'kube|etcd|pause' || true
        iptables-save | grep -m 1 KUBE || true"
    ))?;
    ensure!(left.is_empty(), "{} still has:\n{left}", host.name());
    assert_data_kept(host)
}
