//! The `os` plugin for any Linux with systemd.

mod check;
mod files;
mod firewall;
mod firewalld;
mod hostname;
mod iptables;
mod kernel;
mod nftables;
mod swap;
#[cfg(test)]
mod tests;
mod ufw;

use keyway_sdk::model::Firewall;
use keyway_sdk::{
    Capabilities, Changes, Context, Description, Exports, Machine, Package, Plugin, Problem,
    Resolution, Result, Role, description, json, network, node, strings,
};
use serde::Deserialize;

use crate::files::Files;

struct Linux;
keyway_sdk::export!(Linux);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    keep_swap: bool,
    ports: Vec<String>,
}

type Cx = Context<Settings>;

impl Plugin for Linux {
    type Settings = Settings;

    fn describe() -> Description {
        Description {
            capabilities: Capabilities {
                query: strings(
                    &[
                        &check::QUERIES[..],
                        &hostname::QUERIES,
                        &swap::QUERIES,
                        &firewall::QUERIES,
                        &iptables::QUERIES,
                        &[nftables::QUERY, firewalld::DEFAULT_ZONE, network::ADDRESSES],
                    ]
                    .concat(),
                ),
                run: strings(
                    &[
                        &hostname::RUNS[..],
                        &kernel::RUNS,
                        &swap::RUNS,
                        &firewall::RUNS,
                    ]
                    .concat(),
                ),
                env: strings(&["LC_ALL"]),
                read: strings(
                    &[
                        &kernel::READS[..],
                        &node::CONTROLLER_LISTS,
                        &[hostname::CLOUD_INIT, swap::IN_USE, firewalld::SHIPPED_ZONES],
                    ]
                    .concat(),
                ),
                write: strings(
                    &[
                        &hostname::WRITES[..],
                        &kernel::WRITES,
                        &swap::WRITES,
                        &[firewalld::ZONES],
                    ]
                    .concat(),
                ),
                units: strings(&swap::SERVICES),
                ..Capabilities::default()
            },
            settings_schema: Some(json!({
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "keepSwap": {
                        "description": "Leave swap on, for a kubelet that is set up to allow it.",
                        "type": "boolean",
                    },
                    "ports": {
                        "description": "More ports for the firewall to let in, such as 8472/udp.",
                        "type": "array",
                        "items": { "type": "string", "pattern": "^[0-9]+(-[0-9]+)?/(tcp|udp)$" },
                    },
                },
            })),
            ..description!("linux", Role::Os)
        }
    }

    fn resolve(cx: &Cx) -> Result<Resolution> {
        let policy = cx
            .facts
            .selinux
            .then(|| Package::default().with("rpm", "container-selinux"));
        let exports = Exports {
            packages: policy.into_iter().collect(),
            ports: firewall::extra_ports(&cx.settings.ports)?,
            ..Exports::default()
        };
        Ok(Resolution {
            exports: exports.to_value(),
            ..Resolution::default()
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
        let ends_swap = !cx.settings.keep_swap;
        let mut paths = kernel::files_to_apply(cx);
        paths.extend([hostname::HOSTS, hostname::CLOUD_INIT]);
        if ends_swap {
            paths.extend([swap::FSTAB, swap::IN_USE]);
        }
        // The ledger lists a file a moment before it is there.
        paths.extend(Some(kernel::SYSCTL_FILE).filter(|path| cx.manages(path)));
        let files = Files::read(machine, paths)?;

        // The kernel's files are written last, so a machine that has them needs no second look.
        let may_get_swap = !files.has(kernel::SYSCTL_FILE) || swap::in_use(&files);
        let [zones, ufw] = firewall::queries(cx.request.firewall == Firewall::Open);
        let [hostname_tool, swap_units, firewalls @ ..] = machine.query_some([
            hostname::query(cx),
            (ends_swap && may_get_swap).then(swap::query),
            zones,
            ufw,
        ])?;

        hostname::apply(cx, &files, hostname_tool.is_some_and(|tool| tool.ok()), out);
        if ends_swap {
            swap::apply(&files, &swap_units.unwrap_or_default().stdout, out);
        }
        firewall::open(cx, &firewalls, machine, out)?;
        kernel::apply(cx, &files, out);
        Ok(())
    }
}
