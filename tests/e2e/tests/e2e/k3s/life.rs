//! A k3s cluster's life under Cluster API, from the shipped templates.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cluster, Controller, Shape, VIRTUAL_ADDRESS, instance, keepalived_hosts, merge};
use keyway_lab::{Host, Lab, condition};
use serde_json::{Value, json};

use super::release::{self, DISABLED, assert_no_trace};
use super::{etcd, providers};
use crate::support::{Before, alone};

const SERVERS: &str = "k3scontrolplane/k3s-control-plane";

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn three_servers_and_two_agents_scale_roll_heal_and_leave_clean_hosts() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = keepalived_hosts(&lab, &["a", "b", "c", "d", "e"])?;
    let before = Before::take(&hosts)?;
    let (old, new) = (release::previous(&lab)?, release::current(&lab)?);
    let _infrastructure = Controller::install(&lab)?;
    let _providers = providers::start(lab.management()?, &lab, &[])?;
    let shape = Shape {
        flavor: "k3s",
        control_planes: 3,
        workers: 2,
        variables: &[("KUBERNETES_VERSION", &old)],
        ..Shape::default()
    };
    let cluster = cluster(&lab, &hosts, &shape)?;
    let stage = |name, servers, agents, fewest_voters, is_wanted: &dyn Fn(&Value) -> bool| {
        eprintln!("== {name}");
        let mut fault = None;
        let machines = cluster.wait_for(name, || {
            fault = etcd::ensure_sound(&hosts, fewest_voters, 3).err();
            match fault {
                None => settled(&cluster, &hosts, servers, agents, is_wanted),
                Some(_) => Ok(Vec::new()),
            }
        });
        fault.map_or(machines, Err)
    };
    let scale = |servers: usize, agents| {
        let surge = json!({"rollingUpdate": {"maxSurge": usize::from(servers < 3)}});
        cluster.patch(
            SERVERS,
            &json!({"replicas": servers, "rolloutStrategy": surge}),
        )?;
        cluster.scale_workers(agents)
    };

    cluster.apply()?;
    stage("a new cluster", 3, 2, 1, &|_| true)?;
    scale(1, 1)?;
    let machines = stage("fewer machines", 1, 1, 1, &|_| true)?;
    for host in hosts
        .iter()
        .filter(|host| machine_on(&machines, host).is_none())
    {
        before.assert_restored(host)?;
    }
    scale(3, 2)?;
    stage("more machines", 3, 2, 1, &|_| true)?;

    let is_new = |machine: &Value| machine["spec"]["version"] == new;
    cluster.patch(SERVERS, &json!({"version": new}))?;
    stage("new servers", 3, 2, 2, &|machine| {
        !is_server(machine) || is_new(machine)
    })?;
    let template = json!({"template": {"spec": {"version": new}}});
    cluster.patch("machinedeployment/k3s-workers", &template)?;
    let machines = stage("new agents", 3, 2, 3, &is_new)?;
    for host in &hosts {
        let about = host.sh("k3s --version")?;
        ensure!(about.contains(&new), "{} has {about}", host.name());
    }

    // The server that fails is the one that the endpoint leads to.
    let holds = |host: &&Host| {
        host.sh(&format!("ip address | grep -q {VIRTUAL_ADDRESS}/"))
            .is_ok()
    };
    let victim = hosts
        .iter()
        .find(holds)
        .context("no host has the endpoint")?;
    let failed = machine_on(&machines, victim).context("no Machine is there")?;
    let soon = json!([{"type": "Ready", "status": "Unknown", "timeoutSeconds": 10}]);
    let checks = json!({"checks": {"unhealthyNodeConditions": soon}});
    cluster.patch("machinehealthcheck/k3s-control-plane", &checks)?;
    victim.sh("systemctl stop k3s")?;
    let is_other = |machine: &Value| machine["metadata"]["name"] != failed["metadata"]["name"];
    let healed = stage("a failed server's successor", 3, 2, 2, &is_other)?;
    let is_old = |machine: &&Value| {
        machines
            .iter()
            .any(|old| old["metadata"]["uid"] == machine["metadata"]["uid"])
    };
    assert_eq!(
        healed.iter().filter(is_old).count(),
        4,
        "the other Machines stay"
    );

    eprintln!("== deletion");
    cluster.delete()?;
    cluster.wait_for("the cluster's objects to go", || {
        let left = cluster.list("secrets,k3sconfigs,kkmachines")?.len();
        ensure!(left == 0, "{left} are left");
        Ok(())
    })?;
    before.assert_all_restored()?;
    hosts.iter().try_for_each(assert_no_trace)
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn the_cluster_class_makes_a_server_and_an_agent() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts_with(&["a", "b"], &["curl"])?;
    let before = Before::take(&hosts)?;
    let tag = release::previous(&lab)?;
    let _infrastructure = Controller::install(&lab)?;
    let _providers = providers::start(lab.management()?, &lab, &[])?;
    // The first build of a version needs no suffix.
    let version = tag.trim_end_matches("+k3s1");
    let shape = Shape {
        flavor: "k3s-topology",
        workers: 1,
        variables: &[
            ("KUBERNETES_VERSION", version),
            ("KUBE_VIP_ENABLED", "false"),
        ],
        ..Shape::default()
    };
    let cluster = cluster(&lab, &hosts, &shape)?;
    cluster.apply()?;
    cluster.wait_for("a new cluster", || {
        settled(&cluster, &hosts, 1, 1, &|_| true)
    })?;
    cluster.delete()?;
    before.assert_all_restored()
}

fn cluster<'a>(lab: &'a Lab, hosts: &[Host], shape: &Shape<'a>) -> Result<Cluster<'a>> {
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let mut cluster = Cluster::new(lab, "k3s", &instances, shape)?;
    let agent = json!({"extraConfig": release::node_settings(lab)?});
    let mut server = json!({
        "files": null,
        "serverConfiguration": {
            "kubernetesComponents": {"disable": DISABLED},
            // keepalived asks for /readyz with no login.
            "kubernetesProcesses": {"kubeAPIServerArg": ["anonymous-auth=true"]},
        },
    });
    merge(&mut server, &agent);
    let server = json!({"k3sConfigSpec": server});
    cluster.set("K3sControlPlane", &server);
    cluster.set(
        "K3sControlPlaneTemplate",
        &json!({"template": {"spec": server}}),
    );
    cluster.set("K3sConfigTemplate", &json!({"template": {"spec": agent}}));
    Ok(cluster)
}

/// The Machines, once they, the Nodes and etcd's members are all just those that are wanted.
fn settled(
    cluster: &Cluster<'_>,
    hosts: &[Host],
    servers: usize,
    agents: usize,
    is_wanted: &dyn Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let machines = cluster.list("machines")?;
    let planes = cluster.kubectl(&["get", "k3scontrolplanes", "--output=json"])?;
    let planes: Value = serde_json::from_str(&planes)?;
    let plane = condition(&planes["items"][0], "Settled");
    let is_ready = |object: &Value| condition(object, "Ready")["status"] == "True";
    let is_up = |machine: &Value| machine["status"]["phase"] == "Running" && is_ready(machine);
    let state = |machine: &Value| format!("{} {}", node_name(machine), machine["status"]["phase"]);
    ensure!(
        machines.len() == servers + agents
            && machines
                .iter()
                .all(|machine| is_up(machine) && is_wanted(machine))
            && plane["status"] == "True",
        "{}; {}",
        machines
            .iter()
            .map(state)
            .collect::<Vec<_>>()
            .join(", ")
            .replace('"', ""),
        plane["message"]
    );

    let nodes = cluster.workload()?.list("nodes --request-timeout=10s")?;
    ensure!(
        nodes.len() == machines.len(),
        "there are {} Nodes",
        nodes.len()
    );
    for node in &nodes {
        let name = node["metadata"]["name"].as_str().unwrap_or_default();
        let id = &node["spec"]["providerID"];
        ensure!(
            is_ready(node) && *id == format!("kk:///k3s/{name}"),
            "{name} has {id}, or is not ready"
        );
    }
    let on_servers = machines.iter().filter(|machine| is_server(machine));
    let wanted: BTreeSet<&str> = on_servers.map(node_name).collect();
    let members = etcd::members(hosts)?;
    ensure!(
        wanted.len() == servers
            && members.iter().all(|member| member.votes)
            && members.iter().map(|member| member.host).eq(wanted),
        "etcd has {members:?}"
    );
    Ok(machines)
}

fn is_server(machine: &Value) -> bool {
    machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"].is_string()
}

fn node_name(machine: &Value) -> &str {
    machine["status"]["nodeRef"]["name"].as_str().unwrap_or("-")
}

fn machine_on<'a>(machines: &'a [Value], host: &Host) -> Option<&'a Value> {
    machines
        .iter()
        .find(|machine| node_name(machine) == host.name())
}
