//! A restore: any order, no status, no owners, new UIDs, and copies that are out of date.

use anyhow::{Result, ensure};
use keyway_e2e::{Controller, instance, merge};
use keyway_lab::{Host, Lab, Run, condition};
use serde_json::{Value, json};

use crate::pool::space::{
    Space, bootstrap_data, bootstrap_runs, has_ledger, logins, machine, name, pool_host,
};
use crate::support::Before;

const KINDS: &str = "secrets,clusters,kkclusters,machines,kkmachines,kkhosts,kkinstances";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_restore_in_any_order_resets_no_host_and_bootstraps_none_again() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["listed", "pooled", "spare"])?;
    let before = Before::take(&hosts)?;
    let space = Space::light(&lab)?;
    let mut controller = space.start_controller(&[])?;

    let nodes = json!({"nodes": {"instances": [instance(&hosts[0])], "selector": {}}});
    let mut objects = space.cluster("kept", &nodes)?;
    objects.extend(hosts[1..].iter().map(|host| pool_host(host, &json!({}))));
    space.apply(&objects)?;
    space.until_field("kkhost/listed", "/status/phase", "Available")?;
    let unclaimed = space.list(KINDS)?;
    space.apply(
        &[
            machine("kept", "m", json!({})),
            machine("kept", "n", json!({})),
        ]
        .concat(),
    )?;
    space.until_machines(&[("WaitingForBootstrapData", 2)])?;
    let prepared = space.until("both machines to note their claims", || {
        let objects = space.list(KINDS)?;
        let noted = objects.iter().filter(|object| {
            object["metadata"]["annotations"]["keyway.cluster.x-k8s.io/claim"].is_string()
        });
        ensure!(noted.count() == 2);
        Ok(objects)
    })?;
    space.apply(&[bootstrap_data()])?;
    space.until_machines(&[("Provisioned", 2)])?;
    let current = space.list(KINDS)?;
    let (held, settled) = (holds(&space)?, logins(&hosts)?);

    let mut restore = |stages: &[(&[Value], &str)]| {
        wipe(&space, &mut controller)?;
        for (backup, kinds) in stages {
            eprintln!("restoring {kinds}");
            create(&space, backup, kinds)?;
        }
        space.until_machines(&[("Provisioned", 2)])?;
        space.until("the claims and keys to be back", || {
            let now = holds(&space)?;
            ensure!(now == held, "{now:?} is not {held:?}");
            Ok(())
        })?;
        are_untouched(&hosts)
    };
    restore(&[
        (&current, "KKHost"),
        (&current, "KKMachine"),
        (&current, "Machine KKCluster"),
        (&current, "Cluster Secret"),
    ])?;
    // The listed host is made anew from the list before its copy comes, and the other's is stale.
    restore(&[
        (&current, "Secret KKCluster Cluster"),
        (&unclaimed, "KKHost"),
        (&current, "Machine KKMachine"),
    ])?;
    assert_eq!(logins(&hosts)?, settled);
    // The machines do not know that their data has run, and find only a spare host at first.
    let spare: Vec<_> = current
        .iter()
        .filter(|object| name(object) == "spare")
        .cloned()
        .collect();
    restore(&[
        (&current, "Secret"),
        (&spare, "KKHost"),
        (&prepared, "KKCluster Cluster Machine KKMachine"),
        (&prepared, "KKHost"),
    ])?;

    space.delete("cluster/kept")?;
    before.assert_all_restored()
}

fn are_untouched(hosts: &[Host]) -> Result<()> {
    for host in &hosts[..2] {
        assert_eq!(
            (bootstrap_runs(host)?, has_ledger(host)?),
            (1, true),
            "{}",
            host.name()
        );
    }
    assert_eq!(hosts[2].logins()?, 0, "no machine takes a second host");
    Ok(())
}

/// What must survive of each KKHost.
pub fn holds(space: &Space<'_>) -> Result<Vec<Value>> {
    let essentials = |host: &Value| {
        let (spec, claim) = (&host["spec"], &host["spec"]["claim"]);
        json!([
            name(host),
            spec["hostKey"],
            spec["seenKeys"],
            claim["machine"],
            claim["token"],
            claim["plugins"]
        ])
    };
    Ok(space.list("kkhosts")?.iter().map(essentials).collect())
}

/// Loses all objects, while no controller of Keyway's sees it.
fn wipe(space: &Space<'_>, controller: &mut Controller) -> Result<()> {
    controller.process.kill()?;
    space.until("the objects to go", || {
        space.kubectl(&format!("delete {KINDS} --all --wait=false"))?;
        let left = space.kubectl(&format!("get {KINDS} --output=name"))?;
        if !left.is_empty() {
            space.patch(&left, &json!({"metadata": {"finalizers": null}}))?;
        }
        ensure!(left.is_empty(), "there is still {left}");
        Ok(())
    })?;
    *controller = space.start_controller(&[])?;
    Ok(())
}

/// Creates a backup's objects of some kinds, and waits until the controller has seen them.
/// As in a backup tool, one that exists is skipped.
fn create(space: &Space<'_>, backup: &[Value], kinds: &str) -> Result<()> {
    let lost = json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "ownerReferences": null}});
    let mut ours = Vec::new();
    for kind in kinds.split(' ') {
        for mut object in backup
            .iter()
            .filter(|object| object["kind"] == kind)
            .cloned()
        {
            merge(&mut object, &lost);
            match space
                .command("create --filename=-")
                .run_with(object.to_string().as_bytes())
            {
                Err(error) if !format!("{error:#}").contains("AlreadyExists") => return Err(error),
                _ => ours.extend(
                    kind.starts_with("KK")
                        .then(|| format!("{kind}/{}", name(&object))),
                ),
            }
        }
    }
    space.until("the controller to see them", || {
        ours.iter().try_for_each(|object| {
            ensure!(
                condition(&space.get(object)?, "Ready").is_object(),
                "{object} has no condition"
            );
            Ok(())
        })
    })
}
