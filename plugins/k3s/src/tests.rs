use keyway_sdk::testing::{Outcome, Trial};
use keyway_sdk::{Change, Value, json};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{K3s, config};

const RELEASES: &str = "https://github.com/k3s-io/k3s/releases/download";
const REGISTRIES: &str = "/etc/rancher/k3s/registries.yaml";

fn at(version: &str) -> Trial<K3s> {
    let mut trial = Trial::default();
    trial.context.request.kubernetes_version = version.into();
    trial
}

fn installed() -> Trial<K3s> {
    let mut trial = at("v1.33.4+k3s1");
    let outcome = trial.apply().unwrap();
    trial.carry_out(&outcome);
    trial.context.progress.claimed = true;
    trial.context.progress.bootstrapped = true;
    trial
}

fn document(outcome: &Outcome, path: &str) -> Value {
    outcome.file(path).unwrap().parse().unwrap()
}

fn restarts_on(outcome: &Outcome, path: &str) -> bool {
    outcome.changes.as_slice().iter().any(|change| {
        matches!(change, Change::Unit { restart_on, .. } if restart_on.iter().any(|file| file == path))
    })
}

#[test]
fn any_build_is_downloaded_for_either_architecture() {
    for (version, arch, path) in [
        ("v1.34.3", "amd64", "v1.34.3%2Bk3s1/k3s"),
        ("v1.34.3+k3s12", "amd64", "v1.34.3%2Bk3s12/k3s"),
        ("v1.35.0-rc1+k3s2", "arm64", "v1.35.0-rc1%2Bk3s2/k3s-arm64"),
    ] {
        let mut trial = at(version);
        trial.context.facts.arch = arch.into();
        let [binary] = &trial.resolve().unwrap().artifacts[..] else {
            panic!("not one download");
        };
        assert_eq!(binary.url, format!("{RELEASES}/{path}"));
        assert_eq!(binary.version, version);
        assert_eq!(binary.checksum_file, Some(format!("sha256sum-{arch}.txt")));
        let on_mirror = format!("/k3s-io/k3s/releases/download/{}", path.replace("%2B", "+"));
        assert_eq!(binary.mirror_path, Some(on_mirror));
    }
}

#[test]
fn a_build_of_something_else_is_refused() {
    for version in ["v1.34.3+rke2r1", "v1.34.3+k3s", "v1.34.3+k3s1x"] {
        let problem = at(version).resolve().unwrap_err();
        assert!(problem.cause.contains("not a version of k3s"), "{version}");
    }
}

#[test]
fn the_releases_images_go_to_offline_folders_and_offline_machines() {
    let archive = format!("{RELEASES}/v1.34.3%2Bk3s1/k3s-airgap-images-amd64.tar.zst");
    let mut trial = at("v1.34.3");
    assert_eq!(trial.resolve().unwrap().alternatives[0].url, archive);

    trial.context.image_archives = vec!["images".into()];
    assert_eq!(trial.resolve().unwrap().artifacts[1].url, archive);
    let files = trial.apply().unwrap().changes.files();
    for name in ["k3s.tar.zst", "keyway-images.tar"] {
        assert!(files.contains(&format!("/var/lib/rancher/k3s/agent/images/{name}")));
    }

    trial.context.settings = json!({"airGapImages": false});
    let resolution = trial.resolve().unwrap();
    assert_eq!(
        resolution.artifacts.len() + resolution.alternatives.len(),
        1
    );
}

#[test]
fn the_node_gets_its_provider_id_and_defaults_for_its_address() {
    let mut trial = at("v1.34.3");
    trial.machine.answer(
        "ip -o address show",
        "2: eth0    inet 192.0.2.5/24 scope global eth0\n3: eth1    inet 10.0.0.5/24 scope global eth1\n",
    );
    let outcome = trial.apply().unwrap();
    let file = |name| document(&outcome, &format!("/etc/rancher/k3s/{name}.yaml"));
    assert_eq!(
        file("config.yaml.d/zz-keyway"),
        json!({"kubelet-arg+": ["provider-id=kk:///demo/node-a"]})
    );
    assert_eq!(
        file("defaults/agent/node-ip"),
        json!({"node-ip": "10.0.0.5"})
    );
    assert_eq!(
        file("defaults/agent/flannel-iface"),
        json!({"flannel-iface": "eth1"})
    );
    assert_eq!(outcome.file(REGISTRIES), None);
}

#[test]
fn a_kubectl_of_the_users_stays() {
    let mut trial = at("v1.34.3");
    trial.machine.answer("stat", "/usr/local/bin/kubectl\n");
    let outcome = trial.apply().unwrap();
    let links = outcome
        .changes
        .as_slice()
        .iter()
        .filter_map(|change| match change {
            Change::Link { path, .. } => path.rsplit('/').next(),
            _ => None,
        });
    assert_eq!(links.collect::<Vec<_>>(), ["crictl", "ctr"]);
}

#[test]
fn registries_become_one_secret_file_that_goes_with_the_last_setting() {
    let mut trial = installed();
    let bare = trial.context.clone();
    let registry = &mut trial.context.request.registry;
    registry.private_registry = Some("reg.example:5000/team".into());
    registry.ca = Some("CA".into());
    registry.insecure_registries = vec!["old.example".into(), "http://plain.example".into()];
    registry.registry_mirrors = vec!["hub.example".into(), "https://cache.example/hub".into()];
    registry.mirrors = [("*".into(), vec!["https://all.example/v2/any".into()])].into();
    let login = json!({"username": "me", "password": "a\"b: c"});
    trial.machine.set_secret("registry", &login);

    let outcome = trial.reconfigure(bare.clone()).unwrap();
    let ca = "/etc/rancher/k3s/registry/ca.crt";
    let expected = json!({
        "mirrors": {
            "*": {"endpoint": ["https://all.example/v2/any"]},
            "docker.io": {"endpoint": ["https://hub.example", "https://cache.example/hub/v2"]},
            "old.example": {"endpoint": ["https://old.example", "http://old.example"]},
            "plain.example": {"endpoint": ["http://plain.example"]},
        },
        "configs": {
            "old.example": {"tls": {"insecure_skip_verify": true}},
            "reg.example:5000": {"auth": login, "tls": {"ca_file": ca}},
        },
    });
    assert_eq!(document(&outcome, REGISTRIES), expected);
    assert!(outcome.changes.as_slice().iter().any(|change| {
        matches!(change, Change::Write { path, sensitive: true, .. } if path == REGISTRIES)
    }));
    assert!(restarts_on(&outcome, REGISTRIES) && restarts_on(&outcome, ca));

    trial.carry_out(&outcome);
    trial.context.request.registry = bare.request.registry.clone();
    let outcome = trial.reconfigure(bare).unwrap();
    assert!(outcome.has(&format!("remove {REGISTRIES}")) && outcome.has(&format!("remove {ca}")));
}

#[test]
fn both_services_get_the_proxy() {
    let mut trial = at("v1.34.3");
    trial.context.request.proxy = Some(Default::default());
    (trial.machine).set_secret(
        "proxy",
        json!({"httpsProxy": "http://me:secret@proxy:3128"}),
    );
    let outcome = trial.apply().unwrap();
    let variables = "/etc/rancher/k3s/proxy.env";
    assert!(outcome.file(variables).unwrap().contains("me:secret@proxy"));
    for service in ["k3s", "k3s-agent"] {
        let drop_in = format!("/etc/systemd/system/{service}.service.d/keyway-proxy.conf");
        assert!(outcome.file(&drop_in).unwrap().contains(variables));
    }
}

#[test]
fn an_upgrade_restarts_k3s_and_skips_no_minor_version() {
    let mut trial = installed();
    let previous = trial.context.clone();
    let about = "k3s version v1.33.4+k3s1 (148243c4)\ngo version go1.24.5\n";
    trial.machine.answer("/usr/local/bin/k3s --version", about);
    let mut upgrade = |version: &str| {
        trial.context.request.kubernetes_version = version.into();
        trial.upgrade(previous.clone())
    };
    for version in ["v1.33.4+k3s2", "v1.34.3+k3s1"] {
        let outcome = upgrade(version).unwrap();
        assert!(restarts_on(&outcome, "/usr/local/bin/k3s"));
        assert!(!restarts_on(&outcome, "/opt/install.sh"));
    }
    assert!(upgrade("v1.35.0+k3s1").is_err() && upgrade("v1.32.9+k3s1").is_err());
}

#[test]
fn every_problem_of_a_machine_is_named_at_once() {
    let mut trial = at("v1.34.3");
    assert_eq!(trial.check(), []);
    trial.context.request.host.control_plane = true;
    trial.context.facts.listening_ports = vec![22, 6443];
    (trial.machine)
        .file("/var/lib/rancher/k3s/server/token", "old")
        .file("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu io pids\n")
        .answer("systemctl is-enabled nm-cloud-setup.service", "enabled\n");
    let causes: Vec<String> = trial
        .check()
        .into_iter()
        .map(|problem| problem.cause)
        .collect();
    let expected = ["k3s/server", "nm-cloud-setup", "memory cgroup", "6443"];
    assert_eq!(causes.len(), expected.len(), "{causes:?}");
    for (cause, words) in causes.iter().zip(expected) {
        assert!(cause.contains(words), "{cause}");
    }
    trial.context.settings = json!({"skipChecks": ["cgroups", "ports"]});
    assert_eq!(trial.check().len(), 2);
}

#[test]
fn a_reset_stops_k3s_before_it_kills_pods_and_does_nothing_before_an_install() {
    assert_eq!(at("v1.34.3").reset().unwrap().lines(), [""; 0]);
    let mut trial = installed();
    let outcome = trial.reset().unwrap();
    let stops = |change: &&Change| {
        matches!(
            change,
            Change::Unit {
                running: Some(false),
                ..
            }
        )
    };
    assert_eq!(outcome.changes.as_slice().iter().filter(stops).count(), 2);
    assert_eq!(outcome.commands(), [""; 0]);

    trial.context.round = 1;
    for unit in ["k3s-agent.service", "kubepods.slice"] {
        let query = format!("systemctl show --property=ControlGroup --value {unit}");
        trial.machine.answer(&query, &format!("/{unit}\n"));
    }
    let expected = [
        "systemctl kill --signal=SIGKILL k3s-agent.service",
        "systemctl kill --signal=SIGKILL kubepods.slice",
        "systemctl stop kubepods.slice",
    ];
    assert_eq!(trial.reset().unwrap().commands(), expected);
}

#[test]
fn a_reset_takes_only_what_is_provably_k3ss_from_a_data_folder_of_the_users() {
    let mut trial = installed();
    trial.context.round = 2;
    (trial.machine)
        .file("/etc/rancher/k3s/config.yaml", "data-dir: /srv\n")
        .file("/var/lib/rancher/k3s/storage/pvc-1/rows", "precious")
        .answer("stat", "/srv/agent/client-ca.crt\n")
        .answer("findmnt", "/\n/srv\n/srv/agent/pods/volume\n/srv/agents\n");
    let outcome = trial.reset().unwrap();
    let expected = [
        "umount -cl -- /srv/agent/pods/volume",
        "rm -rf --one-file-system -- /srv/agent",
    ];
    assert_eq!(outcome.commands(), expected);
    assert_eq!(outcome.lines().len(), 2);
    assert!(trial.machine.logged()[0].contains("kept the local-path volumes"));
}

#[test]
fn the_data_folder_is_read_however_it_is_quoted() {
    for (text, folder) in [
        ("token: x\ndata-dir: /srv/k3s/ # fast\n", Some("/srv/k3s")),
        ("{\n  \"data-dir\": \"/srv/a b\",\n}", Some("/srv/a b")),
        ("# data-dir: /old\n", None),
        ("data-dir: relative\n", None),
        ("data-dir: /\n", None),
    ] {
        assert_eq!(config::data_dir(text), folder, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_value_makes_a_data_folder_of_the_root_or_of_a_relative_path(value in "[ /a#:,'\"é\n]{0,10}") {
        let text = format!("data-dir:{value}");
        let folder = config::data_dir(&text).unwrap_or("/none");
        prop_assert!(folder.starts_with('/') && !folder.trim_matches('/').is_empty());
    }
}
