//! What a K3sConfig becomes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::cloud_config::{Material, WrittenFile, check, render};
use super::milestones;
use super::settings::{Node, Role};
use crate::api::K3sConfigSpec;
use crate::pki::Identity;
use crate::secrets::Tokens;

const CONFIG: &str = "/etc/rancher/k3s/config.yaml";
const SECRETS: &str = "/etc/rancher/k3s/config.yaml.d/10-secrets.yaml";
const AUTHORITY: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
/// As `sha256sum` gives it for `AUTHORITY`.
const PIN: &str = "7cc358aa45100f42d57b76e9b235253bfc6fc830b3e45858d2bc473657aae3f7";

struct Data(Value);

impl Data {
    fn of(spec: Value, role: Role) -> Self {
        let spec: K3sConfigSpec = from_value(spec).unwrap();
        check(&spec).unwrap();
        let cluster = from_value(json!({"spec": {
            "controlPlaneEndpoint": {"host": "api.example", "port": 6443},
            "clusterNetwork": {"pods": {"cidrBlocks": ["10.1.0.0/16", "fd01::/56"]}, "serviceDomain": "c.local"},
        }}))
        .unwrap();
        let authority = Identity {
            certificate: AUTHORITY.into(),
            key: "the key".into(),
        };
        let material = Material {
            server_ca: authority.clone(),
            client_ca: authority,
            tokens: Tokens {
                server: "for-servers".into(),
                agent: Some("for-agents".into()),
            },
            datastore: spec.server_configuration.database.endpoint.expose().into(),
            files: spec
                .files
                .iter()
                .map(|file| WrittenFile::new(file, file.content.expose().into()))
                .collect(),
        };
        let node = Node {
            spec: &spec,
            cluster: &cluster,
            endpoint: "https://api.example:6443",
            machine: "m",
            role,
        };
        let text = render(&node, "v1.34.3+k3s1", material).unwrap();
        assert!(text.starts_with("## template: jinja\n#cloud-config\n"));
        Self(serde_saphyr::from_str(&text).unwrap())
    }

    fn file(&self, path: &str) -> Option<String> {
        let file = self.0["write_files"]
            .as_array()?
            .iter()
            .find(|file| file["path"] == path)?;
        let content = file["content"].as_str().unwrap();
        Some(match file["encoding"].as_str() {
            Some(_) => String::from_utf8(BASE64_STANDARD.decode(content).unwrap()).unwrap(),
            None => content.into(),
        })
    }

    fn yaml(&self, path: &str) -> Value {
        serde_saphyr::from_str(&self.file(path).unwrap()).unwrap()
    }
}

#[test]
fn only_the_first_server_starts_etcd_and_gets_the_authorities() {
    let key = "/var/lib/rancher/k3s/server/tls/client-ca.key";
    let first = Data::of(json!({}), Role::FirstServer);
    let mut expected = json!({
        "cluster-init": true, "cluster-cidr": "10.1.0.0/16,fd01::/56", "cluster-domain": "c.local",
        "disable-cloud-controller": true, "tls-san": ["api.example"],
        "node-label": ["keyway.cluster.x-k8s.io/machine=m"],
    });
    assert_eq!(first.yaml(CONFIG), expected);
    assert_eq!(
        first.yaml(SECRETS),
        json!({"token": "for-servers", "agent-token": "for-agents"})
    );
    assert_eq!(first.file(key).unwrap(), "the key");

    let second = Data::of(json!({}), Role::Server);
    expected.as_object_mut().unwrap().remove("cluster-init");
    expected["server"] = json!("https://api.example:6443");
    assert_eq!(second.yaml(CONFIG), expected);
    assert_eq!(
        second.yaml(SECRETS)["token"],
        format!("K10{PIN}::server:for-servers")
    );
    assert_eq!(second.file(key), None);
}

#[test]
fn an_agent_gets_its_own_token_and_no_setting_of_the_servers() {
    let server = json!({"database": {"dataStoreEndPoint": "mysql://secret"}, "listener": {"bindAddress": "::"}});
    let agent = Data::of(json!({"serverConfiguration": server}), Role::Agent);
    assert_eq!(
        agent.yaml(SECRETS),
        json!({"token": format!("K10{PIN}::node:for-agents")})
    );
    let taints = ["node.cluster.x-k8s.io/uninitialized:NoSchedule"];
    assert_eq!(
        agent.yaml(CONFIG),
        json!({"server": "https://api.example:6443", "node-taint": taints})
    );
    assert_eq!(agent.0["write_files"].as_array().unwrap().len(), 3);
}

#[test]
fn servers_with_an_external_datastore_meet_there() {
    let spec =
        json!({"serverConfiguration": {"database": {"dataStoreEndPoint": "mysql://u:{{p@db"}}});
    for role in [Role::FirstServer, Role::Server] {
        let data = Data::of(spec.clone(), role);
        assert_eq!(data.yaml(SECRETS)["datastore-endpoint"], "mysql://u:{{p@db");
        let config = data.yaml(CONFIG);
        assert!(
            config
                .get("cluster-init")
                .or(config.get("server"))
                .is_none(),
            "{config}"
        );
    }
}

#[test]
fn every_field_becomes_its_key() {
    let server = json!({
        "database": {"dataStoreCAFile": "a", "dataStoreCertFile": "b", "dataStoreKeyFile": "c"},
        "listener": {"bindAddress": "d", "httpsListenPort": 1, "advertiseAddress": "e", "advertisePort": 2, "tlsSan": "f, g"},
        "networking": {
            "clusterCIDR": "h", "serviceCIDR": "i", "serviceNodePortRange": "j", "clusterDNS": "k",
            "clusterDomain": "l", "flannelBackend": "none",
        },
        "kubernetesComponents": {
            "disable": "o,p", "disableKubeProxy": true, "disableNetworkPolicy": true, "disableHelmController": true,
        },
        "kubernetesProcesses": {"kubeAPIServerArg": ["q"], "kubeControllerManagerArgs": ["r"], "kubeSchedulerArgs": ["s"]},
        "agent": {
            "node": {"nodeName": "t", "nodeLabels": ["u"], "nodeTaints": ["v"], "seLinux": true, "lbServerPort": 3, "dataDir": "/w"},
            "runtime": {"containerRuntimeEndpoint": "x", "pauseImage": "y", "privateRegistry": "z"},
            "networking": {"nodeIP": "A", "nodeExternalIP": "B", "resolvConf": "C"},
            "kubernetesAgentProcesses": {"kubeletArgs": ["D"], "kubeProxyArgs": ["E"]},
        },
    });
    let spec = json!({"serverConfiguration": server, "cluster": {"server": "F", "tokenFile": "G"}});
    let data = Data::of(spec, Role::Server);
    let of_server = json!({
        "datastore-cafile": "a", "datastore-certfile": "b", "datastore-keyfile": "c", "bind-address": "d",
        "https-listen-port": 1, "advertise-address": "e", "advertise-port": 2, "tls-san": ["api.example", "f", "g"],
        "cluster-cidr": "h", "service-cidr": "i", "service-node-port-range": "j", "cluster-dns": "k",
        "cluster-domain": "l", "flannel-backend": "none", "disable": ["o", "p"], "disable-kube-proxy": true,
        "disable-network-policy": true, "disable-helm-controller": true, "disable-cloud-controller": true,
        "kube-apiserver-arg": ["q"], "kube-controller-manager-arg": ["r"], "kube-scheduler-arg": ["s"],
    });
    let of_node = json!({
        "node-name": "t", "node-label": ["u", "keyway.cluster.x-k8s.io/machine=m"], "node-taint": ["v"],
        "selinux": true, "lb-server-port": 3, "data-dir": "/w", "container-runtime-endpoint": "x",
        "pause-image": "y", "private-registry": "z", "node-ip": "A", "node-external-ip": "B", "resolv-conf": "C",
        "kubelet-arg": ["D"], "kube-proxy-arg": ["E"], "server": "F", "token-file": "G",
    });
    let all = [of_server, of_node]
        .into_iter()
        .flat_map(|part| part.as_object().unwrap().clone());
    assert_eq!(data.yaml(CONFIG), Value::Object(all.collect()));
    assert_eq!(data.yaml(SECRETS).get("token"), None);
    let unit = data.file("/etc/systemd/system/k3s.service.d/10-stay-removed.conf");
    assert!(unit.unwrap().contains("! -e /w/server/db/etcd/tombstone"));
}

#[test]
fn extra_config_adds_to_lists_and_replaces_the_rest() {
    let extra = json!({"tls-san": ["more"], "node-label": "a=b", "disable-cloud-controller": false, "v": 2});
    let config = Data::of(json!({"extraConfig": extra}), Role::Server).yaml(CONFIG);
    assert_eq!(config["tls-san"], json!(["api.example", "more"]));
    assert_eq!(config["node-label"][1], "a=b");
    assert_eq!(
        (&config["disable-cloud-controller"], &config["v"]),
        (&json!(false), &json!(2))
    );
}

#[test]
fn what_would_go_behind_the_providers_back_is_refused() {
    let extras = [
        json!({"cluster-init": true}),
        json!({"server+": "a"}),
        json!({"--v": 1}),
        json!({"a": {"b": 1}}),
    ];
    let files =
        [CONFIG, "/data/server/tls/client-ca.crt"].map(|path| json!({"files": [{"path": path}]}));
    for spec in extras
        .map(|extra| json!({"extraConfig": extra}))
        .into_iter()
        .chain(files)
    {
        assert!(check(&from_value(spec.clone()).unwrap()).is_err(), "{spec}");
    }
}

#[test]
fn the_sentinel_is_written_only_if_the_download_and_the_installer_work() {
    for (curl, succeeds) in [
        (
            "echo 'echo \"$1 $INSTALL_K3S_VERSION\"' >k3s-install.sh",
            true,
        ),
        ("echo false >k3s-install.sh", false),
        ("exit 22", false),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().to_str().unwrap();
        let script = ["/opt", "/usr/local/bin", "/run/cluster-api"]
            .iter()
            .fold(include_str!("start-k3s.sh").to_owned(), |script, folder| {
                script.replace(folder, root)
            });
        fs::write(dir.path().join("curl"), format!("#!/bin/sh\n{curl}\n")).unwrap();
        fs::set_permissions(dir.path().join("curl"), fs::Permissions::from_mode(0o755)).unwrap();
        std::os::unix::fs::symlink("/bin/sh", dir.path().join("sh")).unwrap();
        let mut shell = Command::new("/bin/sh");
        let ran = shell
            .args(["-c", &script, "start", "agent", "v1"])
            .env("PATH", root)
            .current_dir(root)
            .output()
            .unwrap();
        assert_eq!(ran.status.success(), succeeds);
        assert_eq!(ran.stdout == b"agent v1\n", succeeds);
        assert_eq!(
            dir.path().join("bootstrap-success.complete").exists(),
            succeeds
        );
    }
}

#[test]
fn a_cluster_wakes_its_configs_at_a_milestone_and_not_for_each_machine() {
    let of = |cluster| milestones(&from_value(cluster).unwrap());
    let counted =
        json!({"metadata": {"resourceVersion": "2"}, "status": {"workers": {"replicas": 9}}});
    assert_eq!(of(counted), of(json!({})));
    for news in [
        json!({"metadata": {"generation": 2}}),
        json!({"status": {"initialization": {"infrastructureProvisioned": true}}}),
        json!({"status": {"initialization": {"controlPlaneInitialized": true}}}),
    ] {
        assert_ne!(of(news), of(json!({})));
    }
}

fn awkward() -> impl Strategy<Value = String> {
    prop_oneof![
        "[ \\t\\n\\r'\"#:|>&*!\\\\a-c0-9\u{85}\u{2028}€-]{1,24}",
        "yes|No|on|null|~|=|<<|0644|0x1F|1_000|22:22|1\\.10|2001-01-01",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn users_text_stays_text(text in awkward()) {
        let spec = json!({
            "files": [{"path": "/f", "content": text, "permissions": "0640"}],
            "preK3sCommands": [text], "postK3sCommands": [text], "extraConfig": {"key": text},
        });
        let data = Data::of(spec, Role::Agent);
        prop_assert_eq!(&data.file("/f").unwrap(), &text);
        prop_assert_eq!(&data.0["write_files"][3]["permissions"], "0640");
        prop_assert_eq!(&data.yaml(CONFIG)["key"], &text);
        let start = "sh /run/cluster-api/start-k3s.sh agent v1.34.3+k3s1 || exit";
        prop_assert_eq!(&data.0["runcmd"], &json!([text, start, text]));
    }
}
