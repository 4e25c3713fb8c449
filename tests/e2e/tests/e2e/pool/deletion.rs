//! Pauses, clusters that another controller manages, and deletions with something missing.

use std::fs;

use anyhow::{Result, ensure};
use keyway_e2e::{Requests, SSH_SECRET, instance, ssh_secret};
use keyway_lab::{Host, Lab};
use serde_json::{Value, json};

use super::space::{Space, bootstrap_data, bootstrap_runs, has_ledger, machine, pool_host};
use crate::support::{Before, example};

const BLOCK_MOVE: &str = "/metadata/annotations/clusterctl.cluster.x-k8s.io~1block-move";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_pause_holds_all_work_and_every_deletion_ends() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["listed", "pooled"])?;
    let before = Before::take(&hosts)?;
    let space = Space::light(&lab)?;
    let _controller = space.start_controller(&["--reset-timeout=10s"])?;

    a_pause_holds_provisioning_and_deletion(&space, &hosts[0])?;
    a_managed_cluster_is_not_written_to(&space, &hosts[0])?;
    what_is_deleted_first_does_not_matter(&space, &hosts[0])?;
    dead_hosts_are_cleaned_after_their_cluster_has_gone(&space, &hosts)?;
    before.assert_all_restored()?;
    a_lost_machine_resets_nothing_and_blocks_nothing(&space, &hosts[1])
}

fn listing(host: &Host) -> Value {
    json!({"nodes": {"instances": [instance(host)]}})
}

fn a_pause_holds_provisioning_and_deletion(space: &Space<'_>, host: &Host) -> Result<()> {
    let pause = |paused: bool| {
        space.patch("cluster/held", &json!({"spec": {"paused": paused}}))?;
        space.until_reason(
            "kkcluster/held",
            "Paused",
            if paused { "Paused" } else { "NotPaused" },
        )
    };
    let mut cluster = space.cluster("held", &listing(host))?;
    space.apply(&[cluster.clone(), machine("held", "m", json!({}))].concat())?;
    space.until_reason("kkmachine/m", "Ready", "WaitingForBootstrapData")?;
    space.until_field("kkhost/listed", BLOCK_MOVE, "keyway")?;
    pause(true)?;
    space.until_field("kkhost/listed", BLOCK_MOVE, Value::Null)?;
    space.apply(&[bootstrap_data()])?;
    space.until_reason("kkmachine/m", "Paused", "Paused")?;
    assert_eq!((bootstrap_runs(host)?, host.logins()?), (0, 1));
    pause(false)?;
    space.until_provisioned("m")?;

    // The reset below has to go to the address that the node has.
    cluster[0]["spec"]["nodes"]["instances"][0]["address"] = "10.77.8.8".into();
    space.apply(&cluster)?;
    space.until_reason("kkcluster/held", "HostsValid", "AddressInUse")?;

    space.kubectl("annotate kkmachine/m cluster.x-k8s.io/paused=")?;
    space.until_reason("kkmachine/m", "Paused", "Paused")?;
    space.kubectl("delete machine/m --wait=false")?;
    space.until_reason("machine/m", "Deleting", "WaitingForInfrastructureDeletion")?;
    space.until_field("kkhost/listed", "/status/phase", "Cleaning")?;
    assert_eq!((has_ledger(host)?, host.logins()?), (true, 2));
    space.kubectl("annotate kkmachine/m cluster.x-k8s.io/paused-")?;
    space.until_gone("machine/m")?;
    assert!(!has_ledger(host)?);
    space.until_field("kkhost/listed", "/spec/address", "10.77.8.8")?;
    space.delete("cluster/held")?;
    space.until_gone("kkhost/listed")
}

fn a_managed_cluster_is_not_written_to(space: &Space<'_>, host: &Host) -> Result<()> {
    let mut cluster = space.cluster("foreign", &listing(host))?;
    cluster[0]["metadata"]["annotations"] = json!({"cluster.x-k8s.io/managed-by": "another"});
    cluster[0]["spec"]["controlPlaneEndpoint"] = json!({"host": "10.77.9.9", "port": 6443});
    let before = Requests::count(space.management)?;
    space.apply(&[cluster, machine("foreign", "m", json!({}))].concat())?;
    space.until_reason("kkmachine/m", "Ready", "WaitingForBootstrapData")?;
    let status = json!({"status": {"initialization": {"provisioned": true}}});
    space.patch("kkcluster/foreign --subresource=status", &status)?;
    space.until_provisioned("m")?;
    a_machine_takes_few_writes(&Requests::count(space.management)?.since(&before));
    let object = space.get("kkcluster/foreign --show-managed-fields")?;
    let writers = object["metadata"]["managedFields"].as_array().unwrap();
    assert!(
        writers.iter().all(|entry| entry["manager"] != "keyway"),
        "{object}"
    );

    // It has no finalizer of Keyway's, so it can go first. The claim remembers the login.
    space.delete("kkcluster/foreign")?;
    space.delete("cluster/foreign")?;
    ensure!(!has_ledger(host)?, "the host was not reset");
    space.until_gone("kkhost/listed")
}

/// A KKHost is made, and records the claim, the key, the contact, the pins, the start of the bootstrap
/// data and the job's end. A KKMachine is made and adopted, perhaps twice, and gets its finalizer, two
/// receipts and its ID. Each limit leaves room for a race.
fn a_machine_takes_few_writes(requests: &Requests) {
    for (resource, most) in [
        ("kkhosts", 8),
        ("kkhosts/status", 5),
        ("kkmachines", 7),
        ("kkmachines/status", 7),
    ] {
        let changes = requests.changes(resource);
        assert!((1..=most).contains(&changes), "{resource}:\n{requests}");
    }
}

fn what_is_deleted_first_does_not_matter(space: &Space<'_>, host: &Host) -> Result<()> {
    let (data, login, plugin) = (
        "secret/data",
        &*format!("secret/{SSH_SECRET}"),
        "configmap/step",
    );
    let mut cluster = space.cluster("orders", &listing(host))?;
    let plugins = cluster[0]["spec"]["plugins"].as_array_mut().unwrap();
    plugins.push(json!({"name": "misbehaving", "configMap": "step"}));
    space.apply(&cluster)?;
    for order in [
        [data, login, plugin],
        [data, plugin, login],
        [login, data, plugin],
        [login, plugin, data],
        [plugin, data, login],
        [plugin, login, data],
    ] {
        let component = example("misbehaving");
        space.kubectl(&format!(
            "create configmap step --from-file=plugin.wasm={component}"
        ))?;
        let steps = json!({"steps": [{"plugin": "misbehaving"}]});
        space.apply(
            &[
                vec![bootstrap_data(), ssh_secret(space.lab)?],
                machine("orders", "m", steps),
            ]
            .concat(),
        )?;
        space.until_provisioned("m")?;
        host.sh("test -e /etc/misbehaving/file")?;
        for object in order {
            space.kubectl(&format!("delete {object} --wait=false"))?;
        }
        space.get(login)?;
        space.delete("machine/m")?;
        host.sh("test ! -e /etc/misbehaving/file && test ! -e /var/lib/keyway")?;
        space.until_gone(login)?;
    }
    space.delete("cluster/orders")?;
    space.until_gone("kkhost/listed")
}

fn dead_hosts_are_cleaned_after_their_cluster_has_gone(
    space: &Space<'_>,
    hosts: &[Host],
) -> Result<()> {
    // The pool host's login goes with its KKCluster, so the next cluster has to lend its own.
    let key = fs::read_to_string(space.lab.private_key())?;
    let inline = json!({"nodes": {"auth": {"secret": null, "privateKey": key}}});
    let mut objects = vec![
        bootstrap_data(),
        ssh_secret(space.lab)?,
        pool_host(&hosts[1], &json!({})),
    ];
    for (name, spec) in [("doomed", listing(&hosts[0])), ("keyed", inline)] {
        objects.extend(space.cluster(name, &spec)?);
        objects.extend(machine(name, name, json!({})));
    }
    space.apply(&objects)?;
    space.until_machines(&[("Provisioned", 2)])?;
    hosts
        .iter()
        .try_for_each(|host| host.sh("systemctl stop ssh").map(drop))?;
    space.delete("cluster/doomed cluster/keyed")?;

    space.apply(
        &[
            space.cluster("next", &json!({}))?,
            machine("next", "late", json!({})),
        ]
        .concat(),
    )?;
    space.until_reason("kkmachine/late", "Ready", "WaitingForHost")?;
    space.delete("machine/late")?;
    for host in ["kkhost/listed", "kkhost/pooled"] {
        space.until_field(host, "/status/phase", "Dirty")?;
        space.until_field(host, "/status/reason", "Unreachable")?;
    }
    hosts
        .iter()
        .try_for_each(|host| host.sh("systemctl start ssh").map(drop))?;
    space.until_field("kkhost/pooled", "/status/phase", "Available")?;
    space.until_gone("kkhost/listed")
}

fn a_lost_machine_resets_nothing_and_blocks_nothing(space: &Space<'_>, host: &Host) -> Result<()> {
    space.apply(&machine("next", "lost", json!({})))?;
    space.until_provisioned("lost")?;
    space.kubectl("annotate kkmachine/lost cluster.x-k8s.io/paused=")?;
    space.until_reason("kkmachine/lost", "Paused", "Paused")?;
    space.patch("kkmachine/lost", &json!({"metadata": {"finalizers": null}}))?;
    let logins = host.logins()?;
    space.delete("cluster/next")?;
    space.until_field("kkhost/pooled", "/status/reason", "HolderNotFound")?;
    space.delete(&format!("kkhost/pooled secret/{SSH_SECRET}"))?;
    assert_eq!((has_ledger(host)?, host.logins()?), (true, logins));
    Ok(())
}
