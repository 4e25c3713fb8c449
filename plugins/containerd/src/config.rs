//! config.toml: the machine's own settings, then ours, then the operator's.

use keyway_sdk::model::Task;
use keyway_sdk::{Changes, Machine, Problem, Result, Value, json, merge, runtime};

use crate::installation::{Installation, Origin};
use crate::our_keys::OurKeys;
use crate::schema::{self, put, take};
use crate::{Cx, registries, toml_text};

const PATH: &str = "/etc/containerd/config.toml";

pub fn write(
    cx: &Cx,
    machine: &dyn Machine,
    installation: &Installation,
    out: &mut Changes,
) -> Result<()> {
    let only_registries =
        cx.is_reconfiguring() || (cx.progress.adopted && installation.origin == Origin::Found);
    // On a running node, bootstrap data or a GPU's installer may have added to our file.
    let (mut config, mut cri, mut keys) = match (installation.origin, cx.progress.task) {
        (Origin::Ours, Task::Install) => (json!({}), json!({}), OurKeys::default()),
        _ => existing(machine)?,
    };
    let mut patch = json!({});
    if cx.settings.config.is_object() {
        patch = cx.settings.config.clone();
    }
    let mut cri_patch = login(cx, machine)?;
    merge(&mut cri_patch, schema::take_cri(&mut patch));
    keys.withdraw(&mut config, &mut cri, only_registries);
    add_hosts_folder(&mut cri);
    if only_registries {
        let registry = take(&mut cri_patch, &["registry"]);
        cri_patch = registry.map_or(json!({}), |registry| json!({ "registry": registry }));
        patch = json!({});
    } else {
        add_node_settings(cx, &mut cri);
    }
    keys.add(&patch, &cri_patch);
    merge(&mut cri, cri_patch);
    merge(&mut config, patch);

    let has_login = ["configs", "auths"]
        .iter()
        .any(|key| cri.get("registry").and_then(|r| r.get(key)).is_some());
    schema::put_cri(&mut config, cri, &installation.version);
    let text = keys.note() + &toml_text::print(&config);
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

fn add_hosts_folder(cri: &mut Value) {
    let own_folders = take(cri, &["registry", "config_path"]);
    let others = own_folders
        .iter()
        .filter_map(Value::as_str)
        .flat_map(|folders| folders.split(':'));
    let others = others.filter(|folder| !["", registries::FOLDER].contains(folder));
    let folders: Vec<&str> = [registries::FOLDER].into_iter().chain(others).collect();
    put(cri, &["registry", "config_path"], folders.join(":").into());
}

/// The CRI settings that hold the private registry's login.
fn login(cx: &Cx, machine: &dyn Machine) -> Result<Value> {
    let Some(login) = runtime::login(&cx.request.registry, machine)? else {
        return Ok(json!({}));
    };
    let auth = json!({ "username": login.username, "password": login.password });
    Ok(json!({ "registry": { "configs": { registries::server(login.host): { "auth": auth } } } }))
}

/// The machine's configuration and its CRI settings, less all that would keep CRI from working.
fn existing(machine: &dyn Machine) -> Result<(Value, Value, OurKeys)> {
    let [text] = machine.read([PATH])?;
    let text = text.unwrap_or_default();
    let mut config = toml_text::parse(&text)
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
    Ok((config, cri, OurKeys::noted_in(&text)))
}
