//! config.toml: the machine's own settings, then ours, then the operator's.

use keyway_sdk::runtime::RegistryAddress;
use keyway_sdk::{Changes, Machine, Problem, Result, Value, json, merge};

use crate::installation::{Installation, Origin};
use crate::schema::{self, put, take};
use crate::{Cx, registries, toml_text};

const PATH: &str = "/etc/containerd/config.toml";

pub fn write(
    cx: &Cx,
    machine: &dyn Machine,
    installation: &Installation,
    out: &mut Changes,
) -> Result<()> {
    let (mut config, mut cri) = match installation.origin {
        Origin::Ours => (json!({}), json!({})),
        Origin::Found | Origin::Overlaid => existing(machine)?,
    };
    let own_folders = take(&mut cri, &["registry", "config_path"]);
    let others = own_folders
        .iter()
        .filter_map(Value::as_str)
        .flat_map(|folders| folders.split(':'));
    let others = others.filter(|folder| !["", registries::FOLDER].contains(folder));
    let folders: Vec<&str> = [registries::FOLDER].into_iter().chain(others).collect();
    merge(
        &mut cri,
        json!({
            "sandbox_image": cx.exports.pause_image,
            "cni": { "bin_dir": "/opt/cni/bin", "conf_dir": "/etc/cni/net.d" },
            "containerd": { "runtimes": { "runc": {
                "runtime_type": "io.containerd.runc.v2",
                "options": { "SystemdCgroup": cx.exports.systemd_cgroups() },
            }}},
            "registry": { "config_path": folders.join(":") },
        }),
    );
    if cx.facts.selinux {
        put(&mut cri, &["enable_selinux"], true.into());
    }
    if let Some(registry) = RegistryAddress::private(&cx.request.registry)? {
        let secret = machine.registry_secret()?;
        if let Some(username) = secret.username.filter(|name| !name.is_empty()) {
            let login = json!({ "username": username, "password": secret.password });
            put(
                &mut cri,
                &[
                    "registry",
                    "configs",
                    registries::server(registry.host),
                    "auth",
                ],
                login,
            );
        }
    }
    if cx.settings.config.is_object() {
        let mut patch = cx.settings.config.clone();
        merge(&mut cri, schema::take_cri(&mut patch));
        merge(&mut config, patch);
    }

    let has_login = ["configs", "auths"]
        .iter()
        .any(|key| cri.get("registry").and_then(|r| r.get(key)).is_some());
    schema::put_cri(&mut config, cri, &installation.version);
    if has_login {
        out.write_secret(PATH, toml_text::print(&config));
    } else {
        out.write(PATH, toml_text::print(&config));
    }
    Ok(())
}

/// The machine's own configuration and its CRI settings, less all that would keep CRI from working.
fn existing(machine: &dyn Machine) -> Result<(Value, Value)> {
    let [text] = machine.read([PATH])?;
    let mut config = toml_text::parse(&text.unwrap_or_default())
        .ok_or_else(|| Problem::new(format!("{PATH} is not valid TOML"), "correct or remove it"))?;
    let mut cri = schema::take_cri(&mut config);
    if let Some(Value::Array(mut disabled)) = take(&mut config, &["disabled_plugins"]) {
        disabled.retain(|name| !schema::CRI_NAMES.iter().any(|cri| name == cri));
        put(&mut config, &["disabled_plugins"], disabled.into());
    }
    take(&mut cri, &["systemd_cgroup"]);

    // containerd disables CRI if it finds these beside config_path.
    let hosts = cri.pointer("/registry/configs").and_then(Value::as_object);
    let hosts: Vec<String> = hosts
        .into_iter()
        .flat_map(|hosts| hosts.keys().cloned())
        .collect();
    let mut dropped: Vec<Value> = take(&mut cri, &["registry", "mirrors"])
        .into_iter()
        .collect();
    dropped.extend(
        hosts
            .iter()
            .filter_map(|host| take(&mut cri, &["registry", "configs", host, "tls"])),
    );
    if dropped.iter().any(|table| *table != json!({})) {
        machine.log(&format!("the registry mirrors and TLS settings in {PATH} are off until reset: state them in the cluster's registry"));
    }
    Ok((config, cri))
}
