//! Machines that CAPKK left half way, or that cannot be adopted at once. None runs Kubernetes.

use std::slice;

use anyhow::Result;
use keyway_e2e::{Controller, install_api, kk_cluster, object};
use keyway_lab::{Host, Lab, condition, in_parallel, parts};
use serde_json::{Value, json};

use super::capkk::{self, CLUSTER};
use super::{node, page};
use crate::support::{
    TIMEOUT, TOUCH, alone, apply_cluster, apply_machine, delete_machine, wait_until_provisioned,
};

const PAUSED: &str = "cluster.x-k8s.io/paused";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn what_capkk_left_undone_is_finished_and_no_host_in_use_is_taken_or_reset() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["reused", "half", "away", "going", "unlisted"])?;
    let [reused, half, away, going, unlisted] = &hosts[..] else {
        unreachable!()
    };
    let management = lab.management()?;
    leave_behind(&lab, &hosts)?;
    away.power_off()?;
    capkk::hang(&lab)?;
    page::stop_capkk(&lab)?;
    install_api(&lab)?;
    // Another host has this name first, so the cluster's own gets a longer one.
    let namesake = json!({"address": "10.77.9.9", "maintenance": true});
    management.apply(&object("KKHost", "away", namesake).to_string())?;
    let _controller = Controller::start(&lab, &["--reset-timeout=5s"], "info")?;

    eprintln!("while paused, the way back is open");
    for name in ["heir", "half", "away", "going", "old"] {
        wait_for_machine(&lab, name, |found| {
            condition(found, "Paused")["status"] == "True"
        })?;
    }
    assert_eq!(capkk::stored_passwords(&lab)?, hosts.len());
    assert_eq!(in_parallel(&hosts, Host::logins)?, [0; 5]);

    eprintln!("the deletions end, and the waiting machine gets the one host that they free");
    page::resume(&lab)?;
    let new = wait_until_provisioned(&lab, "new")?;
    assert_eq!(new["spec"]["providerID"], capkk::provider_id(going));
    // A new install would hide that the host was never reset.
    let events = management.list("events --field-selector=involvedObject.name=going")?;
    let has_event = |reason: &str| events.iter().any(|event| event["reason"] == reason);
    assert!(has_event("HostReset") && !has_event("HostGivenUp"));
    assert!(!node::has_capkks_kubelet(going));
    node::assert_data_kept(going)?;
    management.kubectl(&["wait", "--for=delete", "machine/old", "--timeout=180s"])?;
    assert_eq!(capkk::stored_passwords(&lab)?, 0);
    for host in [reused, half, unlisted] {
        assert_eq!(host.logins()?, 0, "logins to {}", host.name());
    }

    eprintln!("a paused machine is adopted once it resumes, and one that is not listed once it is");
    management.kubectl(&["annotate", "kkmachine/heir", &format!("{PAUSED}-")])?;
    wait_for_reason(&lab, "unlisted", "True", "HostNotListed")?;
    let relist =
        json!([{"op": "add", "path": "/spec/nodes/instances/-", "value": capkk::entry(unlisted)}]);
    management.kubectl(&[
        "patch",
        "kkcluster",
        CLUSTER,
        "--type=json",
        "--patch",
        &relist.to_string(),
    ])?;
    for (machine, host) in [("heir", reused), ("unlisted", unlisted)] {
        wait_for_reason(&lab, machine, "True", "Provisioned")?;
        host.read("/var/lib/keyway/ledger.jsonl")?;
        assert!(node::has_capkks_kubelet(host));
    }

    eprintln!("an unfinished machine says so, and its deletion resets the host");
    let unfinished = wait_for_reason(&lab, "half", "False", "LeftUnfinished")?;
    assert_ne!(unfinished["status"]["initialization"]["provisioned"], true);
    delete_machine(&lab, "half")?;
    node::assert_reset(half)?;

    eprintln!("a host that is deleted before its adoption is cleaned when it comes back");
    let failing = wait_for_machine(&lab, "away", |found| {
        let message = condition(found, "Ready")["message"].as_str();
        message.is_some_and(|text| text.contains(&away.address().to_string()))
    })?;
    assert_eq!(condition(&failing, "Ready")["status"], "True");
    delete_machine(&lab, "away")?;
    let own = format!("kkhost/away.{CLUSTER}");
    assert_eq!(management.get(&own)?["spec"]["claim"]["state"], "Dirty");
    away.power_on()?;
    management.wait_for(&own, 2 * TIMEOUT, |found| {
        found["status"]["phase"] == "Available"
    })?;
    node::assert_reset(away)?;

    let left = management.list(&format!("kkinstances -l {}", capkk::LABEL))?;
    assert_eq!(left, [Value::Null; 0]);
    let kk_cluster = management.get(&format!("kkcluster/{CLUSTER}"))?;
    assert!(condition(&kk_cluster, "ExternalLoadBalancerReady").is_null());
    Ok(())
}

/// Each host has the machine of its name, except that `old` has left `reused` to `heir`.
/// The machine `new` has none.
fn leave_behind(lab: &Lab, hosts: &[Host]) -> Result<()> {
    let [reused, half, away, going, unlisted] = hosts else {
        unreachable!()
    };
    let management = lab.management()?;
    capkk::install(lab)?;
    let entries = [reused, half, away, going].map(capkk::entry);
    let mut kk_cluster = kk_cluster(lab, CLUSTER, &entries)?;
    kk_cluster["spec"]["nodes"]["auth"] = capkk::auth();
    apply_cluster(lab, &kk_cluster)?;
    capkk::provision_cluster(lab, reused)?;
    in_parallel(hosts, |host| {
        node::install_kubelet(lab, host, slice::from_ref(host), parts::KUBERNETES)
    })?;

    let running = [
        ("heir", reused, "InPlaceUpgrading"),
        ("away", away, "running"),
        ("going", going, "cleaning"),
        ("unlisted", unlisted, "running"),
    ];
    for name in ["heir", "away", "going", "unlisted", "half", "old"] {
        apply_machine(lab, CLUSTER, name, &capkk::machine_defaults(), TOUCH)?;
    }
    apply_machine(lab, CLUSTER, "new", &json!({}), TOUCH)?;
    for (name, host, state) in running {
        capkk::mark(lab, name, Some(host))?;
        capkk::create_instance(lab, name, host, state)?;
        capkk::finish(lab, name, host)?;
    }
    // CAPKK stopped before it wrote this one's provider ID.
    capkk::mark(lab, "half", None)?;
    capkk::create_instance(lab, "half", half, "bootstrapping")?;
    capkk::mark(lab, "old", Some(reused))?;
    capkk::mark(lab, "new", None)?;

    management.kubectl(&["annotate", "kkmachine/heir", &format!("{PAUSED}=")])?;
    management.kubectl(&[
        "delete",
        "machine/old",
        "machine/going",
        "kkinstance/going",
        "--wait=false",
    ])?;
    for name in ["old", "going"] {
        wait_for_machine(lab, name, |found| {
            found["metadata"]["deletionTimestamp"].is_string()
        })?;
    }
    Ok(())
}

fn wait_for_machine(lab: &Lab, name: &str, is_done: impl Fn(&Value) -> bool) -> Result<Value> {
    lab.management()?
        .wait_for(&format!("kkmachine/{name}"), TIMEOUT, is_done)
}

fn wait_for_reason(lab: &Lab, name: &str, status: &str, reason: &str) -> Result<Value> {
    wait_for_machine(lab, name, |found| {
        let ready = condition(found, "Ready");
        ready["status"] == status && ready["reason"] == reason
    })
}
