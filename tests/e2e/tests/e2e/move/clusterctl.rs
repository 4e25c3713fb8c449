//! The real `clusterctl move`, of a namespace with two clusters that share a pool and a login.

use std::fs;

use anyhow::{Result, ensure};
use keyway_e2e::{Cluster, SSH_SECRET, Shape, install_api_on, instance, program, secret};
use keyway_lab::{Host, Lab, Run, condition};
use serde_json::{Value, json};

use super::restore::holds;
use crate::pool::space::{
    NAMESPACE, Space, bootstrap_data, bootstrap_runs, logins, machine, name, pool_host,
};
use crate::support::{Before, alone, example};

/// All that the KKClusters and KKHosts name.
const BELONGINGS: &str = "secret/keyway-ssh secret/bastion secret/registry secret/proxy secret/pull secret/step configmap/step";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_move_carries_hosts_keys_logins_and_plugins_and_runs_nothing() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["leader", "pooled", "gate"])?;
    let before = Before::take(&hosts)?;
    let source = Space {
        lab: &lab,
        management: lab.management()?,
    };
    install_api_on(source.management)?;
    let _old_controller = source.start_controller(&[])?;

    let shape = Shape {
        namespace: NAMESPACE,
        ..Shape::default()
    };
    let mut real = Cluster::new(&lab, "real", &[instance(&hosts[0])], &shape)?;
    real.set("KKCluster", &json!({"nodes": {"selector": {}}}));
    real.apply()?;
    add_neighbour(&source, &hosts)?;
    let target = Space {
        lab: &lab,
        management: lab.second_management()?,
    };
    install_api_on(target.management)?;
    let _new_controller = target.start_controller(&[])?;
    source.until_provisioned("m")?;
    pretend_neighbour_runs(&source)?;
    until_real_runs(&source)?;

    let (held, settled) = (holds(&source)?, logins(&hosts)?);
    let mut r#move = source.management.clusterctl();
    r#move.args(["move", "--namespace", NAMESPACE, "--to-kubeconfig"]);
    r#move.arg(target.management.kubeconfig()).run()?;

    source.until_gone(BELONGINGS)?;
    source.until_gone("kkhosts,kkclusters,kkmachines,kkinstances")?;
    source.get("secret/unrelated")?;
    target.get(BELONGINGS)?;
    assert_eq!(holds(&target)?, held);
    target.until_machines(&[("Provisioned", 2)])?;
    target.until_reason("kkcluster/neighbour", "PluginsReady", "Resolved")?;
    target.until_field("kkhost/leader", "/status/phase", "Provisioned")?;
    until_real_runs(&target)?;
    assert_eq!(logins(&hosts)?, settled);
    assert_eq!(bootstrap_runs(&hosts[1])?, 1);

    target.delete("cluster/neighbour")?;
    before.assert_restored(&hosts[1])?;
    target.until_field("kkhost/pooled", "/status/phase", "Available")?;
    target.until_field("secret/registry", "/metadata/labels", Value::Null)?;
    let login = target.get(&format!("secret/{SSH_SECRET}"))?;
    assert!(login["metadata"]["finalizers"].is_array(), "{login}");
    assert_eq!(hosts[0].logins()?, settled[0]);

    target.delete(&format!("namespace/{NAMESPACE}"))?;
    before.assert_all_restored()
}

/// A cluster of one Machine on a pool host behind a bastion, which names a Secret wherever it can.
fn add_neighbour(space: &Space<'_>, hosts: &[Host]) -> Result<()> {
    let (lab, gate) = (space.lab, &hosts[2]);
    space.kubectl(&format!(
        "create configmap step --from-file=plugin.wasm={}",
        example("misbehaving")
    ))?;
    let reference = format!("{}/plugins/sysctl:1", lab.registry()?.address());
    let mut push = lab.command(program("keyway")?);
    push.env("KEYWAY_STATE_DIR", lab.dir().join("state"));
    push.args(["plugin", "push", "--plain-http", &reference])
        .arg(example("sysctl"))
        .run()?;

    let spec = json!({"registry": {"auth": {"secret": "registry"}}, "proxy": {"secret": "proxy"}});
    let mut objects = space.cluster("neighbour", &spec)?;
    objects[0]["spec"]["plugins"].as_array_mut().unwrap().extend([
        json!({"name": "misbehaving", "configMap": "step", "secret": "step"}),
        json!({"name": "sysctl", "oci": {"reference": reference, "plainHTTP": true, "pullSecret": "pull"}}),
    ]);
    let bastion = json!({"address": gate.address().to_string(), "auth": {"secret": "bastion"}});
    let login = json!({"username": "puller", "password": "unchecked"});
    objects.extend([
        bootstrap_data(),
        secret(
            "bastion",
            json!({"ssh-privatekey": fs::read_to_string(lab.private_key())?}),
        ),
        secret("registry", login.clone()),
        secret("pull", login),
        secret("proxy", json!({"httpsProxy": "http://10.77.0.1:3128"})),
        secret("step", json!({"word": "any"})),
        secret("unrelated", json!({"word": "any"})),
        pool_host(
            &hosts[1],
            &json!({"roles": ["worker"], "auth": {"bastion": bastion}}),
        ),
        pool_host(
            gate,
            &json!({"maintenance": true, "hostKey": gate.host_key()?}),
        ),
    ]);
    objects.extend(machine(
        "neighbour",
        "m",
        json!({"steps": [{"plugin": "misbehaving"}]}),
    ));
    space.apply(&objects)
}

/// clusterctl moves only clusters that are up. The neighbour has no Kubernetes, so it is told so.
fn pretend_neighbour_runs(space: &Space<'_>) -> Result<()> {
    space.patch(
        "machine/m --subresource=status",
        &json!({"status": {"nodeRef": {"name": "pooled"}}}),
    )?;
    space.until("the neighbour to count as initialized", || {
        let mut cluster = space.get("cluster/neighbour")?;
        let conditions = cluster["status"]["conditions"].as_array_mut().unwrap();
        let initialized = conditions
            .iter_mut()
            .find(|condition| condition["type"] == "ControlPlaneInitialized")
            .unwrap();
        if initialized["status"] == "True" {
            return Ok(());
        }
        initialized["status"] = "True".into();
        space.patch(
            "cluster/neighbour --subresource=status",
            &json!({"status": {"conditions": conditions}}),
        )?;
        anyhow::bail!("it has only just been told")
    })
}

fn until_real_runs(space: &Space<'_>) -> Result<()> {
    space.until("the real cluster to run", || {
        let cluster = space.get("cluster/real")?;
        ensure!(
            condition(&cluster, "ControlPlaneInitialized")["status"] == "True",
            "it is not initialized"
        );
        let machines = space.list("machines --selector=cluster.x-k8s.io/cluster-name=real")?;
        ensure!(
            machines.len() == 1,
            "it has {:?}",
            machines.iter().map(name).collect::<Vec<_>>()
        );
        ensure!(
            machines[0]["status"]["nodeRef"]["name"] == "leader",
            "its Machine has no Node"
        );
        Ok(())
    })
}
