//! `objects.json`: what an API server held, with an object of each of our kinds.
//!
//! The cluster `frozen` has the worker of `machine.tar.xz`. The cluster `k3s` has a first server
//! that has its data and waits for a host. The SSH key and that cluster's credentials were taken out.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use keyway_e2e::{Controller, install_api, list, merge, program, ssh_secret};
use keyway_lab::{Host, Lab, Management, Run, condition, wait_for};
use serde_json::{Value, json};

use super::{HOST, fixture, ledger};
use crate::k3s::providers;
use crate::support::{TIMEOUT, delete_machine};

/// The worker's host key. Its private half was not kept, so the new host's takes its place.
const HOST_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGE59Kk9K/g+dS8WunbD/BLQdOPe9Coz6l/Cg5+vSDmk";
const ALL_KINDS: &str = "cluster-api,secrets";

/// Objects by kind and name.
type Objects = BTreeMap<String, Value>;

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_objects_are_kept_whole_count_as_settled_and_lead_to_a_reset() -> Result<()> {
    let lab = Lab::new()?;
    let host = lab.host(HOST)?;
    let before = ledger::install(&host)?;
    let management = lab.management()?;
    install_api(&lab)?;
    management.kubectl(&["delete", "secrets", "--all"])?;

    let frozen = read(&host)?;
    restore_paused(management, &frozen)?;
    let stored = ours(management.list(ALL_KINDS)?);
    for (name, object) in ours(frozen.clone()) {
        for part in ["spec", "status", "data"] {
            assert_eq!(stored[&name][part], object[part], "the {part} of {name}");
        }
    }

    management.apply(&ssh_secret(&lab)?.to_string())?;
    let expected = meaning(&ours(management.list(ALL_KINDS)?));
    let _controller = Controller::start(&lab, &[], "info")?;
    let _providers = providers::start(management, &lab, &[])?;
    until_reconciled(management, "Paused")?;
    for cluster in ["cluster/frozen", "cluster/k3s"] {
        management.patch(cluster, &json!({"spec": {"paused": false}}))?;
    }
    let found = meaning(&until_reconciled(management, "NotPaused")?);
    assert!(found.keys().eq(expected.keys()), "{:?}", found.keys());
    for (name, object) in &found {
        // A later Keyway may add fields and conditions.
        let mut unchanged = object.clone();
        merge(&mut unchanged, &expected[name]);
        assert_eq!(*object, unchanged, "{name}");
    }
    assert_eq!(host.logins()?, 0);

    let mut logs = management.client(program("keyway")?);
    let audit = logs.args(["logs", "worker"]).run()?;
    assert!(audit.contains("/usr/local/bin/kubelet"), "{audit}");

    delete_machine(&lab, "worker")?;
    before.assert_all_restored()
}

fn read(host: &Host) -> Result<Vec<Value>> {
    let text = fs::read_to_string(fixture("objects.json"))?;
    let text = text.replace(HOST_KEY, &host.host_key()?);
    Ok(serde_json::from_str(&text)?)
}

/// Creates the objects with their owners and statuses. The pause keeps Cluster API from acting on half of them.
fn restore_paused(management: &Management, frozen: &[Value]) -> Result<()> {
    let send = |words: &str, objects: &[Value]| -> Result<String> {
        let mut kubectl = management.command();
        kubectl.args(words.split(' ')).arg("--filename=-");
        Ok(String::from_utf8(
            kubectl.run_with(list(objects).as_bytes())?,
        )?)
    };
    let mut objects = frozen.to_vec();
    for object in &mut objects {
        merge(object, &json!({"metadata": {"resourceVersion": null}}));
        if object["kind"] == "Cluster" {
            object["spec"]["paused"] = true.into();
        }
    }
    // Owners come first, since each gets a new UID.
    let mut new_uids = BTreeMap::<String, String>::new();
    while !objects.is_empty() {
        let mut ready: Vec<_> = objects
            .extract_if(.., |object| {
                owner_uids(object).all(|uid| new_uids.contains_key(&uid.to_string()))
            })
            .collect();
        for uid in ready.iter_mut().flat_map(owner_uids) {
            *uid = json!(new_uids[&uid.to_string()]);
        }
        let old = ready
            .iter()
            .map(|object| object["metadata"]["uid"].to_string());
        let new = send(r#"create --output=jsonpath={.metadata.uid}{"\n"}"#, &ready)?;
        new_uids.extend(old.zip(new.lines().map(String::from)));
    }

    // A template's status is a plain field, and has come with it.
    let statuses: Vec<_> = frozen
        .iter()
        .filter(|object| object["status"].is_object() && object["kind"] != "KKMachineTemplate")
        .map(|object| {
            json!({
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "metadata": {"name": object["metadata"]["name"]},
                "status": object["status"],
            })
        })
        .collect();
    let apply = "apply --server-side --force-conflicts --subresource=status --validate=false";
    send(apply, &statuses).map(drop)
}

fn owner_uids(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let owners = object.pointer_mut("/metadata/ownerReferences");
    let owners = owners.and_then(Value::as_array_mut).into_iter().flatten();
    owners.map(|owner| &mut owner["uid"])
}

/// All but Cluster API's own kinds, whose formats are not ours to keep.
fn ours(objects: Vec<Value>) -> Objects {
    let is_ours = |object: &Value| object["apiVersion"] != "cluster.x-k8s.io/v1beta2";
    let named = |object: Value| {
        (
            format!("{} {}", object["kind"], object["metadata"]["name"]),
            object,
        )
    };
    objects.into_iter().filter(is_ours).map(named).collect()
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
}

/// Waits until each object that tells of pauses gives this reason. After a pause, its other
/// conditions must be of its present generation too, which shows that they were worked out anew.
fn until_reconciled(management: &Management, reason: &str) -> Result<Objects> {
    wait_for(&format!("all objects to say {reason}"), TIMEOUT, || {
        let objects = ours(management.list(ALL_KINDS)?);
        for (name, object) in &objects {
            let said = &condition(object, "Paused")["reason"];
            ensure!(said.is_null() || said == reason, "{name} says {said}");
            let is_present =
                |seen: &Value| seen.is_null() || *seen == object["metadata"]["generation"];
            ensure!(
                reason == "Paused"
                    || conditions(object).all(|it| is_present(&it["observedGeneration"])),
                "{name} has the status {}",
                object["status"]
            );
        }
        Ok(objects)
    })
}

/// What a later Keyway must leave as it is. It may reword a message, and has other built-in plugins.
fn meaning(objects: &Objects) -> Objects {
    let meaning = |object: &Value| {
        let reasons: BTreeMap<_, _> = conditions(object)
            .map(|it| (it["type"].to_string(), [&it["status"], &it["reason"]]))
            .collect();
        let mut object = object.clone();
        let may_change = json!({
            "metadata": {"resourceVersion": null},
            "status": {"conditions": null, "plugins": null},
        });
        merge(&mut object, &may_change);
        json!({"fields": object, "conditions": reasons})
    };
    objects
        .iter()
        .map(|(name, object)| (name.clone(), meaning(object)))
        .collect()
}
