//! The `distribution` plugin for k3s, which is its own container runtime.

mod check;
mod config;
mod registries;
mod release;
mod reset;
mod service;
#[cfg(test)]
mod tests;

use keyway_sdk::model::{PROXY_SECRET, REGISTRY_SECRET};
use keyway_sdk::network::{self, NodeLeftovers};
use keyway_sdk::{
    Capabilities, Change, Changes, Command, Context, Description, Exports, Machine, Plugin, Port,
    Problem, Protocol, Resolution, Result, Role, Version, description, existence, json, node,
    runtime, strings,
};
use serde::Deserialize;

const PROGRAM: &str = "/usr/local/bin/k3s";
/// k3s acts as the program by whose name it is called.
const LINKS: [&str; 3] = [
    "/usr/local/bin/crictl",
    "/usr/local/bin/ctr",
    "/usr/local/bin/kubectl",
];
/// Where the bootstrap data of cluster-api-k3s and of CAPKK looks for k3s's install script.
const INSTALLERS: [&str; 2] = ["/opt/install.sh", "/usr/local/bin/k3s-install.sh"];
const VERSION: &str = "/usr/local/bin/k3s --version";
const DATA: &str = "/var/lib/rancher/k3s";
/// What k3s makes. The rest of [`DATA`] is the user's: `storage` holds local-path volumes.
const STATE: [&str; 10] = [
    "/etc/rancher/k3s",
    "/etc/rancher/k3s/config.yaml.d",
    "/etc/rancher/k3s/k3s.yaml",
    "/etc/rancher/node",
    "/run/k3s",
    "/run/containerd",
    "/run/nri",
    "/var/lib/rancher/k3s/agent",
    "/var/lib/rancher/k3s/data",
    "/var/lib/rancher/k3s/server",
];
const LEFTOVERS: NodeLeftovers = NodeLeftovers {
    record: "/var/lib/keyway-k3s/network-before",
};
/// Flannel's VXLAN, which k3s runs unless told otherwise.
const FLANNEL: Port = Port {
    first: 8472,
    last: 8472,
    protocol: Protocol::Udp,
};

struct K3s;
keyway_sdk::export!(K3s);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    air_gap_images: Option<bool>,
    skip_checks: Vec<String>,
}

type Cx = Context<Settings>;

impl Plugin for K3s {
    type Settings = Settings;

    fn describe() -> Description {
        let queries = [
            &[
                VERSION,
                existence::QUERY,
                network::ADDRESSES,
                check::CLOUD_SETUP,
            ][..],
            &node::QUERIES,
            &reset::QUERIES,
            &NodeLeftovers::queries(),
        ];
        let paths = [
            &[PROGRAM, DATA, LEFTOVERS.record][..],
            &STATE,
            &node::STATE,
            &LINKS,
            &INSTALLERS,
            service::PATHS.as_flattened(),
        ];
        Description {
            provides: vec![Role::Runtime],
            capabilities: Capabilities {
                query: strings(&queries.concat()),
                run: strings(&[&reset::RUNS[..], &NodeLeftovers::programs()].concat()),
                read: strings(&node::CONTROLLER_LISTS),
                write: strings(&paths.concat()),
                units: strings(&service::NAMES),
                sites: strings(&["github.com", runtime::CN_MIRROR]),
                secrets: strings(&[REGISTRY_SECRET, PROXY_SECRET]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "airGapImages": {
                        "description": "Whether to place the release's own image archive. By default, as component.imageArchives.",
                        "type": "boolean",
                    },
                    "skipChecks": {
                        "description": "Checks to leave out.",
                        "type": "array",
                        "items": { "enum": ["cgroups", "ports"] },
                    },
                },
            })),
            ..description!("k3s", Role::Distribution)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        let exports = Exports {
            cri_socket: Some("unix:///run/k3s/containerd/containerd.sock".into()),
            packages: node::packages(),
            ports: [node::ports(cx), vec![FLANNEL]].concat(),
            ..Exports::default()
        };
        Ok(Resolution {
            exports: exports.to_value(),
            ..release::downloads(cx)?
        })
    }

    fn check(cx: &Cx, machine: &dyn Machine) -> Result<Vec<Problem>> {
        if cx.progress.claimed {
            Ok(Vec::new())
        } else {
            check::problems(cx, machine)
        }
    }

    fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        LEFTOVERS.record(cx, machine, out)?;
        out.reserve(&[&STATE[..], &node::STATE].concat());
        release::place_images(cx, out);
        for path in INSTALLERS {
            out.push(Change::Write {
                path: path.into(),
                content: include_bytes!("install.sh").into(),
                mode: 0o755,
                sensitive: false,
            });
        }
        config::write_defaults(cx, machine, out)?;

        // k3s reads all that follows only as it starts.
        let unwatched = out.files().len();
        out.install(release::BINARY, PROGRAM, 0o755);
        config::write_provider_id(cx, out);
        registries::write(cx, machine, out)?;
        service::write(cx, machine, out)?;
        let watched = out.files().split_off(unwatched);
        for name in service::NAMES {
            out.enable_watching(name, watched.clone());
        }

        let [taken] = machine.query([existence::query(LINKS)])?;
        for link in LINKS {
            if cx.manages(link) || !existence::confirms(&taken, link) {
                out.link(link, PROGRAM);
            }
        }
        Ok(())
    }

    fn upgrade(cx: &Cx, previous: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        // k3s would start on the data of any version, so Kubernetes' rule is kept here.
        let [about] = machine.query([Command::new(VERSION)])?;
        let installed = about.text().and_then(Version::find);
        let installed = installed.map_or_else(|| previous.kubernetes(), Ok)?;
        cx.kubernetes()?.ensure_may_follow(&installed)?;
        Self::apply(cx, machine, out)
    }

    fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        reset::reset(cx, machine, out)
    }
}
