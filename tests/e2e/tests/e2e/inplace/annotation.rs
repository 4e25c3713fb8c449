//! CAPKK's way to ask for an upgrade, which needs no hooks.

use anyhow::{Result, ensure};
use keyway_e2e::{Cluster, Controller, Shape, instance, version};
use keyway_lab::{Host, Lab, condition, parts};
use serde_json::Value;

use super::{
    Turns, assert_upgraded, containerd, guard_a_pod, identities, is_cordoned, prepare, standings,
    wait_for_standing,
};
use crate::support::{TIMEOUT, alone};

const ANNOTATION: &str = "kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version";
const PAUSED: &str = "cluster.x-k8s.io/paused";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_cluster_of_one_host_is_upgraded_through_a_failure_and_a_restart() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let (hosts, mirror) = (lab.hosts(&["a"])?, lab.mirror()?);
    let kubelet = mirror.path_of("kubelet")?;
    let mut controller = Controller::install(&lab)?;
    let cluster = previous_release(&lab, &hosts)?;
    let (before, workload) = (identities(&cluster, &hosts)?, cluster.workload()?);
    guard_a_pod(&lab, &workload, &hosts[0])?;

    let logins = hosts[0].logins()?;
    for (asked, cause) in [
        ("latest", "is not a Kubernetes version"),
        ("v1.35.0", "upgrade to v1.34 first"),
        ("1.33.1", "cannot go back"),
    ] {
        ask(&cluster, asked)?;
        wait_for_verdict(&cluster, &["UpgradeRefused", cause])?;
    }
    assert_eq!(hosts[0].logins()?, logins);

    let program = mirror.read(&kubelet)?;
    mirror.remove(&kubelet)?;
    ask(&cluster, parts::KUBERNETES)?;
    let failure = ["host a, step ", "kubelet", "To fix: "];
    wait_for_verdict(&cluster, &failure)?;
    wait_for_standing(&cluster, &failure)?;
    assert!(
        hosts[0]
            .sh("kubeadm version")?
            .contains(parts::KUBERNETES_PREVIOUS)
    );
    assert_ne!(cluster.list("machines")?[0]["spec"]["version"], version());

    mirror.put(&kubelet, program);
    cluster.wait_for("the node's programs to change", || {
        let is_new = hosts[0].sh("kubeadm version")?.contains(parts::KUBERNETES);
        ensure!(is_new, "{}", standings(&cluster)?);
        Ok(())
    })?;
    controller.process.kill()?;
    let _controller = Controller::start(&lab, &[], "info")?;
    wait_until_finished(&cluster)?;
    assert_upgraded(&hosts)?;
    assert!(!is_cordoned(&workload, &hosts[0])?);
    assert_eq!(identities(&cluster, &hosts)?, before);

    eprintln!("upgrading containerd");
    let name = cluster.list("kkmachines")?[0]["metadata"]["name"].clone();
    cluster.patch(
        &format!("kkmachine/{}", name.as_str().unwrap()),
        &containerd(parts::CONTAINERD),
    )?;
    wait_for_standing(&cluster, &["a VersionDiffers"])?;
    ask(&cluster, &version())?;
    wait_until_finished(&cluster)?;
    assert!(hosts[0].sh("crictl version")?.contains(parts::CONTAINERD));
    let pod = workload.wait_for("pod/guarded", TIMEOUT, |pod| {
        pod["status"]["phase"] == "Running"
    })?;
    assert!(pod["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(identities(&cluster, &hosts)?, before);
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn workers_follow_and_a_users_pause_and_change_of_mind_are_respected() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "w"])?;
    let _controller = Controller::install(&lab)?;
    let cluster = previous_release(&lab, &hosts)?;
    let (before, turns) = (identities(&cluster, &hosts)?, Turns::watch(&lab)?);
    let (workload, worker) = (cluster.workload()?, &hosts[1]);
    guard_a_pod(&lab, &workload, worker)?;
    let deployment = "machinedeployment/small-workers";
    cluster.kubectl(&["annotate", deployment, &format!("{PAUSED}=mine")])?;

    ask(&cluster, &version())?;
    wait_for_standing(&cluster, &["a UpToDate", "w DrainBlocked"])?;
    assert!(is_cordoned(&workload, worker)?);
    cluster.kubectl(&["annotate", "kkcluster/small", &format!("{ANNOTATION}-")])?;
    wait_for_standing(&cluster, &["a UpToDate", "w UpToDate"])?;
    assert!(!is_cordoned(&workload, worker)?);
    assert!(
        worker
            .sh("kubelet --version")?
            .contains(parts::KUBERNETES_PREVIOUS)
    );

    ask(&cluster, &version())?;
    wait_for_standing(&cluster, &["w DrainBlocked"])?;
    let machines = cluster.list("machines")?;
    let machine = machines
        .iter()
        .find(|machine| machine["status"]["nodeRef"]["name"] == "w");
    let machine = format!(
        "machine/{}",
        machine.unwrap()["metadata"]["name"].as_str().unwrap()
    );
    let exclude = "machine.cluster.x-k8s.io/exclude-node-draining=";
    cluster.kubectl(&["annotate", &machine, exclude])?;
    wait_for_verdict(&cluster, &["\"Upgraded\""])?;
    let paused = lab.management()?.get(deployment)?;
    assert_eq!(paused["metadata"]["annotations"][PAUSED], "mine");
    cluster.kubectl(&["annotate", deployment, &format!("{PAUSED}-")])?;

    wait_until_finished(&cluster)?;
    assert_upgraded(&hosts)?;
    assert!(!is_cordoned(&workload, worker)?);
    workload.get("pod/guarded")?;
    assert_eq!(cluster.list("machinesets")?.len(), 1);
    assert_eq!(identities(&cluster, &hosts)?, before);
    assert_eq!(turns.order()?, ["a", "w", "w"]);
    Ok(())
}

/// A running cluster whose first host is the control plane, with the older Kubernetes and containerd.
fn previous_release<'a>(lab: &'a Lab, hosts: &[Host]) -> Result<Cluster<'a>> {
    let shape = Shape {
        version: parts::KUBERNETES_PREVIOUS,
        workers: hosts.len() - 1,
        ..Shape::default()
    };
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let mut cluster = Cluster::new(lab, "small", &instances, &shape)?;
    prepare(lab, &mut cluster)?;
    cluster.apply()?;
    cluster.settle(hosts, hosts.len(), |_| true)?;
    Ok(cluster)
}

fn ask(cluster: &Cluster<'_>, version: &str) -> Result<()> {
    let annotation = format!("{ANNOTATION}={version}");
    cluster
        .kubectl(&["annotate", "--overwrite", "kkcluster/small", &annotation])
        .map(drop)
}

/// Waits until the KKCluster's condition has all of `words`.
fn wait_for_verdict(cluster: &Cluster<'_>, words: &[&str]) -> Result<()> {
    cluster.wait_for(&format!("{words:?}"), || {
        let said = condition(&cluster.list("kkclusters")?[0], "InPlaceUpgrade").to_string();
        ensure!(
            words.iter().all(|word| said.contains(word)),
            "{said}; {}",
            standings(cluster)?
        );
        Ok(())
    })
}

/// Waits until the annotation has gone, and Cluster API runs again and finds nothing to roll out.
fn wait_until_finished(cluster: &Cluster<'_>) -> Result<()> {
    cluster.wait_for("the upgrade to end", || {
        let kk_cluster = &cluster.list("kkclusters")?[0];
        let is_asked = !kk_cluster["metadata"]["annotations"][ANNOTATION].is_null();
        let said = &condition(kk_cluster, "InPlaceUpgrade")["message"];
        ensure!(!is_asked, "{said}; {}", standings(cluster)?);
        for owner in cluster.list("kubeadmcontrolplanes,machinedeployments")? {
            let (kind, spec) = (&owner["kind"], &owner["spec"]);
            let stated = &spec.pointer("/template/spec").unwrap_or(spec)["version"];
            ensure!(*stated == version(), "the {kind} has {stated}");
            for about in ["Paused", "RollingOut"] {
                let shown = condition(&owner, about);
                let is_current = shown["observedGeneration"] == owner["metadata"]["generation"];
                ensure!(
                    shown["status"] == "False" && is_current,
                    "the {kind} says {shown}"
                );
            }
        }
        for machine in cluster.list("machines")? {
            let shown = condition(&machine, "UpToDate");
            ensure!(
                machine["spec"]["version"] == version() && shown["status"] == "True",
                "{shown}"
            );
        }
        Ok(())
    })
}
