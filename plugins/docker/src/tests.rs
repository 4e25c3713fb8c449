use keyway_sdk::testing::{Outcome, Trial};
use keyway_sdk::{Value, json, strings};

use crate::Docker;

const CONFIG: &str = "/etc/docker/daemon.json";

fn parsed(outcome: &Outcome, path: &str) -> Value {
    serde_json::from_str(outcome.file(path).unwrap()).unwrap()
}

fn with_own_docker() -> Trial<Docker> {
    let mut trial = Trial::default();
    trial
        .machine
        .answer("dockerd --version", "Docker version 27.0.1")
        .answer("docker info", "systemd\n");
    trial.machine.file(
        CONFIG,
        r#"{"data-root": "/data", "insecure-registries": ["own"]}"#,
    );
    trial
}

#[test]
fn a_bare_machine_gets_both_services_unless_cri_is_left_out() {
    let mut trial = Trial::<Docker>::default();
    trial.context.exports.insert(
        "distribution".into(),
        json!({ "pauseImage": "site/pause:3" }),
    );
    let outcome = trial.apply().unwrap();
    assert!(
        outcome.has("enable start docker.service")
            && outcome.has("enable start cri-docker.service")
    );
    assert!(
        outcome
            .file("/etc/systemd/system/cri-docker.service")
            .unwrap()
            .contains("--pod-infra-container-image=site/pause:3\n")
    );
    assert_eq!(
        parsed(&outcome, CONFIG)["exec-opts"],
        json!(["native.cgroupdriver=systemd"])
    );

    trial.context.settings = json!({ "withoutCri": true });
    assert_eq!(trial.resolve().unwrap().artifacts.len(), 1);
    assert!(
        !trial
            .apply()
            .unwrap()
            .lines()
            .concat()
            .contains("cri-docker")
    );
}

#[test]
fn only_a_known_release_has_a_hash() {
    let mut trial = Trial::<Docker>::default();
    trial.context.facts.arch = "arm64".into();
    let docker = trial.resolve().unwrap().artifacts.remove(0);
    assert!(
        docker.url.ends_with("/aarch64/docker-29.6.1.tgz")
            && docker.sha256.unwrap().starts_with("917a")
    );
    trial.context.request.container_manager.version = Some("v20.10.8".into());
    assert_eq!(trial.resolve().unwrap().artifacts[0].sha256, None);
}

#[test]
fn from_kubernetes_1_36_kubelet_gets_the_gate_that_exec_needs() {
    let mut trial = Trial::<Docker>::default();
    assert_eq!(
        trial.resolve().unwrap().exports["kubeletFeatureGates"],
        json!({})
    );
    trial.context.request.kubernetes_version = "v1.36.0".into();
    assert_eq!(
        trial.resolve().unwrap().exports["kubeletFeatureGates"],
        json!({ "ExtendWebSocketsToKubelet": false })
    );
}

#[test]
fn the_machines_own_docker_is_changed_only_where_it_must_be() {
    let mut trial = with_own_docker();
    let outcome = trial.apply().unwrap();
    assert!(outcome.file(CONFIG).is_none() && !outcome.has("install /usr/local/bin/dockerd"));

    trial.context.request.registry.insecure_registries =
        strings(&["http://reg:5000", "10.0.0.0/8"]);
    let outcome = trial.apply().unwrap();
    assert_eq!(
        parsed(&outcome, CONFIG),
        json!({ "data-root": "/data", "insecure-registries": ["own", "reg:5000", "10.0.0.0/8"] })
    );
}

#[test]
fn a_login_goes_to_kubelet_and_pulls_kubeadms_images() {
    let mut trial = Trial::<Docker>::default();
    trial.context.request.registry.private_registry = Some("reg:5000/k8s".into());
    trial.context.exports.insert(
        "distribution".into(),
        json!({ "images": ["reg:5000/k8s/pause:3", "other/x:1"] }),
    );
    trial
        .machine
        .set_secret("registry", json!({ "username": "u", "password": "p\"w" }));
    let outcome = trial.apply().unwrap();
    assert!(outcome.has("write secret /var/lib/kubelet/config.json"));
    assert_eq!(
        parsed(&outcome, "/var/lib/kubelet/config.json")["auths"]["reg:5000"]["password"],
        "p\"w"
    );
    assert_eq!(
        outcome.commands(),
        ["docker --config /var/lib/kubelet pull reg:5000/k8s/pause:3"]
    );
}

#[test]
fn a_mirror_that_docker_cannot_use_is_refused() {
    let mut trial = Trial::<Docker>::default();
    trial
        .context
        .request
        .registry
        .mirrors
        .insert("quay.io".into(), strings(&["https://m"]));
    assert_eq!(
        trial.check()[0].cause,
        "Docker can mirror only docker.io, not quay.io"
    );
}

#[test]
fn reset_spares_the_containers_of_a_docker_that_was_there() {
    let mut trial = with_own_docker();
    trial.carry_out(&trial.apply().unwrap());
    trial
        .machine
        .answer("docker ps", "pod\nusers\n")
        .answer("docker ps --all --quiet --filter", "pod\n");
    assert_eq!(
        trial.reset().unwrap().lines(),
        ["run docker rm --force --volumes pod"]
    );
}

#[test]
fn reset_removes_the_bridge_and_rules_of_our_docker() {
    let mut trial = Trial::<Docker>::default();
    trial.carry_out(&trial.apply().unwrap());
    assert_eq!(
        trial.reset().unwrap().lines(),
        ["stop cri-docker.service", "stop docker.service", "again"]
    );
    trial.context.round = 1;
    trial
        .machine
        .answer("ip -o link", "3: docker0: <UP>\n")
        .answer(
            "iptables-save",
            "*nat\n-A POSTROUTING ! -o docker0 -j MASQUERADE\n",
        );
    assert_eq!(
        trial.reset().unwrap().commands(),
        [
            "iptables-restore --noflush --wait",
            "ip link delete dev docker0"
        ]
    );
}
