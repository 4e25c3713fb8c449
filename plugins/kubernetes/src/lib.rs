//! The `distribution` plugin for Kubernetes as kubeadm sets it up.

mod address;
mod adopt;
mod check;
mod cluster;
mod kubelet;
mod manifests;
mod network;
mod offline;
mod release;
mod reset;
#[cfg(test)]
mod tests;
mod upgrade;

use keyway_sdk::network::NodeLeftovers;
use keyway_sdk::{
    Capabilities, Changes, Context, Description, Exports, Machine, Package, Plugin, Problem,
    Resolution, Result, Role, description, existence, json, node, runtime, strings,
};
use serde::Deserialize;

const PROGRAMS: [(&str, &str); 3] = [
    ("kubeadm", "/usr/local/bin/kubeadm"),
    ("kubelet", "/usr/local/bin/kubelet"),
    ("kubectl", "/usr/local/bin/kubectl"),
];
/// What kubeadm makes, beside [`node::STATE`].
const STATE: [&str; 7] = [
    "/etc/kubernetes",
    "/etc/kubernetes/manifests",
    "/etc/kubernetes/pki",
    "/run/kubeadm",
    "/var/lib/dockershim",
    "/var/lib/etcd",
    "/var/log/kubernetes",
];

struct Kubernetes;
keyway_sdk::export!(Kubernetes);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    image_repository: Option<String>,
    cgroup_driver: Option<String>,
    skip_checks: Vec<String>,
    patches: Option<String>,
    ignore_preflight_errors: Vec<String>,
}

type Cx = Context<Settings>;

impl Plugin for Kubernetes {
    type Settings = Settings;

    fn describe() -> Description {
        let programs = PROGRAMS.map(|(_, path)| path);
        Description {
            capabilities: Capabilities {
                query: strings(
                    &[
                        &node::QUERIES[..],
                        &cluster::QUERIES,
                        &upgrade::QUERIES,
                        &offline::QUERIES,
                        &NodeLeftovers::queries(),
                        &[
                            existence::QUERY,
                            reset::PROBE,
                            adopt::READ_LINK,
                            kubelet::COMMAND_LINE,
                        ],
                    ]
                    .concat(),
                ),
                run: strings(
                    &[
                        &reset::RUNS[..],
                        &[upgrade::RUN],
                        &NodeLeftovers::programs(),
                    ]
                    .concat(),
                ),
                write: strings(
                    &[
                        &state()[..],
                        &adopt::LINKS,
                        &programs,
                        &kubelet::PATHS,
                        &[network::LEFTOVERS.record, adopt::SCRIPTS],
                    ]
                    .concat(),
                ),
                units: strings(&[kubelet::SERVICE]),
                sites: strings(&[
                    "dl.k8s.io",
                    "github.com",
                    runtime::CN_MIRROR,
                    release::CNI_CN_MIRROR,
                ]),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "imageRepository": {
                        "description": "kubeadm's imageRepository, if it is not the private registry or registry.k8s.io.",
                        "type": "string",
                    },
                    "cgroupDriver": {
                        "description": "kubelet's cgroupDriver, for the runtime to match.",
                        "enum": ["systemd", "cgroupfs"],
                    },
                    "skipChecks": {
                        "description": "Checks to leave out, where kubeadm is told to ignore its own.",
                        "type": "array",
                        "items": { "enum": ["cpu", "memory", "cgroups", "ports", "etcd", "images"] },
                    },
                    "patches": {
                        "description": "The folder of kubeadm's patches on the machine, for an upgrade. By default /etc/kubernetes/patches, if it exists.",
                        "type": "string",
                    },
                    "ignorePreflightErrors": {
                        "description": "Preflight checks of `kubeadm upgrade` whose failure is only a warning.",
                        "type": "array",
                        "items": { "type": "string" },
                    },
                },
            })),
            ..description!("kubernetes", Role::Distribution)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        let mut packages = node::packages();
        if !cx.kubernetes()?.at_least(1, 32) {
            packages.push(Package::named("conntrack").with("rpm", "conntrack-tools"));
        }
        let exports = Exports {
            cgroup_driver: Some(
                cx.settings
                    .cgroup_driver
                    .as_deref()
                    .unwrap_or("systemd")
                    .into(),
            ),
            pause_image: Some(release::pause_image(cx)?),
            images: release::images(cx)?,
            packages,
            ports: node::ports(cx),
            ..Exports::default()
        };
        let mut resolution = Resolution {
            artifacts: release::artifacts(cx)?,
            images: exports.images.clone(),
            exports: exports.to_value(),
            bootstrap_defaults: address::defaults(cx),
            ..Resolution::default()
        };
        // kubeadm copies proxy variables into the control plane's manifests.
        if let Some(proxy) = &cx.request.proxy {
            for name in ["NO_PROXY", "no_proxy"] {
                resolution
                    .bootstrap_environment
                    .insert(name.into(), proxy.no_proxy.join(","));
            }
        }
        Ok(resolution)
    }

    fn check(cx: &Cx, machine: &dyn Machine) -> Result<Vec<Problem>> {
        if cx.progress.claimed {
            Ok(Vec::new())
        } else {
            check::problems(cx, machine)
        }
    }

    fn apply(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        if offline::applies(cx) && !cx.progress.bootstrapped {
            if cx.round > 0 {
                return offline::confirm_images(cx, machine);
            }
            out.again();
        }
        network::LEFTOVERS.record(cx, machine, out)?;
        install(cx, out);
        Ok(())
    }

    fn upgrade(cx: &Cx, _previous: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        upgrade::upgrade(cx, machine, out)
    }

    /// Registries and proxies are the runtime's business.
    fn reconfigure(_: &Cx, _: &Cx, _: &dyn Machine, _: &mut Changes) -> Result<()> {
        Ok(())
    }

    fn adopt(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        adopt::adopt(cx, machine, out)
    }

    fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        reset::reset(cx, machine, out)
    }
}

/// All that kubeadm, kubelet and the network plugins make.
fn state() -> Vec<&'static str> {
    [&STATE[..], &node::STATE].concat()
}

fn install(cx: &Cx, out: &mut Changes) {
    out.reserve(&state());
    for (id, path) in PROGRAMS {
        out.install(id, path, 0o755);
    }
    out.unpack(release::CNI, "/opt/cni/bin");
    kubelet::apply(cx, out);
}
