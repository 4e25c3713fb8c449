//! More machines than hosts, a controller that is killed, and a namespace that is deleted.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Result, ensure};
use keyway_e2e::{Controller, Requests, object};
use keyway_lab::{Host, Lab, Run, condition};
use serde_json::{Value, json};

use super::space::{
    NAMESPACE, Space, bootstrap_data, bootstrap_runs, has_ledger, logins, machine, name, pool_host,
};
use crate::support::{Before, alone};

const HOSTS: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
const ARGUMENTS: &[&str] = &["--reset-timeout=20s"];

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn twenty_machines_share_ten_hosts_over_a_crash_and_their_namespace_can_be_deleted() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&HOSTS)?;
    let before = Before::take(&hosts[..2])?;
    let space = Space::light(&lab)?;

    let mut objects = space.cluster("crowd", &json!({}))?;
    objects.push(bootstrap_data());
    objects.extend(hosts.iter().map(|host| pool_host(host, &json!({}))));
    objects.extend((0..20).flat_map(|number| machine("crowd", &format!("m{number}"), json!({}))));
    space.apply(&objects)?;
    kill_at_first_claim(&space)?;
    let mut controller = space.start_controller(ARGUMENTS)?;
    each_host_has_one_machine(&space, &hosts)?;

    // Nothing that the manifests set has been taken over, so they apply again with no force.
    space.apply(&objects)?;
    settled_machines_cost_nothing(&space, &hosts, &mut controller)?;

    hosts[9].sh("systemctl stop ssh")?;
    space.delete(&format!("namespace/{NAMESPACE}"))?;
    for host in &hosts {
        assert_eq!(has_ledger(host)?, host.name() == "j", "{}", host.name());
    }
    before.assert_all_restored()
}

fn kill_at_first_claim(space: &Space<'_>) -> Result<()> {
    space.until("all KKMachines to have owners", || {
        let machines = space.list("kkmachines")?;
        ensure!(
            machines
                .iter()
                .all(|machine| machine["metadata"]["ownerReferences"].is_array())
        );
        Ok(())
    })?;
    let mut watch = space
        .command("get kkhosts --watch --request-timeout=180s")
        .arg(r#"--output=jsonpath={.spec.claim.token}{"\n"}"#)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().unwrap())
        .lines()
        .map_while(Result::ok);
    assert_eq!(lines.by_ref().take(HOSTS.len()).count(), HOSTS.len());
    let mut controller = space.start_controller(ARGUMENTS)?;
    let claimed = lines.any(|token| !token.is_empty());
    controller.process.kill()?;
    watch.kill()?;
    watch.wait()?;
    ensure!(
        claimed,
        "no host was claimed:\n{}",
        controller.process.log()?
    );
    Ok(())
}

fn each_host_has_one_machine(space: &Space<'_>, hosts: &[Host]) -> Result<()> {
    let machines = space.until_machines(&[("Provisioned", 10), ("WaitingForHost", 10)])?;
    let pair = |machine: &Value, host: &Value| {
        (
            machine.as_str().map(String::from),
            host.as_str().map(String::from),
        )
    };
    let (bound, waiting): (Vec<_>, Vec<_>) = machines
        .iter()
        .partition(|machine| machine["spec"]["instanceID"].is_string());
    let by_machines: BTreeSet<_> = bound
        .iter()
        .map(|machine| pair(&machine["metadata"]["name"], &machine["spec"]["instanceID"]))
        .collect();
    let claims = space.list("kkhosts")?;
    let by_hosts: BTreeSet<_> = claims
        .iter()
        .map(|host| pair(&host["spec"]["claim"]["machine"], &host["metadata"]["name"]))
        .collect();
    assert_eq!(by_machines, by_hosts);
    for machine in waiting {
        let message = condition(machine, "Ready")["message"].to_string();
        assert!(
            message.contains("no free host of cluster crowd has the role worker"),
            "{message}"
        );
    }
    for host in hosts {
        assert_eq!(bootstrap_runs(host)?, 1, "{}", host.name());
    }
    Ok(())
}

fn settled_machines_cost_nothing(
    space: &Space<'_>,
    hosts: &[Host],
    controller: &mut Controller,
) -> Result<()> {
    let conditions = || -> Result<Vec<Value>> {
        let objects = space.list("kkclusters,kkmachines,kkhosts")?;
        let ours = objects
            .iter()
            .filter(|object| !name(object).starts_with("marker"));
        Ok(ours
            .map(|object| object["status"]["conditions"].clone())
            .collect())
    };
    // The queue is first come, first served, so a new host's status shows that it has been worked through.
    let pass_marker = |number: usize| {
        let spec = json!({"address": "10.77.8.8", "maintenance": true});
        let marker = object("KKHost", &format!("marker{number}"), spec);
        space
            .command("create --filename=-")
            .run_with(marker.to_string().as_bytes())?;
        space.until_field(
            &format!("kkhost/marker{number}"),
            "/status/phase",
            "Maintenance",
        )
    };
    for host in HOSTS {
        space.until_field(&format!("kkhost/{host}"), "/status/phase", "Provisioned")?;
    }
    let (first, logins_before) = (conditions()?, logins(hosts)?);
    for round in 0..10 {
        space.kubectl(&format!(
            "annotate kkcluster/crowd --overwrite round={round}"
        ))?;
    }
    pass_marker(0)?;

    let before = Requests::count(space.management)?;
    controller.process.kill()?;
    *controller = space.start_controller(ARGUMENTS)?;
    pass_marker(1)?;
    pass_marker(2)?;
    let requests = Requests::count(space.management)?.since(&before);
    // Each marker is created, and gets a status.
    assert_eq!(requests.writes("kk"), 4, "{requests}");
    assert_eq!(conditions()?, first);
    assert_eq!(logins(hosts)?, logins_before);
    Ok(())
}
