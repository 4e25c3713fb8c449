//! Manifests as people write them.
#![allow(clippy::unwrap_used)]

use keyway_api::manifests::{MAX_BYTES, Manifests};
use keyway_api::{Firewall, crds};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

const CAPKK: &str = include_str!("capkk.yaml");

fn parse(text: &str) -> Result<Manifests, String> {
    Manifests::parse(&[("m.yaml".to_owned(), text.into())]).map_err(|problems| {
        let lines = problems
            .iter()
            .map(|problem| format!("{problem}; {}", problem.remedy()));
        lines.collect::<Vec<_>>().join("\n")
    })
}

fn edited(from: &str, to: &str) -> String {
    assert!(CAPKK.contains(from), "{from}");
    CAPKK.replacen(from, to, 1)
}

fn refusal(from: &str, to: &str) -> String {
    parse(&edited(from, to)).err().unwrap()
}

#[test]
fn capkk_manifests_are_read_with_the_defaults_of_the_crds() {
    let manifests = parse(CAPKK).unwrap();
    let spec = &manifests.kk_cluster.spec;
    assert_eq!(manifests.cluster_name(), "shop");
    assert_eq!(spec.distribution_plugin(), "kubernetes");
    assert_eq!(
        (spec.os_plugin.as_str(), spec.firewall),
        ("linux", Firewall::Check)
    );
    assert_eq!(
        json!(spec.endpoint(None)),
        json!({"host": "192.0.2.100", "port": 6443})
    );
    assert_eq!(spec.endpoint(Some(8443)).unwrap().port, 8443);
    assert!(spec.registry.auth.plain_http);
    assert_eq!(
        manifests.templates["workers"]
            .spec
            .template
            .spec
            .container_manager
            .type_,
        "containerd"
    );
    // A host's login stays unset, so that `nodes.auth` can fill it.
    assert_eq!(
        json!(spec.nodes.instances[1]),
        json!({"address": "192.0.2.2", "auth": {"secret": "login"}})
    );
    let secret = &manifests.secrets["login"];
    assert_eq!(
        (&secret["password"][..], &secret["passphrase"][..]),
        (&b"hunter5"[..], &b"hunter4"[..])
    );
}

#[test]
fn untidy_files_mean_the_same_as_a_clean_one() {
    let item = |document: &str| format!("- {}\n", document.trim_end().replace('\n', "\n  "));
    let list = format!(
        "apiVersion: v1\nkind: List\nitems:\n{}",
        CAPKK.split("---\n").map(item).collect::<String>()
    );
    let foreign = "kind: Cluster\napiVersion: db.example/v1\nspec: {paused: 3, ~: .inf}\n---\n";
    let variants = [
        CAPKK.replace('\n', "\r\n"),
        format!("\u{feff}{CAPKK}"),
        CAPKK.replace("---\n", "---\n\u{feff}"),
        format!(
            "---\n# a comment\n---\n{}---\n...\n",
            CAPKK.replace("---\n", "--- # next\n\n---\n")
        ),
        format!("{foreign}{CAPKK}"),
        edited(
            "  name: shop-metal\n  creat",
            "  name: shop-metal\n  <<: &none {}\n  creat",
        )
        .replace("user: ubuntu", "<<: [*none, {user: ubuntu}]"),
        edited("30000000000", "3e10"),
        edited("aHVudGVyNA==", "|\n    aHVudGVy\n    NA=="),
        edited(
            "---\napiVersion: v1",
            "status: {ready: true}\n---\napiVersion: v1",
        ),
        list,
    ];
    let clean = parse(CAPKK).unwrap();
    for variant in variants {
        assert!(parse(&variant).unwrap() == clean, "{variant}");
    }
}

#[test]
fn a_misspelt_field_is_named_with_its_file_line_and_the_nearest_right_name() {
    assert_eq!(
        refusal("internalAddress", "internalAdress"),
        "m.yaml:39: in the KKCluster, spec.nodes.instances[1] has no field `internalAdress`; \
         write `internalAddress`, if that is what you mean"
    );
    for (right, wrong) in [
        ("stringData", "stringdata"),
        ("plainHTTP", "plainHttp"),
        ("containerManager", "containerManger"),
        ("creationTimestamp", "creationTimestmap"),
        ("KKMachineTemplate", "KKMachineTempalte"),
    ] {
        let line = CAPKK.lines().position(|line| line.contains(right)).unwrap() + 1;
        let message = refusal(right, wrong);
        assert!(
            message.starts_with(&format!("m.yaml:{line}: "))
                && message.contains(&format!("write `{right}`")),
            "{message}"
        );
    }
}

#[test]
fn what_an_api_server_refuses_is_refused() {
    let plugins = |entries: &str| format!("  plugins: [{entries}]\n  component:");
    let cases = [
        (
            "address: 192.0.2.1",
            "address: root@192.0.2.1",
            "is not a DNS name or an IP address",
        ),
        (
            "address: 192.0.2.1",
            "address: 192.0.2.1:22",
            "with no user or port",
        ),
        (
            "- address: 192.0.2.2",
            "- name: b",
            "lacks the field `address`",
        ),
        (
            "internalAddress: \"\"",
            "internalAddress: node.example",
            "must be an IP address",
        ),
        ("port: 0", "port: 65536", "greater than the maximum"),
        ("version: 1.7.24", "version: 1.7", "needs quotes"),
        ("distribution: k8s", "firewall: disable", "is not one of"),
        (
            "  component:",
            &plugins("{name: a, configMap: b, oci: {reference: c}}"),
            "must not have both",
        ),
        (
            "  component:",
            &plugins("{name: a}, {name: a}"),
            "name of an earlier entry",
        ),
        ("name: workers", "name: Workers", "no valid `metadata.name`"),
        (
            "  name: shop-metal\n  creationTimestamp: null\n",
            "",
            "no valid `metadata.name`",
        ),
        (
            "v1beta1\nkind: KKCluster",
            "v1beta2\nkind: KKCluster",
            "wrong `apiVersion`",
        ),
        (
            "apiVersion: v1\nkind",
            "apiVersion:\u{a0}v1\nkind",
            "no-break spaces",
        ),
        ("\nkind: Secret", "", "has no `kind`"),
        ("---\napiVersion: v1", "apiVersion: v1", "given twice"),
    ];
    for (from, to, expected) in cases {
        let message = refusal(from, to);
        assert!(message.contains(expected), "{to}: {message}");
    }
}

#[test]
fn errors_and_debug_prints_never_quote_a_secret() {
    let mistakes = [
        "[hunter2]",
        "*hunter2",
        "\"hunter2",
        "hunter2: x",
        "!!int hunter2",
        "{hunter2}",
        "@hunter2",
        "!!binary hunter2!",
        "7152",
    ];
    let mut messages: Vec<String> = mistakes
        .iter()
        .map(|mistake| refusal("hunter2", mistake))
        .collect();
    messages.push(refusal("secret: login", "{password:hunter2}"));
    messages.push(refusal("secret: login", "{password: a,hunter}"));
    messages.push(refusal("b2xk", "hunter2!"));
    messages.push(refusal("hunter5", "7152"));
    messages.push(format!(
        "{:?}",
        parse(&edited(
            "  component:",
            "  proxy: {httpProxy: 'http://a:hunter6@p'}\n  component:"
        ))
        .unwrap()
        .kk_cluster
    ));
    for message in messages {
        assert!(
            !message.contains("hunter") && !message.contains("7152"),
            "{message}"
        );
    }
}

#[test]
fn objects_of_another_namespace_are_left_out_and_one_given_twice_is_refused() {
    let in_shop = edited("  creationTimestamp: null", "  namespace: shop");
    let secret = |namespace| {
        format!(
            "{in_shop}---\n{{apiVersion: v1, kind: Secret, metadata: {{name: login, namespace: {namespace}}}}}"
        )
    };
    assert_eq!(parse(&secret("other")).unwrap().secrets["login"].len(), 3);
    assert!(
        parse(&secret("shop"))
            .err()
            .unwrap()
            .contains("Secret login is at m.yaml:")
    );
    assert!(parse("").err().unwrap().contains("there is no KKCluster"));
}

#[test]
fn input_past_the_limits_is_refused() {
    let problems = Manifests::read(&["/dev/zero".into()]).err().unwrap();
    assert!(
        problems[0]
            .to_string()
            .contains(&format!("larger than {} MiB", MAX_BYTES >> 20))
    );

    let level = |n| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(10));
    let bomb = format!("a0: &a0 [x]\n{}", (0..12).map(level).collect::<String>());
    assert!(
        parse(&bomb)
            .err()
            .unwrap()
            .contains("too large or too deep")
    );
    assert!(parse(&"[".repeat(10_000)).is_err());
}

#[test]
fn every_crd_has_the_contract_label_and_no_template_is_immutable() {
    for crd in crds() {
        let crd = json!(crd);
        assert_eq!(
            crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"],
            crd["spec"]["versions"][0]["name"]
        );
        let kind = &crd["spec"]["names"]["kind"];
        assert_eq!(
            crd.to_string().contains("oldSelf"),
            kind == "KKCluster" || kind == "KKHost",
            "{kind}"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_its_name(at in 0..CAPKK.len(), cut in 0..8usize, junk in "[ -~\n\t]{0,6}") {
        let damaged = format!("{}{junk}{}", &CAPKK[..at], &CAPKK[(at + cut).min(CAPKK.len())..]);
        if let Err(message) = parse(&damaged) {
            prop_assert!(message.starts_with("m.yaml"), "{message}");
        }
    }
}
