mod running;

use keyway_sdk::model::Proxy;
use keyway_sdk::testing::{Outcome, Trial};
use keyway_sdk::{Value, json, strings};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Containerd, toml_text};

const CONFIG: &str = "/etc/containerd/config.toml";
const OLD: &str = "io.containerd.grpc.v1.cri";
const RUNTIME: &str = "io.containerd.cri.v1.runtime";
const IMAGES: &str = "io.containerd.cri.v1.images";

fn installing(version: Option<&str>) -> Trial<Containerd> {
    let mut trial = Trial::default();
    trial.context.request.container_manager.version = version.map(Into::into);
    trial.context.exports.insert(
        "distribution".into(),
        json!({ "pauseImage": "site/pause:3.10.1" }),
    );
    trial
}

fn toml(outcome: &Outcome, path: &str) -> Value {
    toml_text::parse(outcome.file(path).unwrap()).unwrap()
}

#[test]
fn the_configuration_follows_the_version() {
    let config = |version| toml(&installing(Some(version)).apply().unwrap(), CONFIG);
    let (old, early, newest) = (config("v1.6.20"), config("2.0.11"), config("2.4.3"));
    assert_eq!(
        [&old["version"], &early["version"], &newest["version"]],
        [2, 3, 4]
    );
    assert_eq!(old["plugins"][OLD]["sandbox_image"], "site/pause:3.10.1");
    assert_eq!(
        old["plugins"][OLD]["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"],
        true
    );
    assert_eq!(early["plugins"][RUNTIME]["cni"]["bin_dir"], "/opt/cni/bin");
    assert_eq!(
        newest["plugins"][RUNTIME]["cni"],
        json!({ "bin_dirs": ["/opt/cni/bin"], "conf_dir": "/etc/cni/net.d" })
    );
    assert_eq!(
        newest["plugins"][IMAGES]["pinned_images"]["sandbox"],
        "site/pause:3.10.1"
    );
}

#[test]
fn a_cri_setting_in_any_spelling_lands_where_the_version_reads_it() {
    for spelling in ["cri", OLD, RUNTIME] {
        for (version, runtime, snapshotter) in [
            (
                "1.7.24",
                OLD,
                format!("/plugins/{OLD}/containerd/snapshotter"),
            ),
            ("2.2.10", RUNTIME, format!("/plugins/{IMAGES}/snapshotter")),
        ] {
            let mut trial = installing(Some(version));
            let plugins = json!({ spelling: { "restrict_oom_score_adj": true }, IMAGES: { "snapshotter": "zfs" } });
            trial.context.settings = json!({ "config": { "root": "/data", "plugins": plugins } });
            let config = toml(&trial.apply().unwrap(), CONFIG);
            assert_eq!(config["plugins"][runtime]["restrict_oom_score_adj"], true);
            assert_eq!(config.pointer(&snapshotter).unwrap(), "zfs");
            assert_eq!(config["root"], "/data");
        }
    }
}

#[test]
fn an_old_glibc_gets_the_static_build() {
    for (id, release, version, is_static) in [
        ("rocky", "8.10", "1.7.28", true),
        ("rocky", "9.4", "2.0.11", false),
        ("rocky", "9.4", "2.3.4", true),
        ("rocky", "10.0", "2.3.4", false),
        ("ubuntu", "20.04", "2.2.7", true),
        ("ubuntu", "24.04", "2.2.7", false),
    ] {
        let mut trial = installing(Some(version));
        let like = if id == "rocky" {
            "rhel fedora"
        } else {
            "debian"
        };
        trial.context.facts.os_release = [("ID", id), ("ID_LIKE", like), ("VERSION_ID", release)]
            .map(|(k, v)| (k.into(), v.into()))
            .into();
        assert_eq!(
            trial.resolve().unwrap().artifacts[0].url.contains("static"),
            is_static,
            "{id} {release} {version}"
        );
    }
}

#[test]
fn a_bad_version_socket_or_registry_is_refused() {
    assert!(installing(Some("1.5.9")).resolve().is_err());
    assert!(installing(Some("2.2.1/../x")).resolve().is_err());
    let mut trial = installing(None);
    trial.context.request.container_manager.cri_socket =
        Some("unix:///var/run/containerd/containerd.sock".into());
    assert!(trial.resolve().is_ok());
    trial.context.request.registry.insecure_registries = strings(&["../../etc"]);
    assert!(trial.apply().is_err());
    trial.context.request.container_manager.cri_socket = Some("unix:///run/other.sock".into());
    assert!(trial.resolve().is_err());
}

#[test]
fn a_private_registry_gets_its_login_and_certificates() {
    let mut trial = installing(None);
    trial.context.request.registry.private_registry = Some("reg.example:5443/k8s".into());
    trial.context.request.registry.ca = Some("CA".into());
    trial.machine.set_secret(
        "registry",
        json!({ "username": "u", "password": "a\"b'\\\n", "certificate": "C", "key": "K" }),
    );
    let outcome = trial.apply().unwrap();
    let folder = "/etc/containerd/certs.d/reg.example:5443";
    assert!(
        outcome.has(&format!("write secret {CONFIG}"))
            && outcome.has(&format!("write secret {folder}/client.key"))
    );
    assert_eq!(
        toml(&outcome, CONFIG)["plugins"][IMAGES]["registry"]["configs"]["reg.example:5443"]["auth"]
            ["password"],
        "a\"b'\\\n"
    );
    let host = &toml(&outcome, &format!("{folder}/hosts.toml"))["host"]["https://reg.example:5443"];
    assert_eq!(host["ca"], format!("{folder}/ca.crt"));
    assert_eq!(
        host["client"],
        json!([[
            format!("{folder}/client.cert"),
            format!("{folder}/client.key")
        ]])
    );
    assert_eq!(host.get("skip_verify"), None);
}

#[test]
fn mirrors_keep_their_order() {
    let mut trial = installing(None);
    trial.context.request.registry.registry_mirrors =
        strings(&["https://z.example", "http://a.example/v2/hub"]);
    let outcome = trial.apply().unwrap();
    let text = outcome
        .file("/etc/containerd/certs.d/docker.io/hosts.toml")
        .unwrap();
    let tables: Vec<&str> = text.lines().filter(|line| line.starts_with('[')).collect();
    assert_eq!(
        tables,
        [
            r#"[host."https://z.example"]"#,
            r#"[host."http://a.example/v2/hub"]"#,
            r#"[host."https://registry-1.docker.io"]"#
        ]
    );
    assert_eq!(text.matches("override_path").count(), 1);
}

#[test]
fn the_proxy_is_in_a_secret_file_with_its_exceptions() {
    let mut trial = installing(None);
    trial.context.request.proxy = Some(Proxy {
        no_proxy: strings(&["10.0.0.0/8", ".svc"]),
    });
    trial
        .machine
        .set_secret("proxy", json!({ "httpsProxy": "http://u:\"@proxy" }));
    let outcome = trial.apply().unwrap();
    assert!(outcome.has("write secret /etc/containerd/proxy.env"));
    assert_eq!(
        outcome.file("/etc/containerd/proxy.env"),
        Some("HTTPS_PROXY=\"http://u:\\\"@proxy\"\nNO_PROXY=\"10.0.0.0/8,.svc\"\n")
    );
}

#[test]
fn the_machines_own_containerd_keeps_its_programs_and_settings() {
    let mut trial = installing(None);
    trial.machine.answer(
        "containerd --version",
        "containerd github.com/containerd/containerd 1.6.20~ds1 1.6.20~ds1-1\n",
    );
    trial.machine.file(CONFIG, "root = '/data'\ndisabled_plugins = ['cri']\n[plugins.cri.registry.mirrors.x]\nendpoint = ['http://m']\n");
    let outcome = trial.apply().unwrap();
    let config = toml(&outcome, CONFIG);
    assert_eq!(
        (
            &config["version"],
            &config["root"],
            &config["disabled_plugins"]
        ),
        (&json!(2), &json!("/data"), &json!([]))
    );
    assert_eq!(
        config["plugins"][OLD]["registry"],
        json!({ "config_path": "/etc/containerd/certs.d" })
    );
    assert!(!outcome.has("install /usr/local/bin/containerd"));

    trial.carry_out(&outcome);
    assert_eq!(trial.apply().unwrap(), outcome);

    trial
        .machine
        .file("/run/containerd/runc/k8s.io/pod/state.json", "")
        .file("/run/containerd/runc/moby/users/state.json", "")
        .file("/run/containerd/s/1", "");
    assert_eq!(
        trial.reset().unwrap().lines(),
        ["run runc --root /run/containerd/runc/k8s.io delete --force pod"]
    );
}

#[test]
fn a_named_version_may_upgrade_the_machines_own_but_not_downgrade_it() {
    let mut trial = installing(Some("2.2.10"));
    trial.machine.answer(
        "containerd --version",
        "containerd containerd.io v1.7.24 abc\n",
    );
    assert!(
        trial
            .apply()
            .unwrap()
            .has("install /usr/local/bin/containerd")
    );
    trial.context.request.container_manager.version = Some("1.6.4".into());
    assert_eq!(trial.check().len(), 1);
}

#[test]
fn a_second_apply_asks_nothing_and_wants_the_same() {
    let mut trial = installing(None);
    let first = trial.apply().unwrap();
    trial.carry_out(&first);
    trial.machine.take_round_trips();
    assert_eq!(trial.apply().unwrap(), first);
    assert_eq!(trial.machine.take_round_trips(), 0);
}

#[test]
fn imported_images_are_pinned() {
    let mut trial = installing(None);
    trial.context.image_archives = strings(&["images"]);
    assert!(trial.apply().unwrap().has(
        "run ctr --namespace k8s.io images import --label io.cri-containerd.pinned=pinned /var/lib/keyway-images/images.tar"
    ));

    trial.context.request.container_manager.version = Some("1.7.24".into());
    assert!(
        trial
            .apply()
            .unwrap()
            .has("run ctr --namespace k8s.io images import /var/lib/keyway-images/images.tar")
    );
    trial.context.round = 1;
    trial
        .machine
        .answer("ctr", "site/pause:3.10.1\nsha256:ab\n");
    assert_eq!(
        trial.apply().unwrap().commands(),
        ["ctr --namespace k8s.io images label site/pause:3.10.1 io.cri-containerd.pinned=pinned"]
    );
}

#[test]
fn reset_ends_our_containers_and_shims_and_does_nothing_before_the_install() {
    let mut trial = installing(None);
    trial
        .machine
        .file("/run/containerd/runc/default/c/state.json", "")
        .file("/run/containerd/s/1", "");
    assert_eq!(trial.reset().unwrap().lines(), [""; 0]);
    trial.carry_out(&trial.apply().unwrap());
    assert_eq!(
        trial.reset().unwrap().lines(),
        [
            "run runc --root /run/containerd/runc/default delete --force c",
            "stop containerd.service",
            "run systemctl kill --signal=SIGKILL containerd.service",
            "remove /run/containerd/s"
        ]
    );
}

fn documents() -> impl Strategy<Value = Value> {
    let text = || prop::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter);
    let table =
        move |value| prop::collection::vec((text(), value), 0..4).prop_map(Value::from_iter);
    let leaf = prop_oneof![
        text().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            table(inner)
        ]
    });
    table(value.boxed())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_document_reads_back_as_it_was_written(document in documents()) {
        prop_assert_eq!(toml_text::parse(&toml_text::print(&document)), Some(document));
    }
}
