//! A misbehaving plugin ends with a message that names it and the limit, and harms nothing else.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use keyway_e2e::{Cli, Controller, add_plugin, instance, kk_cluster, merge, program};
use keyway_lab::{Host, Lab, Run, in_parallel};
use serde_json::{Value, json};

use crate::support::{
    TOUCH, alone, apply_cluster, apply_machine, example, light_lab, stub, wait_for_complaint,
    wait_until_provisioned,
};

const PASSWORD: &str = "registry-Marker-77";
/// The limit of 128 MiB for each of the plugins that run at once, and the controller's own.
const MOST_MEMORY: u64 = 512 << 20;
/// For one query, and also for all of a batch together.
const LONGEST_ANSWER: usize = 8 << 20;

/// Each misdeed, with what its message must say. The first of each row run at the same time.
const MISDEEDS: [&[(&str, &str)]; 3] = [
    &[
        ("endless-loop", "time limit"),
        ("stack-overflow", "stack limit"),
        ("panic", "src/lib.rs:"),
        ("huge-reply", "reply size limit"),
        (
            "undeclared-site",
            "download from 127.0.0.1, which it does not declare",
        ),
        (
            "undeclared-query",
            "query with \"id\", which it does not declare",
        ),
        ("undeclared-program", "run \"touch"),
        ("shell", "for a shell"),
    ],
    &[
        ("memory-hog", "memory limit"),
        ("log-flood", "log limit"),
        ("change-flood", "changes"),
        ("undeclared-read", "read \"/etc/hostname\""),
        ("undeclared-path", "change \"/etc/misbehaving-escaped\""),
        ("dot-dot-path", "/../../etc/misbehaving-escaped"),
        ("linked-path", "which leads to \"/etc/misbehaving-escaped\""),
        ("link-outside", "change \"/etc\""),
        ("ledger", "never granted"),
    ],
    &[
        ("request-flood", "requests"),
        (
            "endless-query",
            "query sleep infinity, which ran past its time limit",
        ),
        (
            "endless-command",
            "run sleep infinity, which ran past its time limit",
        ),
        ("undeclared-unit", "control the unit"),
        ("undeclared-secret", "read the secret \"proxy\""),
        (
            "secret-in-arguments",
            "put a secret in a command's arguments",
        ),
    ],
];

fn committing(misdeed: &str) -> Value {
    json!({"steps": [{"plugin": "misbehaving", "settings": {"misdeed": misdeed}}]})
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn each_misdeed_is_stopped_and_audited_while_another_host_provisions() -> Result<()> {
    let _alone = alone();
    let lab = light_lab()?;
    let hosts = lab.hosts(&["bad-0", "bad-1", "bad-2", "good"])?;
    let controller = Controller::install(&lab)?;
    let management = lab.management()?;
    management.kubectl(&[
        "create",
        "configmap",
        "misbehaving",
        &format!("--from-file=plugin.wasm={}", example("misbehaving")),
    ])?;
    let bomb = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bomb"}, "binaryData": {"plugin.wasm.gz": gzip_bomb()?}});
    management.apply(&bomb.to_string())?;
    for host in &hosts {
        host.sh("mkdir /etc/misbehaving; ln -s /etc /etc/misbehaving/link")?;
        let mut cluster = kk_cluster(&lab, host.name(), &[instance(host)])?;
        merge(
            &mut cluster["spec"]["registry"]["auth"],
            &json!({"username": "puller", "password": PASSWORD}),
        );
        for name in ["misbehaving", "bomb"] {
            add_plugin(&mut cluster, json!({"name": name, "configMap": name}));
        }
        apply_cluster(&lab, &cluster)?;
    }

    apply_machine(&lab, "good", "good", &json!({}), TOUCH)?;
    let rows: Vec<_> = hosts.iter().zip(MISDEEDS).collect();
    in_parallel(&rows, |(host, misdeeds)| {
        for (misdeed, message) in *misdeeds {
            apply_machine(&lab, host.name(), host.name(), &committing(misdeed), TOUCH)?;
            wait_for_complaint(&lab, host.name(), &["plugin misbehaving", message])?;
        }
        host.sh("test ! -e /etc/misbehaving-escaped; test ! -e /run/bootstrapped; ! pgrep -x sleep -a | grep infinity")
    })?;
    wait_until_provisioned(&lab, "good")?;
    apply_machine(
        &lab,
        "bad-0",
        "bad-0",
        &json!({"steps": [{"plugin": "bomb"}]}),
        TOUCH,
    )?;
    wait_for_complaint(&lab, "bad-0", &["bomb", "size limit"])?;
    let peak = controller.process.peak_rss()?;
    assert!(peak < MOST_MEMORY, "the controller held {peak} bytes");

    apply_machine(&lab, "bad-2", "bad-2", &committing("secret-in-log"), TOUCH)?;
    wait_until_provisioned(&lab, "bad-2")?;
    let logs = |machine| {
        management
            .client(program("keyway")?)
            .args(["logs", machine])
            .run()
    };
    let denied = logs("bad-1")?;
    assert!(
        denied
            .lines()
            .any(|line| line.contains("denied") && line.contains("/var/lib/keyway/ledger.jsonl")),
        "{denied}"
    );
    let objects = management.kubectl(&["get", "kkmachines,kkinstances,events", "--output=json"])?;
    assert!(
        ![logs("bad-2")?, objects, controller.process.log()?]
            .concat()
            .contains(PASSWORD)
    );
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn an_operator_narrows_what_a_plugin_declares_and_its_answers_are_limited() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.set_template(&json!({"steps": [{"plugin": "misbehaving"}]}));
    let arguments = ["-v", "--plugin", &example("misbehaving")];
    assert!(
        cli.run("plan", &arguments)?
            .changes("a")
            .iter()
            .any(|change| change.contains("/etc/misbehaving/file"))
    );

    let sites = json!({"name": "kubernetes", "grants": {"sites": ["dl.k8s.io", "github.com"]}});
    cli.add_plugin(sites);
    cli.run("check", &arguments)?;
    cli.set(&json!({"component": {"zone": "cn"}}));
    cli.attempt("check", &arguments)?.failed(
        "a",
        "resolve",
        &["download from", "its grants exclude"],
    )?;
    cli.set(&json!({"component": {"zone": null}}));

    let narrowed = json!({"name": "misbehaving", "grants": {"write": ["/etc/misbehaving/other"]}});
    cli.add_plugin(narrowed);
    let report = cli.attempt("plan", &arguments)?;
    report.failed(
        "a",
        "extra (misbehaving)",
        &["/etc/misbehaving/file", "its grants exclude"],
    )?;
    let record = report.events("a", "audit").pop().unwrap();
    assert_eq!(
        (&record["plugin"], &record["verdict"]),
        (&json!("misbehaving"), &json!("denied"))
    );
    assert!(
        record["digest"].as_str().unwrap().starts_with("sha256:") && record["time"].is_string(),
        "{record}"
    );
    answers_are_limited(&lab, &hosts)
}

/// The plugin asks `true` many times in one batch. Here one answer is long, and the others are a byte.
fn answers_are_limited(lab: &Lab, hosts: &[Host]) -> Result<()> {
    let mut cli = Cli::new(lab, hosts)?;
    cli.set_template(&committing("request-flood"));
    let limit = format!("over the limit of {LONGEST_ANSWER} bytes");
    for (bytes, refused) in [
        (LONGEST_ANSWER + 1, "query true, whose output"),
        (LONGEST_ANSWER, "a batch, whose answers"),
    ] {
        let script =
            format!("mkdir /run/{bytes} 2>/dev/null || exec echo; head -c {bytes} /dev/zero");
        stub(&hosts[0], "true", &script)?;
        cli.attempt("plan", &["--plugin", &example("misbehaving")])?
            .failed("a", "extra (misbehaving)", &[refused, &limit])?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_plugin_that_is_no_longer_asked_for_is_still_reset_and_a_broken_reset_can_be_passed()
-> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["a"])?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.set_template(&committing("panic-in-reset"));
    cli.run("apply", &["--plugin", &example("misbehaving")])?;
    cli.others.pop();
    cli.run("apply", &[])?;

    let failure =
        cli.attempt("reset", &[])?
            .failed("a", "reset", &["plugin misbehaving panicked"])?;
    assert!(
        failure["remedy"]
            .as_str()
            .unwrap()
            .contains("--without-plugins"),
        "{failure}"
    );
    cli.run("reset", &["--without-plugins"])?;
    hosts[0].sh("for path in /etc/misbehaving /var/lib/keyway /usr/local/bin/kubelet; do test ! -e $path; done").map(drop)
}

/// 700 MiB of zeros, small enough for a ConfigMap.
fn gzip_bomb() -> Result<String> {
    let mut member = GzEncoder::new(Vec::new(), Compression::best());
    member.write_all(&vec![0; 100 << 20])?;
    Ok(BASE64_STANDARD.encode(member.finish()?.repeat(7)))
}
