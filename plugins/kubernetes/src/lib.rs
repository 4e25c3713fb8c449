//! The `distribution` plugin for Kubernetes as kubeadm sets it up.

mod address;
mod check;
mod kubelet;
mod network;
mod offline;
mod release;
mod reset;
#[cfg(test)]
mod tests;

use keyway_sdk::{
    Capabilities, Changes, Context, Description, Exports, Machine, Package, Plugin, Port, Problem,
    Resolution, Result, Role, description, json, runtime, strings,
};
use serde::Deserialize;

const PROGRAMS: [(&str, &str); 3] = [
    ("kubeadm", "/usr/local/bin/kubeadm"),
    ("kubelet", "/usr/local/bin/kubelet"),
    ("kubectl", "/usr/local/bin/kubectl"),
];
/// What kubeadm, kubelet and the usual network plugins make. A folder that holds something of
/// the user's is left alone, so its parts that would harm the next cluster are named too.
const STATE: [&str; 28] = [
    "/etc/cni",
    "/etc/cni/net.d",
    "/etc/cni/net.d/05-cilium.conflist",
    "/etc/cni/net.d/10-calico.conflist",
    "/etc/cni/net.d/10-flannel.conflist",
    "/etc/cni/net.d/calico-kubeconfig",
    "/etc/kubernetes",
    "/etc/kubernetes/manifests",
    "/etc/kubernetes/pki",
    "/opt/cni",
    "/run/calico",
    "/run/cilium",
    "/run/flannel",
    "/run/kubeadm",
    "/run/kubernetes",
    "/run/nodeagent",
    "/usr/libexec/kubernetes",
    "/var/lib/calico",
    "/var/lib/cni",
    "/var/lib/cni/flannel",
    "/var/lib/cni/networks/cbr0",
    "/var/lib/dockershim",
    "/var/lib/etcd",
    "/var/lib/kubelet",
    "/var/log/calico",
    "/var/log/containers",
    "/var/log/kubernetes",
    "/var/log/pods",
];

struct Kubernetes;
keyway_sdk::export!(Kubernetes);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    image_repository: Option<String>,
    cgroup_driver: Option<String>,
    skip_checks: Vec<String>,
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
                        &check::QUERIES[..],
                        &network::QUERIES,
                        &offline::QUERIES,
                        &keyway_sdk::network::queries(),
                        &[reset::PROBE],
                    ]
                    .concat(),
                ),
                run: strings(&[&reset::RUNS[..], &keyway_sdk::network::programs()].concat()),
                write: strings(
                    &[
                        &STATE[..],
                        &programs,
                        &kubelet::PATHS,
                        &[network::LEFTOVERS.record],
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
                },
            })),
            ..description!("kubernetes", Role::Distribution)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        let mut packages = vec![
            Package::named("iptables"),
            Package::named("iproute2").with("rpm", "iproute"),
        ];
        if !cx.kubernetes()?.at_least(1, 32) {
            packages.push(Package::named("conntrack").with("rpm", "conntrack-tools"));
        }
        let ports: &[u16] = if cx.request.host.control_plane {
            &[6443, 2379, 2380, 10250]
        } else {
            &[10250]
        };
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
            ports: ports.iter().copied().map(Port::tcp).collect(),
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
        if offline::is_due(cx) {
            if cx.round > 0 {
                return offline::confirm_images(cx, machine);
            }
            out.again();
        }
        network::LEFTOVERS.record(cx, machine, out)?;
        out.reserve(&STATE);
        for (id, path) in PROGRAMS {
            out.install(id, path, 0o755);
        }
        out.unpack(release::CNI, "/opt/cni/bin");
        kubelet::apply(cx, out);
        Ok(())
    }

    fn reset(cx: &Cx, machine: &dyn Machine, out: &mut Changes) -> Result<()> {
        reset::reset(cx, machine, out)
    }
}
