//! From manifests to jobs.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use keyway_api::{Host, KKClusterSpec, KKHostSpec, KKMachineSpec};
use keyway_artifacts::LocalFiles;
use keyway_engine::{Claim, Fault, Job};
use keyway_jobs::{
    Inputs, SecretData, in_cluster_pool, inline_hosts, kubernetes_version, preference, secret_names,
};
use keyway_ssh::HostKeys;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, from_value, json};

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n-----END OPENSSH PRIVATE KEY-----";

/// The job of host `Node-A`, from a KKCluster's spec, the host's spec, and Secrets by name.
async fn job_with(
    cluster: Value,
    host: Value,
    secrets: Value,
    files: &LocalFiles,
) -> Result<Job, Fault> {
    let secrets: BTreeMap<String, BTreeMap<String, String>> = from_value(secrets).unwrap();
    let as_bytes = |data: BTreeMap<String, String>| {
        data.into_iter()
            .map(|(key, text)| (key, text.into()))
            .collect()
    };
    let secrets: BTreeMap<String, SecretData> = secrets
        .into_iter()
        .map(|(name, data)| (name, as_bytes(data)))
        .collect();
    let inputs = Inputs {
        cluster_name: "shop",
        cluster: &from_value(
            json!({"clusterNetwork": {"pods": {"cidrBlocks": ["10.244.0.0/16"]}}}),
        )
        .unwrap(),
        kk_cluster: &from_value(cluster).unwrap(),
        host_name: "Node-A",
        host: &from_value::<KKHostSpec>(host).unwrap(),
        peers: &["192.0.2.2".to_owned()],
        machine: &from_value(
            json!({"containerManager": {"version": "v1.7.24", "crictlVersion": "1.34.0"}}),
        )
        .unwrap(),
        kubernetes_version: "1.34.3",
        control_plane: true,
        default_versions: &from_value(json!({"runc": "v1.3.0", "kubecni": "v1.8.0"})).unwrap(),
    };
    keyway_jobs::job(
        inputs,
        Claim {
            holder: "test".into(),
            token: None,
        },
        &secrets,
        files,
    )
    .await
}

async fn job(cluster: Value, host: Value, secrets: Value) -> Result<Job, Fault> {
    job_with(cluster, host, secrets, &LocalFiles::Nowhere).await
}

fn host() -> Value {
    json!({"address": "192.0.2.1"})
}

fn text(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

#[tokio::test]
async fn a_bare_host_gets_the_defaults_and_names_and_versions_are_tidied() {
    let job = job(
        json!({"controlPlaneLoadBalancer": {"host": "api.example"}}),
        host(),
        json!({}),
    )
    .await
    .unwrap();
    assert_eq!(
        (
            job.target.login.user.as_str(),
            job.target.port,
            job.target.timeout
        ),
        ("root", 22, Duration::from_secs(30))
    );
    assert_eq!(
        [job.lineup.os, job.lineup.runtime, job.lineup.distribution],
        ["linux", "containerd", "kubernetes"]
    );
    let request = job.request;
    assert_eq!(
        [request.host.name, request.host.provider_id],
        ["node-a", "kk:///shop/node-a"]
    );
    assert_eq!(
        (
            request.cluster.endpoint_host.as_str(),
            request.cluster.endpoint_port
        ),
        ("api.example", 6443)
    );
    assert_eq!(request.kubernetes_version, "v1.34.3");
    assert_eq!(request.container_manager.version.unwrap(), "1.7.24");
    assert_eq!(request.container_manager.crictl_version.unwrap(), "v1.34.0");
    assert!(request.proxy.is_none() && job.lineup.secrets.is_empty());
}

#[tokio::test]
async fn a_hosts_own_login_comes_first_and_the_clusters_fills_the_rest() {
    let shared = json!({"user": "ops", "port": 2222, "password": "shared", "privateKey": KEY.replace("AAAA", "BBBB"), "certificate": "of the shared key"});
    let host = json!({"address": "[2001:db8::1]", "auth": {"secret": "own"}});
    let secrets = json!({"own": {"ssh-privatekey": KEY, "username": "admin\n"}});
    let target = job(json!({"nodes": {"auth": shared}}), host, secrets)
        .await
        .unwrap()
        .target;
    assert_eq!(
        (
            target.address.as_str(),
            target.port,
            target.login.user.as_str()
        ),
        ("2001:db8::1", 2222, "admin")
    );
    assert_eq!(
        (
            text(&target.login.password),
            text(&target.login.private_key)
        ),
        (Some("shared"), Some(KEY))
    );
    assert_eq!(target.login.certificate, None);
}

#[tokio::test]
async fn a_bastion_has_its_own_login_and_a_pin_beats_a_seen_key() {
    let bastion = json!({"address": "Jump.example", "auth": {"port": 2022}});
    let seen = json!({"jump.example:2022": "jump key", "192.0.2.1:22": "old key"});
    let host = json!({"address": "192.0.2.1", "hostKey": "pin", "seenKeys": seen});
    let target = job(
        json!({"nodes": {"auth": {"password": "p", "bastion": bastion}}}),
        host,
        json!({}),
    )
    .await
    .unwrap()
    .target;
    let bastion = target.bastion.unwrap();
    std::assert_matches!(target.host_keys, HostKeys::Pinned(key) if key == "pin");
    std::assert_matches!(bastion.host_keys, HostKeys::Seen(key) if key == "jump key");
    assert!(bastion.login.password.is_none());
}

#[tokio::test]
async fn a_key_file_is_read_only_below_the_allowed_folder() {
    let folder = tempfile::tempdir().unwrap();
    let allowed = folder.path().join("allowed");
    fs::create_dir(&allowed).unwrap();
    fs::write(allowed.join("key"), KEY).unwrap();
    fs::write(folder.path().join("outside"), KEY).unwrap();
    std::os::unix::fs::symlink("../outside", allowed.join("link")).unwrap();
    let files = LocalFiles::Below(allowed.clone());
    let with_path = async |path: &str| {
        let auth = json!({"privateKeyPath": allowed.join(path), "privateKey": "phrase"});
        job_with(json!({"nodes": {"auth": auth}}), host(), json!({}), &files).await
    };
    let login = with_path("key").await.unwrap().target.login;
    assert_eq!(
        (text(&login.private_key), text(&login.passphrase)),
        (Some(KEY), Some("phrase"))
    );
    for path in ["../outside", "link", "../absent"] {
        assert_eq!(
            with_path(path).await.err().unwrap().reason,
            "FileForbidden",
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_byte_order_mark_is_no_part_of_a_certificate_or_a_password() {
    let ca = tempfile::NamedTempFile::new().unwrap();
    fs::write(&ca, "\u{feff}CA\n").unwrap();
    let cluster = json!({
        "nodes": {"auth": {"secret": "login"}},
        "registry": {"auth": {"caFile": ca.path()}},
    });
    let secrets = json!({"login": {"password": "\u{feff}right\r\n"}});
    let job = job_with(cluster, host(), secrets, &LocalFiles::Anywhere)
        .await
        .unwrap();
    assert_eq!(text(&job.target.login.password), Some("right"));
    assert_eq!(job.request.registry.ca.unwrap(), "CA\n");
}

#[tokio::test]
async fn mistakes_have_their_own_reasons_and_quote_no_secret() {
    let auth = |auth| json!({"nodes": {"auth": auth}});
    let cases = [
        (auth(json!({"secret": "absent"})), "SecretNotFound"),
        (auth(json!({"secret": "typo"})), "SecretInvalid"),
        (auth(json!({"timeout": 30})), "InvalidTimeout"),
        (auth(json!({"privateKeyPath": KEY})), "FileForbidden"),
        (json!({"component": {"imageArchives": true}}), "NoMirror"),
        (
            json!({"registry": {"auth": {"secret": "half"}}}),
            "RegistryAuthInvalid",
        ),
    ];
    for (cluster, reason) in cases {
        let secrets = json!({"typo": {"pasword": "AAAA"}, "half": {"tls.crt": "AAAA"}});
        let fault = job(cluster, host(), secrets).await.err().unwrap();
        assert_eq!(fault.reason, reason);
        assert!(!fault.to_string().contains("AAAA"), "{fault}");
    }
}

#[tokio::test]
async fn logins_for_the_registry_and_the_proxy_travel_apart_from_the_request() {
    let cluster = json!({
        "controlPlaneLoadBalancer": {"host": "api.example"},
        "registry": {"privateRegistry": "r.example:5000/k8s", "auth": {"secret": "pull"}},
        "proxy": {"secret": "proxy", "noProxy": [".corp, 10.0.0.0/8"]},
        "plugins": [{"name": "ntp", "secret": "ntp"}],
    });
    let config = json!({"auths": {"r.example:5000": {"username": "robot", "password": "marker"}}});
    let secrets = json!({
        "pull": {".dockerconfigjson": config.to_string(), "ca.crt": "CA\n"},
        "proxy": {"httpsProxy": "http://u:marker@proxy"},
        "ntp": {"token": "marker"},
    });
    assert_eq!(
        Vec::from_iter(secret_names(&from_value(cluster.clone()).unwrap())),
        ["ntp", "proxy", "pull"]
    );
    let Job {
        request, lineup, ..
    } = job(cluster, host(), secrets).await.unwrap();
    assert!(!json!(request).to_string().contains("marker"));
    for secret in [
        &lineup.secrets["registry"],
        &lineup.secrets["proxy"],
        &lineup.options["ntp"].secrets["token"],
    ] {
        assert!(secret.expose_secret().contains("marker"));
    }
    assert_eq!(request.registry.ca.unwrap(), "CA\n");
    let no_proxy = request.proxy.unwrap().no_proxy;
    for wanted in [
        ".corp",
        "10.0.0.0/8",
        "192.0.2.1",
        "192.0.2.2",
        "api.example",
        "10.244.0.0/16",
        ".cluster.local",
    ] {
        assert!(no_proxy.iter().any(|entry| entry == wanted), "{wanted}");
    }
}

#[tokio::test]
async fn an_override_for_the_hosts_architecture_names_the_version() {
    let runc = |arch, version| json!({"id": "runc", "arch": arch, "version": version});
    let cluster = json!({"component": {"overrides": [runc("amd64", "v1.1.5"), runc("arm64", "v1.1.6"), runc("arm64", "v1.1.7")]}});
    let job = job(
        cluster,
        json!({"address": "192.0.2.1", "arch": "arm64"}),
        json!({}),
    )
    .await
    .unwrap();
    assert_eq!(
        json!(job.request.versions),
        json!({"runc": "v1.1.6", "kubecni": "v1.8.0"})
    );
}

#[tokio::test]
async fn a_name_is_resolved_unless_the_internal_address_is_given() {
    let internal = async |host| {
        job(json!({}), host, json!({}))
            .await
            .unwrap()
            .request
            .host
            .internal_address
    };
    assert_eq!(internal(json!({"address": "localhost"})).await, "127.0.0.1");
    assert_eq!(
        internal(json!({"address": "localhost", "internalAddress": "10.0.0.9"})).await,
        "10.0.0.9"
    );
}

#[test]
fn both_entries_of_a_duplicate_are_named_and_the_other_hosts_stay() {
    let instances = json!([
        {"name": "A", "address": "192.0.2.1"},
        {"name": "a", "address": "192.0.2.2"},
        {"name": "b", "address": "192.0.2.3"},
        {"name": "c", "address": "c.example", "internalAddress": "192.0.2.3"},
        {"name": "D", "address": "nat.example", "auth": {"port": 2201}},
        {"address": "nat.example", "auth": {"port": 2202}},
    ]);
    let pool = inline_hosts(&from_value(json!({"nodes": {"instances": instances}})).unwrap());
    assert_eq!(
        Vec::from_iter(pool.hosts.iter().map(|host| &host.name)),
        ["d", "kk-nat-example-2202"]
    );
    assert_eq!(Vec::from_iter(pool.duplicates.keys()), ["a", "b", "c"]);
    assert!(
        pool.duplicates["a"]
            .cause
            .contains("a (192.0.2.1) and a (192.0.2.2)")
    );
    assert!(
        pool.duplicates["b"]
            .cause
            .contains("b (192.0.2.3) and c (c.example)")
    );
}

#[test]
fn a_host_suits_a_machine_by_role_and_by_labels() {
    let labels = BTreeMap::from([("gpu".to_owned(), "yes".to_owned())]);
    let rank = |machine: Value, roles: Value| {
        let machine: KKMachineSpec = from_value(machine).unwrap();
        let host: Host = from_value(json!({"address": "a", "roles": roles})).unwrap();
        preference(&machine, false, &host, &labels).unwrap()
    };
    assert_eq!(
        rank(json!({"roles": ["edge", "worker"]}), json!([])),
        Some(1)
    );
    assert_eq!(
        rank(json!({"roles": ["control-plane"]}), json!(["master"])),
        None
    );
    assert_eq!(rank(json!({}), json!(["control-plane"])), None);
    assert_eq!(
        rank(
            json!({"hostSelector": {"matchLabels": {"gpu": "yes"}}}),
            json!([])
        ),
        Some(0)
    );
    assert_eq!(
        rank(
            json!({"hostSelector": {"matchLabels": {"gpu": "no"}}}),
            json!([])
        ),
        None
    );

    let takes = |nodes| in_cluster_pool(&from_value(nodes).unwrap(), &labels).unwrap();
    assert!(takes(json!({})) && takes(json!({"instances": [host()], "selector": {}})));
    assert!(!takes(json!({"instances": [host()]})));
}

#[test]
fn only_a_whole_kubernetes_version_is_taken() {
    for (text, version) in [
        ("1.34.3", "v1.34.3"),
        ("v1.34.3+k3s1", "v1.34.3+k3s1"),
        (" 1.35.0-rc.1", "v1.35.0-rc.1"),
    ] {
        assert_eq!(kubernetes_version(text).unwrap(), version);
    }
    for text in ["", "v", "1.34", "latest", "1.34.3-", "1.34.3-/../x"] {
        assert!(kubernetes_version(text).is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_name_made_from_an_address_is_a_dns_label(address in "[A-Za-z0-9_.:-]{1,90}") {
        let cluster: KKClusterSpec = from_value(json!({"nodes": {"instances": [{"address": address}]}})).unwrap();
        let name = &inline_hosts(&cluster).hosts[0].name;
        prop_assert!(name.len() <= 63 && !name.ends_with('-'));
        prop_assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')));
    }
}
