//! A rotated registry password reaches running nodes.

use anyhow::{Result, ensure};
use keyway_e2e::{Controller, instance, kk_cluster, secret};
use keyway_lab::{Access, Host, Lab, condition, in_parallel, wait_for};
use serde_json::{Value, json};

use super::{Turns, UP_TO_DATE};
use crate::support::images::{ca, start_sandbox};
use crate::support::{self, TIMEOUT, TOUCH};

const PASSWORD: &str = "the-rotated-password";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_rotated_password_reaches_one_node_at_a_time_and_stops_at_a_failure() -> Result<()> {
    let lab = Lab::new()?;
    let (hosts, management) = (lab.hosts(&["a", "b"])?, lab.management()?);
    let registry = lab.secure_registry(Access::Login {
        user: "puller",
        password: PASSWORD,
    })?;
    let authority = ca(&registry)?;
    let rotate = |password: &str| {
        let data = json!({"username": "puller", "password": password, "ca.crt": authority});
        management.apply(&secret("login", data).to_string())
    };
    let pull = |host: &Host| {
        host.sh(&format!(
            "crictl pull {}/busybox:latest",
            registry.address()
        ))
    };
    let mut controller = Controller::install(&lab)?;
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let mut cluster = kk_cluster(&lab, "lab", &instances)?;
    cluster["spec"]["registry"] =
        json!({"privateRegistry": registry.address(), "auth": {"secret": "login"}});
    rotate(PASSWORD)?;
    support::apply_cluster(&lab, &cluster)?;
    for name in ["one", "two"] {
        support::apply_machine(&lab, "lab", name, &json!({}), TOUCH)?;
    }
    wait_for_reasons(&lab, &["UpToDate", "UpToDate"])?;
    let turns = Turns::watch(&lab)?;
    let pods = in_parallel(&hosts, |host| {
        start_sandbox(host)?;
        pod_state(host)
    })?;
    let logins = || in_parallel(&hosts, Host::logins);
    assert_eq!(logins()?, [1, 1]);

    eprintln!("rotating to a password that the registry refuses");
    rotate("not-yet-valid")?;
    wait_for("both nodes to have had a turn", TIMEOUT, || {
        ensure!(turns.order()?.len() == 2, "{:?} have", turns.order()?);
        Ok(())
    })?;
    wait_for_reasons(&lab, &["UpToDate", "UpToDate"])?;
    assert!(hosts.iter().all(|host| pull(host).is_err()));

    eprintln!("rotating while no host answers");
    in_parallel(&hosts, |host| host.sh("systemctl stop ssh"))?;
    rotate(PASSWORD)?;
    let failed = wait_for_reasons(&lab, &["StoppedByFailure", "Unreachable"])?;
    let (stuck, waiting) = if failed == "a" { (0, 1) } else { (1, 0) };
    hosts[waiting].sh("systemctl start ssh")?;
    restart(&lab, &mut controller, "first")?;
    wait_for_reasons(&lab, &["StoppedByFailure", "Unreachable"])?;
    assert_eq!(logins()?, [2, 2]);
    hosts[stuck].sh("systemctl start ssh")?;
    wait_for_reasons(&lab, &["UpToDate", "UpToDate"])?;
    in_parallel(&hosts, pull)?;
    assert_eq!(turns.order()?.len(), 4);
    assert_eq!(in_parallel(&hosts, pod_state)?, pods);

    eprintln!("restarting, with a Secret whose version alone has changed");
    let written = || {
        let objects = ["kkhost/a", "kkhost/b", "kkmachine/one", "kkmachine/two"];
        let versions = "--output=jsonpath={.items[*].metadata.resourceVersion}";
        management.kubectl(&[&["get", versions][..], &objects].concat())
    };
    management.wait_for("kkhosts", TIMEOUT, |hosts| {
        let text = hosts.to_string();
        !text.contains("block-move") && !text.contains("Unreachable")
    })?;
    let before = (logins()?, written()?);
    management.kubectl(&["annotate", "secret/login", "touched=yes"])?;
    restart(&lab, &mut controller, "second")?;
    assert_eq!((logins()?, written()?), before);
    assert!(!controller.process.log()?.contains(PASSWORD));
    Ok(())
}

/// The sandbox's process and its state.
fn pod_state(host: &Host) -> Result<String> {
    host.sh("pgrep -x pause && crictl pods --state ready --quiet")
}

/// Returns once the new controller has dealt with a Machine that came after all others.
fn restart(lab: &Lab, controller: &mut Controller, latecomer: &str) -> Result<()> {
    controller.process.kill()?;
    *controller = Controller::start(lab, &[], "info")?;
    support::apply_machine(lab, "lab", latecomer, &json!({}), TOUCH)?;
    let waits = |machine: &Value| condition(machine, "Ready")["reason"] == "WaitingForHost";
    let machine = format!("kkmachine/{latecomer}");
    lab.management()?
        .wait_for(&machine, TIMEOUT, waits)
        .map(drop)
}

/// Waits until the nodes have these reasons, in any order. Returns the host that has the last.
fn wait_for_reasons(lab: &Lab, sorted: &[&str]) -> Result<String> {
    wait_for(&format!("the reasons {sorted:?}"), TIMEOUT, || {
        let machines = lab.management()?.list("kkmachines")?;
        let mut nodes: Vec<_> = machines
            .iter()
            .filter_map(|machine| {
                let reason = condition(machine, UP_TO_DATE)["reason"].as_str()?;
                Some((reason, machine["spec"]["instanceID"].as_str()?))
            })
            .collect();
        nodes.sort_unstable();
        ensure!(
            nodes.iter().map(|node| &node.0).eq(sorted),
            "they are {nodes:?}"
        );
        Ok(nodes[nodes.len() - 1].1.to_owned())
    })
}
