//! Which machine gets which host, and what the autoscaler is told.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use keyway_e2e::{capi_object, machine_spec, machine_template, reference, version};
use keyway_lab::{Host, Lab, condition};
use serde_json::{Value, json};

use super::space::{Space, bootstrap_data, has_ledger, machine, name, pool_host};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn thirty_workers_leave_another_clusters_control_plane_a_host_in_each_domain() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a1", "a2", "b1", "c1", "c2", "gpu", "idle"])?;
    let space = Space::light(&lab)?;
    let _controller = space.start_controller(&[])?;

    let mut pool = vec![bootstrap_data()];
    for host in &hosts[..5] {
        pool.push(pool_host(
            host,
            &json!({"failureDomain": &host.name()[..1]}),
        ));
    }
    pool.push(pool_host(&hosts[5], &json!({"roles": ["worker"]})));
    pool.last_mut().unwrap()["metadata"]["labels"] = json!({"gpu": "yes"});
    pool.push(pool_host(
        &hosts[6],
        &json!({"maintenance": true, "failureDomain": "d"}),
    ));
    pool.extend(space.cluster("big", &json!({}))?);
    space.apply(&pool)?;

    a_template_scales_from_zero(&space, &hosts[5])?;
    control_planes_get_their_hosts(&space)?;
    assert_eq!(hosts[6].logins()?, 0, "a host in maintenance is left alone");
    space.patch("kkhost/idle", &json!({"spec": {"maintenance": false}}))?;
    space.until_field("kkhost/idle", "/spec/claim/cluster", "big")?;
    a_host_in_use_is_guarded(&space)
}

/// A KKMachineTemplate, and a MachineDeployment of the cluster `big`.
fn workers(name: &str, replicas: usize, spec: &Value) -> Vec<Value> {
    let machine = machine_spec("big", reference("KKMachineTemplate", name), "data");
    let deployment = json!({"clusterName": "big", "replicas": replicas, "selector": {}, "template": {"spec": machine}});
    vec![
        machine_template(name, spec),
        capi_object("MachineDeployment", name, deployment),
    ]
}

fn a_template_scales_from_zero(space: &Space<'_>, host: &Host) -> Result<()> {
    const TEMPLATE: &str = "kkmachinetemplate/gpu";
    let mut objects = workers(
        "gpu",
        0,
        &json!({"hostSelector": {"matchLabels": {"gpu": "yes"}}}),
    );
    objects[0]["status"] = json!({"capacity": {"memory": "1Gi", "example.com/gpu": 2}});
    objects[1]["metadata"]["annotations"] = json!({
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "0",
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "1",
    });
    space.apply(&objects)?;
    let template = space.until_field(TEMPLATE, "/status/capacity/cpu", host.sh("nproc")?)?;
    let (capacity, node_info) = (
        &template["status"]["capacity"],
        &template["status"]["nodeInfo"],
    );
    assert_eq!(
        (&capacity["memory"], &capacity["example.com/gpu"]),
        (&json!("1Gi"), &json!(2))
    );
    assert_eq!(
        *node_info,
        json!({"architecture": "amd64", "operatingSystem": "linux"})
    );
    assert_eq!((host.logins()?, has_ledger(host)?), (1, false));

    space.patch(
        TEMPLATE,
        &json!({"status": {"capacity": {"cpu": "99"}, "nodeInfo": null}}),
    )?;
    let template = space.until_field(TEMPLATE, "/status/nodeInfo/architecture", "amd64")?;
    assert_eq!(template["status"]["capacity"]["cpu"], "99");
    space.apply(&objects)
}

fn control_planes_get_their_hosts(space: &Space<'_>) -> Result<()> {
    const PAUSED: &str = "cluster.x-k8s.io/paused";
    let selector = json!({"matchExpressions": [{"key": "gpu", "operator": "DoesNotExist"}]});
    let mut small = space.cluster("small", &json!({"nodes": {"selector": selector}}))?;
    small[1]["spec"]["controlPlaneRef"] = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": "KubeadmControlPlane", "name": "small"});
    small.push(machine_template("small", &json!({})));
    small.push(json!({
        "apiVersion": "controlplane.cluster.x-k8s.io/v1beta2",
        "kind": "KubeadmControlPlane",
        "metadata": {"name": "small", "annotations": {PAUSED: ""}},
        "spec": {
            "version": version(),
            "replicas": 3,
            "machineTemplate": {"spec": {"infrastructureRef": reference("KKMachineTemplate", "small")}},
        },
    }));
    space.apply(&small)?;
    let domain = |name: &str| json!({"name": name, "controlPlane": name != "d"});
    space.until_field(
        "cluster/small",
        "/status/failureDomains",
        json!(["a", "b", "c", "d"].map(domain)),
    )?;

    space.apply(&workers("many", 30, &json!({})))?;
    let machines = space.until_machines(&[("Provisioned", 3), ("WaitingForHost", 27)])?;
    let is_told = |machine: &Value| {
        condition(machine, "Ready")["message"]
            .to_string()
            .contains("kept for a control plane")
    };
    assert_eq!(
        machines.iter().filter(|machine| is_told(machine)).count(),
        27
    );
    assert_eq!(hosts_of(space, "big")?, ["a2", "c2", "gpu"]);
    space.until_field(
        "kkmachinetemplate/many",
        "/status/nodeInfo/architecture",
        "amd64",
    )?;

    // The control plane gets no further than its first Machine on these hosts, so the other two
    // are made as it would make them.
    space.kubectl(&format!("annotate kubeadmcontrolplane/small {PAUSED}-"))?;
    let first = space.until("the first control plane to have a host", || {
        let hosts = hosts_of(space, "small")?;
        ensure!(hosts.len() == 1, "it has {hosts:?}");
        Ok(hosts[0].clone())
    })?;
    space.kubectl(&format!("annotate kubeadmcontrolplane/small {PAUSED}="))?;
    for domain in ["a", "b", "c"]
        .into_iter()
        .filter(|domain| !first.starts_with(domain))
    {
        let mut objects = machine("small", domain, json!({}));
        objects[1]["metadata"]["labels"] = json!({"cluster.x-k8s.io/control-plane": ""});
        objects[1]["spec"]["failureDomain"] = domain.into();
        space.apply(&objects)?;
        let provisioned = space.until_provisioned(domain)?;
        assert_eq!(provisioned["status"]["failureDomain"], domain);
    }
    assert_eq!(hosts_of(space, "small")?, ["a1", "b1", "c1"]);
    Ok(())
}

fn hosts_of(space: &Space<'_>, cluster: &str) -> Result<Vec<String>> {
    let hosts = space.list("kkhosts")?;
    let held = hosts
        .iter()
        .filter(|host| host["spec"]["claim"]["cluster"] == cluster);
    Ok(held
        .map(|host| name(host).into())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect())
}

fn a_host_in_use_is_guarded(space: &Space<'_>) -> Result<()> {
    for field in ["address", "internalAddress"] {
        let refusal = space
            .patch("kkhost/a2", &json!({"spec": {field: "10.77.8.8"}}))
            .unwrap_err();
        assert!(
            format!("{refusal:#}").contains("the host is in use"),
            "{refusal:#}"
        );
    }
    space.patch(
        "kkhost/a2",
        &json!({"spec": {"address": "10.77.8.8", "maintenance": true}}),
    )?;

    space.kubectl("delete kkhost/gpu --wait=false")?;
    let host = space.until_field("kkhost/gpu", "/status/reason", "InUse")?;
    let owner = host["spec"]["claim"]["owner"].as_str().unwrap();
    let row = space.kubectl("get kkhost/gpu --no-headers")?;
    let columns: Vec<_> = row.split_whitespace().collect();
    assert_eq!(columns[2..6], ["Provisioned", "big", owner, "InUse"]);
    space.delete(&format!("machine/{owner}"))?;
    space.until_gone("kkhost/gpu")
}
