//! The `os` plugin for any Linux with systemd.

mod check;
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
    Resolution, Result, Role, description, json, strings,
};
use serde::Deserialize;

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
                        &[nftables::QUERY],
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
                        &check::READS,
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
        let [filesystems, forward4, forward6, bridge4, bridge6] = kernel::READS;
        let [hosts, cloud_init, fstab, swaps, kernel @ ..] = machine.read([
            hostname::HOSTS,
            hostname::CLOUD_INIT,
            swap::FSTAB,
            swap::IN_USE,
            filesystems,
            forward4,
            forward6,
            bridge4,
            bridge6,
        ])?;
        let swap_in_use = swap::in_use(swaps.as_deref());
        let open_ports = cx.request.firewall == Firewall::Open;
        // The kernel's files are written last, so a machine that has them needs no second look.
        let settled = cx.manages(kernel::SYSCTL_FILE)
            && cx.facts.hostname == cx.request.host.name
            && (cx.settings.keep_swap || !swap_in_use)
            && !open_ports;
        let [addresses, zones, default_zone, ufw] = firewall::queries(open_ports);
        let [hostname_tool, swap_units, firewalls @ ..] = if settled {
            Default::default()
        } else {
            machine.query_some([
                Some(hostname::query()),
                Some(swap::query()),
                addresses,
                zones,
                default_zone,
                ufw,
            ])?
        };

        hostname::apply(
            cx,
            hosts.as_deref(),
            cloud_init.is_some(),
            hostname_tool.is_some_and(|tool| tool.ok()),
            out,
        );
        if !cx.settings.keep_swap {
            let units = swap_units.unwrap_or_default().stdout;
            swap::apply(
                fstab.as_deref().unwrap_or_default(),
                swap_in_use,
                &units,
                out,
            );
        }
        firewall::open(cx, &firewalls, machine, out)?;
        kernel::apply(cx, &kernel.into(), out);
        Ok(())
    }
}
