//! containerd at k3s's paths, with its registries, imported images and a bridge for pods.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Config;
use crate::http::until;
use crate::programs::Programs;
use crate::write;

pub const SOCKET: &str = "/run/k3s/containerd/containerd.sock";
/// The keys of a registry's settings. They are checked, and not used.
const ACCESS: [(&str, &str); 2] = [
    ("auth", "auth identity_token password username"),
    ("tls", "ca_file cert_file insecure_skip_verify key_file"),
];

/// registries.yaml.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Registries {
    mirrors: BTreeMap<String, Mirror>,
    configs: BTreeMap<String, BTreeMap<String, BTreeMap<String, Value>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mirror {
    endpoint: Vec<String>,
}

pub async fn start(config: &Config, programs: &Programs) -> Result<()> {
    let (etc, root) = (config.data("agent/etc"), config.data("agent/containerd"));
    write_registries(config, &format!("{etc}/containerd/certs.d"))?;
    // Every node has the same range, so pods do not reach those of another.
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": "10.42.0.0/24"}]]});
    let bridge = json!({"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipMasq": true, "ipam": ipam});
    let network = json!({"cniVersion": "1.0.0", "name": "cbr0", "plugins": [bridge]});
    write(
        &format!("{etc}/cni/net.d/10-flannel.conflist"),
        network.to_string(),
    )?;

    let pause = config
        .get("pause-image")
        .unwrap_or("rancher/mirrored-pause:3.6");
    let snapshotter = config.get("snapshotter").unwrap_or("overlayfs");
    let settings = format!(
        r#"version = 3
root = "{root}"
state = "/run/k3s/containerd"
grpc.address = "{SOCKET}"
[plugins."io.containerd.internal.v1.opt"]
path = "{root}"
[plugins."io.containerd.cri.v1.images"]
snapshotter = "{snapshotter}"
use_local_image_pull = true
pinned_images.sandbox = "{pause}"
registry.config_path = "{etc}/containerd/certs.d"
[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
cni.bin_dirs = ["{}"]
cni.conf_dir = "{etc}/cni/net.d"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
"#,
        programs.cni_folder()
    );
    let settings = write(&format!("{etc}/containerd/config.toml"), settings)?;
    programs.start("containerd", [format!("--config={settings}")])?;

    let ctr = |arguments: &[&str]| {
        let mut ctr = programs.command("ctr");
        ctr.args(["--address", SOCKET, "--namespace=k8s.io"]);
        let output = ctr.args(arguments).output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    };
    until("containerd", async || ctr(&["version"])).await;
    for archive in fs::read_dir(config.data("agent/images"))
        .into_iter()
        .flatten()
    {
        let path = archive?.path().display().to_string();
        if path.ends_with(".tar") {
            ctr(&["images", "import", "--local", "--no-unpack", &path])?;
        }
    }
    Ok(())
}

fn write_registries(config: &Config, folder: &str) -> Result<()> {
    let file = config.get("private-registry");
    let Ok(text) = fs::read_to_string(file.unwrap_or("/etc/rancher/k3s/registries.yaml")) else {
        return Ok(());
    };
    let registries: Registries = serde_saphyr::from_str(&text).context("in registries.yaml")?;
    for (section, settings) in registries.configs.values().flatten() {
        for key in settings.keys() {
            let has = |&(name, keys): &(&str, &str)| {
                name == section && keys.split(' ').any(|known| known == key)
            };
            ensure!(
                ACCESS.iter().any(has),
                "registries.yaml has no {section}.{key}"
            );
        }
    }
    for (registry, mirror) in registries.mirrors {
        let hosts = mirror
            .endpoint
            .iter()
            .map(|url| format!("[host.{url:?}]\n"));
        write(
            &format!("{folder}/{registry}/hosts.toml"),
            hosts.collect::<String>(),
        )?;
    }
    Ok(())
}
