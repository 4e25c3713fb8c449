//! dockerd: ours, or the one that the machine had.

use keyway_sdk::runtime::{self, RegistryAddress};
use keyway_sdk::{Changes, Command, Machine, Problem, Result, Value, json, merge};

use crate::{Cx, downloads, reset};

pub const SERVICE: &str = "docker.service";
pub const UNIT: &str = "/etc/systemd/system/docker.service";
const DROP_INS: &str = "/etc/systemd/system/docker.service.d";
pub const CONFIG: &str = "/etc/docker/daemon.json";
const CERTIFICATES: &str = "/etc/docker/certs.d";
const PROGRAM: &str = "/usr/local/bin/dockerd";
/// Off the PATH, where Docker's containerd and runc would hide the machine's own.
const HELPER_FOLDER: &str = "/usr/local/libexec/keyway-docker";
pub const PROBE: &str = "dockerd --version";
const DRIVER: &str = "docker info --format {{.CgroupDriver}}";

pub const QUERIES: [&str; 2] = [PROBE, DRIVER];
pub const PATHS: [&str; 5] = [
    UNIT,
    DROP_INS,
    PROGRAM,
    HELPER_FOLDER,
    "/usr/local/bin/docker",
];
/// What dockerd makes when it runs.
pub const STATE: [&str; 6] = [
    "/etc/docker",
    "/opt/containerd",
    "/run/containerd",
    "/run/docker",
    "/run/docker.sock",
    "/var/lib/docker",
];

pub fn apply(
    cx: &Cx,
    previous: Option<&Cx>,
    machine: &dyn Machine,
    out: &mut Changes,
) -> Result<()> {
    let found = if cx.manages(UNIT) {
        None
    } else {
        let [probe, driver] = machine.query([PROBE, DRIVER].map(Command::new))?;
        (!probe.not_found()).then_some(driver)
    };
    match found {
        None => install(cx, machine, out)?,
        Some(driver) => adjust(cx, previous, machine, driver.text(), out)?,
    }
    runtime::configure_proxy(cx, machine, out, DROP_INS, "/etc/docker/proxy.env")?;
    let mut restart_on = out.files();
    restart_on.retain(|path| path != reset::LEFTOVERS.record);
    if let Some(private) = RegistryAddress::private(&cx.request.registry)? {
        let folder = format!("{CERTIFICATES}/{}", private.host);
        runtime::write_certificates(&cx.request.registry, machine, out, &folder)?;
    }
    out.remove_stale(cx, CERTIFICATES);
    out.start(SERVICE, restart_on);
    Ok(())
}

fn install(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
    reset::LEFTOVERS.record(cx, machine, out)?;
    out.reserve(&STATE);
    // The unit comes before the programs, so that an interrupted install is known as ours.
    let path =
        format!("{HELPER_FOLDER}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    out.write_unit(
        UNIT,
        &runtime::container_service("Docker Engine", PROGRAM, &[("PATH", &path)]),
    );
    out.install_programs("docker", &downloads::PROGRAMS, "/usr/local/bin");
    out.install_programs("docker", &downloads::HELPERS, HELPER_FOLDER);
    let base = json!({
        "live-restore": true,
        "log-driver": "json-file",
        "log-opts": { "max-size": "10m", "max-file": "5" },
    });
    out.write(CONFIG, format!("{:#}\n", configured(cx, base, None)?));
    Ok(())
}

/// What the machine's daemon.json holds now.
pub fn own_config(machine: &dyn Machine) -> Result<Value> {
    let [text] = machine.read([CONFIG])?;
    let text = text.filter(|text| !text.trim().is_empty());
    let own = serde_json::from_str::<Value>(text.as_deref().unwrap_or("{}"))
        .ok()
        .filter(Value::is_object);
    own.ok_or_else(|| {
        Problem::new(
            format!("{CONFIG} is not a JSON object"),
            "correct or remove it",
        )
    })
}

/// A restart stops the user's containers, so the machine's dockerd gets only what it lacks.
fn adjust(
    cx: &Cx,
    previous: Option<&Cx>,
    machine: &dyn Machine,
    driver: Option<&str>,
    out: &mut Changes,
) -> Result<()> {
    let own = own_config(machine)?;
    let mut config = own.clone();
    if let Some(previous) = previous {
        let lists = registry_settings(previous)?.into_iter();
        for ((key, old), (_, new)) in lists.zip(registry_settings(cx)?) {
            let is_stale = |item: &Value| {
                old.iter().any(|old| item == old) && new.iter().all(|new| item != new)
            };
            if let Some(Value::Array(list)) = config.get_mut(key) {
                list.retain(|item| !is_stale(item));
            }
        }
    }
    let config = configured(cx, config, driver)?;
    if config != own || cx.manages(CONFIG) {
        // The user's settings may hold a proxy's login.
        out.write_secret(CONFIG, format!("{config:#}\n"));
    }
    Ok(())
}

/// `config` with our settings and then the operator's. `driver` is the cgroup driver in use.
fn configured(cx: &Cx, mut config: Value, driver: Option<&str>) -> Result<Value> {
    let wanted = if cx.exports.systemd_cgroups() {
        "systemd"
    } else {
        "cgroupfs"
    };
    if driver != Some(wanted) {
        merge(
            &mut config,
            json!({ "exec-opts": [format!("native.cgroupdriver={wanted}")] }),
        );
    }
    for (key, ours) in registry_settings(cx)? {
        let mut list = config
            .get(key)
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        for item in ours.into_iter().map(Value::from) {
            if !list.contains(&item) {
                list.push(item);
            }
        }
        if !list.is_empty() {
            merge(&mut config, json!({ key: list }));
        }
    }
    if cx.settings.config.is_object() {
        merge(&mut config, cx.settings.config.clone());
    }
    Ok(config)
}

/// The lists of daemon.json that come from the request.
pub fn registry_settings(cx: &Cx) -> Result<[(&'static str, Vec<String>); 2]> {
    let registry = &cx.request.registry;
    if let Some(other) = registry.mirrors.keys().find(|name| *name != "docker.io") {
        return Err(Problem::new(
            format!("Docker can mirror only docker.io, not {other}"),
            "remove that mirror, or use containerd",
        ));
    }
    let mirrors = registry
        .mirrors
        .values()
        .flatten()
        .chain(&registry.registry_mirrors);
    let mirrors = mirrors
        .map(|url| Ok(RegistryAddress::parse(url)?.url()))
        .collect::<Result<_>>()?;
    let mut insecure: Vec<String> = Vec::new();
    for name in &registry.insecure_registries {
        let address = RegistryAddress::parse(name)?;
        // Docker takes a range of addresses too.
        let is_range = address.scheme.is_none() && address.path.parse::<u8>().is_ok();
        insecure.push(if is_range { name } else { address.host }.into());
    }
    let private = RegistryAddress::private(registry)?;
    let unverified = |address: &RegistryAddress| {
        registry.plain_http || registry.insecure_skip_verify || address.scheme == Some("http")
    };
    insecure.extend(
        private
            .filter(unverified)
            .map(|address| address.host.into()),
    );
    Ok([
        ("registry-mirrors", mirrors),
        ("insecure-registries", insecure),
    ])
}
