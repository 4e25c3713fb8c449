use keyway_sdk::testing::{Outcome, Trial};
use keyway_sdk::{Value, json, strings};

use crate::Docker;
use crate::running::{LIVE_RESTORE, RELOAD};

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

#[test]
fn the_machines_docker_gets_live_restore_before_a_restart_and_loses_our_stale_settings() {
    let mut trial = with_own_docker();
    trial.context.request.registry.insecure_registries = strings(&["old"]);
    trial.carry_out(&trial.apply().unwrap());
    let previous = trial.context.clone();
    trial.machine.answer(LIVE_RESTORE, "false\n");
    assert!(!trial.upgrade(previous.clone()).unwrap().has("again"));

    trial.context.request.registry.insecure_registries = strings(&["new"]);
    let first = trial.reconfigure(previous.clone()).unwrap();
    let reload = format!("run {RELOAD}");
    assert_eq!(
        first.lines(),
        [&format!("write secret {CONFIG}"), &reload, "again"]
    );
    trial.carry_out(&first);
    trial.context.round = 1;
    assert!(trial.reconfigure(previous.clone()).unwrap_err().retry);

    trial.machine.answer(LIVE_RESTORE, "true\n");
    let config = parsed(&trial.reconfigure(previous).unwrap(), CONFIG);
    assert_eq!(config["insecure-registries"], json!(["own", "new"]));
    assert_eq!(config["live-restore"], true);
}

#[test]
fn an_adopted_docker_keeps_its_programs_and_refuses_another_version() {
    let mut trial = with_own_docker();
    trial.context.progress.adopted = true;
    trial.context.request.container_manager.version = Some("20.10.8".into());
    let previous = trial.context.clone();
    assert_eq!(trial.upgrade(previous.clone()).unwrap().lines(), [""; 0]);
    trial.context.request.registry.insecure_registries = strings(&["new"]);
    assert_eq!(
        trial.upgrade(previous.clone()).unwrap().lines(),
        [
            &format!("write secret {CONFIG}"),
            "enable start docker.service"
        ]
    );
    trial.context.request.container_manager.version = Some("29.6.1".into());
    let refusal = trial.upgrade(previous).unwrap_err();
    assert!(refusal.cause.contains("does not replace it"), "{refusal}");
}

#[test]
fn our_docker_goes_forward_and_not_back() {
    let mut trial = Trial::<Docker>::default();
    trial.carry_out(&trial.apply().unwrap());
    let previous = trial.context.clone();
    trial
        .machine
        .answer("dockerd --version", "Docker version 28.1.0, build 1");
    let outcome = trial.upgrade(previous.clone()).unwrap();
    assert!(outcome.has("install /usr/local/bin/dockerd"));
    trial.context.request.container_manager.version = Some("27.0.1".into());
    assert!(
        trial
            .upgrade(previous)
            .unwrap_err()
            .cause
            .contains("may not read")
    );
}
