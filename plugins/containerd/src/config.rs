//! config.toml: the machine's own settings, then ours, then the operator's.

use keyway_sdk::runtime::RegistryAddress;
use keyway_sdk::{Changes, Machine, Problem, Result, Value, json, merge};

use crate::installation::{Installation, Origin};
use crate::schema::{self, put, take};
use crate::{Cx, registries, toml_text};

const PATH: &str = "/etc/containerd/config.toml";
/// The first line of a file with our login, so that we tell it from the user's when it must go.
const LOGIN_NOTE: &str = "# Keyway keeps the login for ";

pub fn write(
    cx: &Cx,
    machine: &dyn Machine,
    installation: &Installation,
    out: &mut Changes,
) -> Result<()> {
    let only_registries =
        cx.is_reconfiguring() || (cx.progress.adopted && installation.origin == Origin::Found);
    let (mut config, mut cri) = match installation.origin {
        Origin::Ours if !only_registries => (json!({}), json!({})),
        _ => existing(machine)?,
    };
    let mut patch = json!({});
    if cx.settings.config.is_object() {
        patch = cx.settings.config.clone();
    }
    let mut cri_patch = schema::take_cri(&mut patch);
    let note = add_registries(cx, machine, &mut cri)?;
    if !only_registries {
        add_node_settings(cx, &mut cri);
        merge(&mut cri, cri_patch);
        merge(&mut config, patch);
    } else if let Some(registry) = take(&mut cri_patch, &["registry"]) {
        put(&mut cri, &["registry"], registry);
    }

    let has_login = ["configs", "auths"]
        .iter()
        .any(|key| cri.get("registry").and_then(|r| r.get(key)).is_some());
    schema::put_cri(&mut config, cri, &installation.version);
    let text = note.unwrap_or_default() + &toml_text::print(&config);
    if has_login {
        out.write_secret(PATH, text);
    } else {
        out.write(PATH, text);
    }
    Ok(())
}

fn add_node_settings(cx: &Cx, cri: &mut Value) {
    merge(
        cri,
        json!({
            "sandbox_image": cx.exports.pause_image,
            "cni": { "bin_dir": "/opt/cni/bin", "conf_dir": "/etc/cni/net.d" },
            "containerd": { "runtimes": { "runc": {
                "runtime_type": "io.containerd.runc.v2",
                "options": { "SystemdCgroup": cx.exports.systemd_cgroups() },
            }}},
        }),
    );
    if cx.facts.selinux {
        put(cri, &["enable_selinux"], true.into());
    }
}

/// Adds our folder of hosts files and the private registry's login. Gives the note on that login.
fn add_registries(cx: &Cx, machine: &dyn Machine, cri: &mut Value) -> Result<Option<String>> {
    let own_folders = take(cri, &["registry", "config_path"]);
    let others = own_folders
        .iter()
        .filter_map(Value::as_str)
        .flat_map(|folders| folders.split(':'));
    let others = others.filter(|folder| !["", registries::FOLDER].contains(folder));
    let folders: Vec<&str> = [registries::FOLDER].into_iter().chain(others).collect();
    put(cri, &["registry", "config_path"], folders.join(":").into());

    let Some(registry) = RegistryAddress::private(&cx.request.registry)? else {
        return Ok(None);
    };
    let (server, secret) = (
        registries::server(registry.host),
        machine.registry_secret()?,
    );
    let Some(username) = secret.username.filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let login = json!({ "username": username, "password": secret.password });
    put(cri, &["registry", "configs", server, "auth"], login);
    Ok(Some(format!("{LOGIN_NOTE}{server}\n")))
}

/// The machine's configuration and its CRI settings, less our earlier login and all that would
/// keep CRI from working.
fn existing(machine: &dyn Machine) -> Result<(Value, Value)> {
    let [text] = machine.read([PATH])?;
    let text = text.unwrap_or_default();
    let mut config = toml_text::parse(&text)
        .ok_or_else(|| Problem::new(format!("{PATH} is not valid TOML"), "correct or remove it"))?;
    let mut cri = schema::take_cri(&mut config);
    if let Some(server) = text.lines().find_map(|line| line.strip_prefix(LOGIN_NOTE)) {
        take(&mut cri, &["registry", "configs", server, "auth"]);
    }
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
