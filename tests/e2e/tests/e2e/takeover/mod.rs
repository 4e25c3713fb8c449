//! Taking over from CAPKK, by the manual's page, on a reconstruction of its hosts and objects.

mod capkk;
mod leftovers;
mod node;
mod page;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cluster, Controller, Shape};
use keyway_lab::{Host, Lab, condition, in_parallel, parts};
use serde_json::{Value, json};

use self::capkk::CLUSTER;
use crate::support::{TIMEOUT, alone};

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn running_nodes_are_adopted_untouched_and_then_scaled_upgraded_and_deleted() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b", "spare"])?;
    let (nodes, worker) = (&hosts[..2], &hosts[1]);
    let cluster = cluster_of_capkk(&lab, &hosts)?;
    let workload = cluster.make_ready(nodes)?;
    cluster.wait_for("the pods to run", || {
        let pods = workload.list("pods --all-namespaces")?;
        let is_ready = |pod: &Value| condition(pod, "Ready")["status"] == "True";
        let has_dns = |pod: &Value| pod["metadata"]["labels"]["k8s-app"] == "kube-dns";
        ensure!(
            pods.iter().all(is_ready) && pods.iter().any(has_dns),
            "not all do"
        );
        Ok(())
    })?;
    let machines = identities(&cluster.settle(nodes, 2, |_| true)?);
    capkk::hang(&lab)?;

    eprintln!("taking over");
    let running = in_parallel(nodes, processes)?;
    let disks = in_parallel(nodes, Host::snapshot)?;
    page::stop_capkk(&lab)?;
    let crd = lab
        .management()?
        .get("crd/kkmachines.infrastructure.cluster.x-k8s.io")?;
    assert_eq!(
        crd["metadata"]["labels"].get("cluster.x-k8s.io/v1beta1"),
        None
    );
    assert_eq!(crd["spec"]["conversion"], json!({"strategy": "None"}));
    let _controller = Controller::install(&lab)?;
    assert_eq!(capkk::stored_passwords(&lab)?, 2);
    page::resume(&lab)?;
    cluster.wait_for("the adoption", || {
        for machine in cluster.list("kkmachines")? {
            let ready = condition(&machine, "Ready");
            assert_eq!(ready["status"], "True", "{ready}");
            ensure!(ready["reason"] == "Provisioned", "{ready}");
            ensure!(condition(&machine, "InstanceReady").is_null());
        }
        let left = lab
            .management()?
            .list(&format!("kkinstances -l {}", capkk::LABEL))?;
        ensure!(left.is_empty(), "CAPKK's KKInstances are still there");
        Ok(())
    })?;
    assert_eq!(capkk::stored_passwords(&lab)?, 0);
    assert_eq!(identities(&cluster.settle(nodes, 2, |_| true)?), machines);
    for (host, before) in nodes.iter().zip(&disks) {
        host.read("/var/lib/keyway/ledger.jsonl")?;
        let diff = before.diff(&host.snapshot()?).to_string();
        let changed = diff
            .lines()
            .filter(|line| line.contains("/etc/") || line.contains("/usr/"));
        assert_eq!(changed.collect::<Vec<_>>(), [""; 0], "on {}", host.name());
    }

    eprintln!("scaling up, on a host that CAPKK has used and cleaned");
    cluster.scale_workers(2)?;
    let machines = identities(&cluster.settle(&hosts, 3, |_| true)?);
    assert_eq!(in_parallel(nodes, processes)?, running);
    assert_eq!(in_parallel(nodes, Host::logins)?, [1, 1]);

    eprintln!("upgrading in place");
    let version = keyway_e2e::version();
    let wish =
        format!("kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version={version}");
    cluster.kubectl(&["annotate", "kkcluster", CLUSTER, &wish])?;
    let upgraded = cluster.settle(&hosts, 3, |machine| {
        machine["spec"]["version"] == version
            && machine["status"]["nodeInfo"]["kubeletVersion"] == version
    })?;
    assert_eq!(identities(&upgraded), machines);
    for host in nodes {
        let runtime = host.sh("containerd --version")?;
        assert!(runtime.contains(parts::CONTAINERD_1_6), "{runtime}");
    }

    eprintln!("replacing the adopted worker");
    let id = capkk::provider_id(worker);
    let (old, _) = machines.iter().find(|(_, found)| *found == id).unwrap();
    cluster.kubectl(&["delete", "machine", old, "--wait=false"])?;
    cluster.settle(&hosts, 3, |machine| machine["metadata"]["name"] != *old)?;
    assert!(!node::has_capkks_kubelet(worker));
    node::assert_data_kept(worker)?;
    workload.check_service()?;

    eprintln!("deleting the cluster");
    cluster.delete()?;
    nodes.iter().try_for_each(node::assert_reset)
}

/// The first host is its control plane, the second its worker, and the third has been one.
fn cluster_of_capkk<'a>(lab: &'a Lab, hosts: &[Host]) -> Result<Cluster<'a>> {
    capkk::install(lab)?;
    let shape = Shape {
        version: parts::KUBERNETES_PREVIOUS,
        workers: 1,
        ..Shape::default()
    };
    let entries: Vec<_> = hosts.iter().map(capkk::entry).collect();
    let mut cluster = Cluster::new(lab, CLUSTER, &entries, &shape)?;
    // CAPKK renders no Jinja.
    let nameless = json!({"nodeRegistration": {"name": null, "criSocket": "unix:///var/run/containerd/containerd.sock"}});
    let kubeadm = json!({"initConfiguration": nameless, "joinConfiguration": nameless});
    cluster.set(
        "KubeadmControlPlane",
        &json!({"kubeadmConfigSpec": kubeadm}),
    );
    let template = |spec| json!({"template": {"spec": spec}});
    cluster.set(
        "KubeadmConfigTemplate",
        &template(json!({"joinConfiguration": nameless})),
    );
    cluster.set("KKMachineTemplate", &template(capkk::machine_defaults()));
    cluster.set("KKCluster", &json!({"nodes": {"auth": capkk::auth()}}));
    cluster.apply()?;
    capkk::provision_cluster(lab, &hosts[0])?;

    eprintln!("installing the hosts as CAPKK would");
    lab.mirror()?.add_containerd(parts::CONTAINERD_1_6)?;
    in_parallel(hosts, |host| {
        node::install_kubelet(lab, host, hosts, shape.version)?;
        node::install_runtime(lab, host)
    })?;
    node::phase(&hosts[2], &["delete"])?;
    for host in &hosts[..2] {
        let (name, data) = cluster.wait_for("a Machine with bootstrap data", || {
            let machines = cluster.list("kkmachines")?;
            let new = machines
                .iter()
                .filter(|found| found["spec"]["providerID"].is_null());
            new.filter_map(|found| found["metadata"]["name"].as_str())
                .find_map(|name| {
                    Some((
                        name.to_owned(),
                        lab.management().ok()?.get(&format!("secret/{name}")).ok()?,
                    ))
                })
                .context("there is none")
        })?;
        capkk::mark(lab, &name, Some(host))?;
        capkk::create_instance(lab, &name, host, "running")?;
        node::bootstrap(host, &data)?;
        let (workload, node) = (cluster.workload()?, format!("node/{}", host.name()));
        workload.wait_for(&node, TIMEOUT, |_| true)?;
        let id = json!({"spec": {"providerID": capkk::provider_id(host)}});
        workload.kubectl(&["patch", &node, "--patch", &id.to_string()])?;
        capkk::finish(lab, &name, host)?;
    }
    Ok(cluster)
}

/// Each Machine's name and provider ID.
fn identities(machines: &[Value]) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let identity = |machine: &Value| {
        (
            text(&machine["metadata"]["name"]),
            text(&machine["spec"]["providerID"]),
        )
    };
    machines.iter().map(identity).collect()
}

/// The process IDs of kubelet and containerd, and the IDs of the pods and of their containers.
/// The two that stop whenever a busy machine makes them miss their lease count only as pods.
fn processes(host: &Host) -> Result<String> {
    host.sh("systemctl show --property=MainPID kubelet containerd
        crictl pods --quiet --state ready | sort
        crictl ps --quiet --name '^(etcd|kube-apiserver|kube-proxy|coredns)$' | sort")
}
