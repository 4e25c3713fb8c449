//! The commands of `keyway host`, through a node's life.

use anyhow::Result;
use keyway_e2e::{Cli, object};
use keyway_lab::{GATEWAY, Host};
use serde_json::{Value, json};

use super::cost::Cost;
use super::ground::{Ground, NEXT, ensure_bare, ensure_changes, ensure_on, ensure_prepared};
use super::table::Table;

const MIRRORED: &str = "images.test";

pub fn run(ground: &Ground, table: &mut Table) -> Result<()> {
    for (size, hosts) in ground.sizes() {
        let mut cli = Cli::new(ground.lab(), hosts)?;
        let mut time = |case, cli: &Cli<'_>, action, arguments: &[&str]| {
            let (cost, report) = Cost::of_action(cli, action, arguments)?;
            table.add(case, size, cost);
            anyhow::Ok(report)
        };
        ensure_changes(&time("`check`", &cli, "check", &[])?, hosts, false)?;
        ensure_changes(&time("`plan`", &cli, "plan", &[])?, hosts, true)?;
        time("`apply`", &cli, "apply", &[])?;
        ensure_prepared(hosts)?;
        ensure_changes(&time("a second `apply`", &cli, "apply", &[])?, hosts, false)?;

        cli.run("apply", &["--bootstrap", &cli.file("data", "#!/bin/sh\n")?])?;
        cli.set(&registry_mirror());
        time("`reconfigure`", &cli, "reconfigure", &[])?;
        ensure_registry_mirror(hosts)?;
        let next = ["--kubernetes-version", NEXT];
        time("`upgrade`, without kubeadm's part", &cli, "upgrade", &next)?;
        ensure_upgraded(hosts)?;
        time("`reset`", &cli, "reset", &["--purge"])?;
        ensure_bare(hosts)?;
    }
    for count in [200, 2000] {
        table.add(
            "`check` of one host in a long file",
            &format!("{count} entries"),
            among_many(ground, count)?,
        );
    }
    Ok(())
}

/// A patch for a KKCluster's spec that changes what running nodes have.
pub fn registry_mirror() -> Value {
    json!({"registry": {"mirrors": {MIRRORED: [format!("http://{GATEWAY}:5000")]}}})
}

pub fn ensure_registry_mirror(hosts: &[Host]) -> Result<()> {
    ensure_on(
        hosts,
        &format!("test -d /etc/containerd/certs.d/{MIRRORED}"),
    )
}

pub fn ensure_upgraded(hosts: &[Host]) -> Result<()> {
    ensure_on(hosts, &format!("kubelet --version | grep -F {NEXT}"))
}

/// The other entries are only read: their addresses are unused ones of the lab.
fn among_many(ground: &Ground, count: usize) -> Result<Cost> {
    let hosts = ground.one();
    let mut cli = Cli::new(ground.lab(), hosts)?;
    let other = |number: usize| {
        let address = format!("10.77.{}.{}", 100 + number / 250, 1 + number % 250);
        object(
            "KKHost",
            &format!("other-{number}"),
            json!({"address": address}),
        )
    };
    cli.others.extend((1..count).map(other));
    let (cost, report) = Cost::of_action(&cli, "check", &[hosts[0].name()])?;
    ensure_changes(&report, hosts, false)?;
    Ok(cost)
}
