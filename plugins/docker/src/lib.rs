//! The `runtime` plugin for Docker Engine, with cri-dockerd between it and kubelet.

mod cri;
mod daemon;
mod downloads;
mod images;
mod reset;
mod running;
#[cfg(test)]
mod tests;

use keyway_sdk::model::{PROXY_SECRET, REGISTRY_SECRET};
use keyway_sdk::{
    Capabilities, Changes, Context, Description, Exports, Machine, Package, Plugin, Problem,
    Resolution, Result, Role, Value, description, json, network, runtime, strings,
};
use serde::Deserialize;

struct Docker;
keyway_sdk::export!(Docker);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    config: Value,
    without_cri: bool,
}

type Cx = Context<Settings>;

impl Plugin for Docker {
    type Settings = Settings;

    fn describe() -> Description {
        let runs = [
            &images::RUNS[..],
            &network::programs(),
            &[reset::REMOVE, running::RELOAD],
        ];
        let paths = [
            &daemon::PATHS[..],
            &daemon::STATE,
            &cri::PATHS,
            &cri::STATE,
            &images::PATHS,
            &runtime::CRICTL_PATHS,
            &[reset::LEFTOVERS.record],
        ];
        Description {
            capabilities: Capabilities {
                query: strings(
                    &[
                        &daemon::QUERIES[..],
                        &network::queries(),
                        &[reset::LIST, running::LIVE_RESTORE],
                    ]
                    .concat(),
                ),
                run: strings(&runs.concat()),
                write: strings(&paths.concat()),
                units: strings(&[daemon::SERVICE, cri::SERVICE]),
                sites: strings(&[
                    "download.docker.com",
                    downloads::CN_MIRROR,
                    "github.com",
                    runtime::CN_MIRROR,
                ]),
                secrets: strings(&[REGISTRY_SECRET, PROXY_SECRET]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "config": { "description": "Merged into daemon.json.", "type": "object" },
                    "withoutCri": {
                        "description": "Stop at dockerd. Something else must then serve /run/cri-dockerd.sock.",
                        "type": "boolean",
                    },
                },
            })),
            ..description!("docker", Role::Runtime)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        runtime::require_socket(cx, cri::SOCKET)?;
        let mut artifacts = vec![downloads::docker(cx)?];
        if !cx.settings.without_cri {
            artifacts.extend([downloads::cri_dockerd(cx)?, runtime::crictl(cx)?]);
        }
        let mut exports = Exports {
            cri_socket: Some(cri::SOCKET.into()),
            runtime_unit: Some(cri::SERVICE.into()),
            packages: vec![Package::named("iptables")],
            ..Exports::default()
        };
        // With this gate on, `kubectl exec` fails through cri-dockerd.
        if cx.kubernetes()?.at_least(1, 36) {
            exports
                .kubelet_feature_gates
                .insert("ExtendWebSocketsToKubelet".into(), false);
        }
        Ok(Resolution {
            artifacts,
            exports: exports.to_value(),
            ..Resolution::default()
        })
    }

    fn check(cx: &Cx, _machine: &dyn Machine) -> Result<Vec<Problem>> {
        daemon::registry_settings(cx).map(|_| Vec::new())
    }

    fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        converge(cx, None, machine, out)
    }

    fn upgrade(cx: &Cx, previous: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        if runtime::stays_as_adopted(cx, previous, machine)? {
            return Ok(());
        }
        running::ensure_upgradable(cx, previous, machine)?;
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

/// `previous` is the context that a running node comes from.
fn converge(
    cx: &Cx,
    previous: Option<&Cx>,
    machine: &dyn Machine,
    out: &mut Changes,
) -> Result<()> {
    if let Some(previous) = previous
        && running::may_restart(cx, previous)?
        && !running::containers_outlive_a_restart(cx, machine, out)?
    {
        return Ok(());
    }
    daemon::apply(cx, previous, machine, out)?;
    images::apply(cx, machine, out)?;
    if !cx.settings.without_cri {
        cri::apply(cx, previous, out);
    }
    Ok(())
}
