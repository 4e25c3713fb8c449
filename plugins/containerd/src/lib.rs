//! The `runtime` plugin for containerd 1.6 and later.

mod config;
mod downloads;
mod images;
mod installation;
mod our_keys;
mod registries;
mod reset;
mod schema;
#[cfg(test)]
mod tests;
mod toml_text;

use keyway_sdk::model::{PROXY_SECRET, REGISTRY_SECRET};
use keyway_sdk::{
    Capabilities, Changes, Context, Description, Exports, Machine, Plugin, Problem, Resolution,
    Result, Role, Value, description, json, runtime, strings,
};
use serde::Deserialize;

use crate::installation::Installation;

const SOCKET: &str = "unix:///run/containerd/containerd.sock";
const SERVICE: &str = "containerd.service";
const DROP_INS: &str = "/etc/systemd/system/containerd.service.d";
/// What containerd makes when it runs.
const STATE: [&str; 7] = [
    "/etc/cni",
    "/etc/cni/net.d",
    "/opt/containerd",
    "/run/containerd",
    "/run/nri",
    "/var/lib/containerd",
    runtime::IMAGE_FOLDER,
];

struct Containerd;
keyway_sdk::export!(Containerd);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    config: Value,
    #[serde(rename = "static")]
    static_build: Option<bool>,
}

type Cx = Context<Settings>;

impl Plugin for Containerd {
    type Settings = Settings;

    fn describe() -> Description {
        let paths = [
            &STATE[..],
            &installation::PATHS,
            &runtime::CRICTL_PATHS,
            &["/etc/containerd", DROP_INS],
        ];
        Description {
            capabilities: Capabilities {
                query: strings(&[installation::VERSION, images::LIST]),
                run: strings(&[&images::RUNS[..], &[reset::KILL_SHIMS, reset::DELETE]].concat()),
                write: strings(&paths.concat()),
                units: strings(&[SERVICE]),
                sites: strings(&["github.com", runtime::CN_MIRROR]),
                secrets: strings(&[REGISTRY_SECRET, PROXY_SECRET]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "config": {
                        "description": "Merged into config.toml; null removes a key. CRI settings may be in any schema's place, or below plugins.cri.",
                        "type": "object",
                    },
                    "static": {
                        "description": "Whether to take the static build. By default only systems with too old a glibc do.",
                        "type": "boolean",
                    },
                },
            })),
            ..description!("containerd", Role::Runtime)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        runtime::require_socket(cx, SOCKET)?;
        let exports = Exports {
            cri_socket: Some(SOCKET.into()),
            runtime_unit: Some(SERVICE.into()),
            ..Exports::default()
        };
        Ok(Resolution {
            artifacts: vec![
                downloads::containerd(cx)?,
                downloads::runc(cx)?,
                runtime::crictl(cx)?,
            ],
            alternatives: downloads::other_build(cx)?.into_iter().collect(),
            exports: exports.to_value(),
            ..Resolution::default()
        })
    }

    fn check(cx: &Cx, machine: &dyn Machine) -> Result<Vec<Problem>> {
        if !cx.progress.claimed {
            Installation::find(cx, None, machine)?;
        }
        Ok(Vec::new())
    }

    fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        converge(cx, None, machine, out)
    }

    fn upgrade(cx: &Cx, previous: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        if runtime::stays_as_adopted(cx, previous, machine)? {
            return Ok(());
        }
        installation::ensure_no_way_back(cx, machine)?;
        converge(cx, Some(previous), machine, out)
    }

    fn reconfigure(cx: &Cx, previous: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        converge(cx, Some(previous), machine, out)
    }

    /// It may serve more than Kubernetes, so it stays the machine's own.
    fn adopt(_cx: &Cx, _machine: &dyn Machine, _out: &mut Changes) -> Result<()> {
        Ok(())
    }

    fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        reset::reset(cx, machine, out)
    }
}

/// Containers outlive a restart of the service, so the same changes suit a running node.
fn converge(
    cx: &Cx,
    previous: Option<&Cx>,
    machine: &dyn Machine,
    out: &mut Changes,
) -> Result<()> {
    let installation = Installation::find(cx, previous, machine)?;
    out.reserve(&STATE);
    installation.apply(out);
    config::write(cx, machine, &installation, out)?;
    runtime::configure_proxy(cx, machine, out, DROP_INS, "/etc/containerd/proxy.env")?;
    // containerd reads the registries' files at each pull, so they cause no restart.
    let restart_on = out.files();
    registries::write(cx, machine, out)?;
    out.remove_stale(cx, registries::FOLDER);
    out.start(SERVICE, restart_on);
    runtime::install_crictl(cx, previous, out, SOCKET);
    images::import(cx, machine, &installation.version, out)
}
