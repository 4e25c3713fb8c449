//! Upgrades and adoption, on a node that runs.

use keyway_sdk::testing::Outcome;
use keyway_sdk::{Result, Value};

use super::*;
use crate::kubelet::CAPKK_DROP_IN;

const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";
const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const APPLY: &str = "/usr/local/bin/kubeadm upgrade apply v1.34.3 --yes";
const NODE: &str = "/usr/local/bin/kubeadm upgrade node";

fn serves(trial: &mut Trial<Kubernetes>, user: &str, path: &str, answer: impl ToString) {
    let request = format!(
        "/usr/local/bin/kubectl --kubeconfig=/etc/kubernetes/{user}.conf --request-timeout=20s get --raw {path}"
    );
    trial.machine.answer(&request, &answer.to_string());
}

fn has_kubelet(trial: &mut Trial<Kubernetes>, version: &str) {
    let answer = format!("Kubernetes {version}\n");
    trial
        .machine
        .answer("/usr/local/bin/kubelet --version", &answer);
}

fn worker(kubelet: &str, api_server: &str) -> Trial<Kubernetes> {
    let mut trial = Trial::default();
    trial.context.progress.bootstrapped = true;
    trial.machine.file("/etc/kubernetes/kubelet.conf", "");
    has_kubelet(&mut trial, kubelet);
    serves(&mut trial, "kubelet", "/readyz", "ok");
    serves(
        &mut trial,
        "kubelet",
        "/version",
        json!({ "gitVersion": api_server }),
    );
    trial
}

/// The control plane `node-a`, in a cluster with this configuration and these API servers.
fn among(configured: &str, servers: &[(&str, &str)]) -> Trial<Kubernetes> {
    let mut trial = worker(OLD, OLD);
    let image = |version| format!("site:5000/kube-apiserver:{version}");
    let manifest = format!("    image: {}\n", image(servers[0].1));
    trial.machine.file(API_SERVER, manifest);
    let pod = |&(node, version)| json!({ "spec": { "nodeName": node, "containers": [{ "image": image(version) }] } });
    let pods: Vec<Value> = servers.iter().map(pod).collect();
    let base = "/api/v1/namespaces/kube-system";
    serves(
        &mut trial,
        "admin",
        &format!("{base}/pods"),
        json!({ "items": pods }),
    );
    let data =
        json!({ "ClusterConfiguration": format!("kind: x\nkubernetesVersion: {configured}\n") });
    serves(
        &mut trial,
        "admin",
        &format!("{base}/configmaps"),
        json!({ "data": data }),
    );
    trial
}

fn round(trial: &mut Trial<Kubernetes>, round: u32) -> Result<Outcome> {
    trial.context.round = round;
    trial.upgrade(trial.context.clone())
}

#[test]
fn only_the_first_control_plane_applies_whoever_has_rewritten_the_configuration() {
    for (configured, servers, command) in [
        (OLD, &[("node-a", OLD)][..], APPLY),
        (NEW, &[("node-a", OLD), ("b", OLD)], APPLY),
        (NEW, &[("node-a", NEW), ("b", OLD)], APPLY),
        (OLD, &[("node-a", OLD), ("b", NEW)], APPLY),
        (NEW, &[("node-a", OLD), ("b", NEW)], NODE),
    ] {
        let outcome = round(&mut among(configured, servers), 1).unwrap();
        assert_eq!(outcome.commands(), [command], "{configured} {servers:?}");
    }
}

#[test]
fn kubeadm_comes_first_and_kubelet_last_and_then_must_be_healthy() {
    let mut trial = worker(OLD, NEW);
    let first = round(&mut trial, 0).unwrap();
    assert_eq!(first.lines(), ["install /usr/local/bin/kubeadm", "again"]);
    let second = round(&mut trial, 1).unwrap();
    assert_eq!(second.lines()[0], format!("run {NODE}"));
    assert!(second.has("install /usr/local/bin/kubelet"));
    assert!(second.has(&format!("remove {CAPKK_DROP_IN}")));

    has_kubelet(&mut trial, NEW);
    assert!(round(&mut trial, 2).unwrap_err().retry);
    trial
        .machine
        .answer("/usr/local/bin/kubectl --kubeconfig=/dev/null", "ok");
    assert_eq!(round(&mut trial, 2).unwrap().lines(), [""; 0]);
    // A try that was cut before kubelet's restart.
    let resumed = round(&mut trial, 0).unwrap();
    assert!(resumed.commands().is_empty() && resumed.has("enable kubelet.service"));
}

#[test]
fn the_first_round_refuses_what_the_version_skew_forbids() {
    let mut turned_back = among(OLD, &[("node-a", NEW)]);
    turned_back.context.request.kubernetes_version = OLD.into();
    let mut on_old_cgroups = worker(NEW, "v1.35.0");
    on_old_cgroups.context.request.kubernetes_version = "v1.35.0".into();
    on_old_cgroups.context.facts.cgroup_version = 1;
    for (mut trial, why) in [
        (worker("v1.32.9", NEW), "skip a minor"),
        (worker("v1.34.4", NEW), "cannot go back"),
        (worker(OLD, OLD), "must not be ahead"),
        (turned_back, "cannot go back"),
        (on_old_cgroups, "cgroup v1"),
    ] {
        let refusal = round(&mut trial, 0).unwrap_err();
        assert!(refusal.cause.contains(why) && !refusal.retry, "{refusal}");
    }
}

#[test]
fn a_manifest_that_a_killed_kubeadm_has_moved_away_comes_back_with_no_api_server() {
    let mut trial = Trial::<Kubernetes>::default();
    has_kubelet(&mut trial, OLD);
    trial.machine.file("/etc/kubernetes/kubelet.conf", "");
    for (time, text) in [("2026-01-01", "older"), ("2027-01-01", "newest")] {
        let backup = format!("/etc/kubernetes/tmp/kubeadm-backup-manifests-{time}");
        trial
            .machine
            .file(&format!("{backup}/kube-apiserver.yaml"), text);
    }
    // With the old kubeadm no upgrade has begun, so the user has taken the manifest away.
    assert!(round(&mut trial, 0).unwrap_err().retry);
    trial.machine.answer("/usr/local/bin/kubeadm version", NEW);
    assert_eq!(
        round(&mut trial, 0).unwrap().file(API_SERVER),
        Some("newest")
    );
}

#[test]
fn kubeadm_is_given_the_patches_and_the_checks_to_ignore() {
    let mut trial = worker(OLD, NEW);
    trial.machine.file("/etc/kubernetes/patches/etcd.yaml", "");
    trial.context.settings = json!({ "ignorePreflightErrors": ["CreateJob"] });
    let flags = "--patches=/etc/kubernetes/patches --ignore-preflight-errors=CreateJob";
    assert_eq!(
        round(&mut trial, 1).unwrap().commands(),
        [format!("{NODE} {flags}")]
    );
}

#[test]
fn an_adoption_takes_the_node_and_nothing_of_the_users() {
    let mut trial = Trial::<Kubernetes>::default();
    assert_eq!(trial.adopt().unwrap().lines(), [""; 0]);
    trial
        .machine
        .file(
            CAPKK_DROP_IN,
            "Environment=\"A=--hostname-override=Node-A\"\n",
        )
        .file("/var/lib/etcd/member/wal", "")
        .file("/etc/cni/net.d/87-podman.conflist", "")
        .answer("readlink -- /usr/bin/kubelet", "/usr/local/bin/kubelet\n");
    let outcome = trial.adopt().unwrap();
    for ours in [
        "reserve /etc/kubernetes",
        "remove /usr/bin/kubelet",
        "stop kubelet.service",
    ] {
        assert!(outcome.has(ours), "{ours}");
    }
    for theirs in [
        "reserve /var/lib/etcd",
        "reserve /etc/cni",
        "remove /usr/bin/kubectl",
    ] {
        assert!(!outcome.has(theirs), "{theirs}");
    }
    trial
        .machine
        .file("/etc/kubernetes/manifests/etcd.yaml", "");
    assert!(trial.adopt().unwrap().has("reserve /var/lib/etcd"));

    trial.context.request.host.name = "node-b".into();
    assert!(
        trial
            .adopt()
            .unwrap_err()
            .cause
            .contains("is the node \"Node-A\"")
    );
}

#[test]
fn an_adopted_node_is_left_alone_until_its_version_changes() {
    let mut trial = worker(NEW, NEW);
    trial.context.progress.adopted = true;
    assert_eq!(round(&mut trial, 0).unwrap().lines(), [""; 0]);
}
