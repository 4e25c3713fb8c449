//! Swapping plugins under a running controller.

mod stage;

use std::fs;

use anyhow::{Context, Result, ensure};
use keyway_e2e::checkout;
use keyway_lab::{Run, wait_for};
use serde_json::json;

use self::stage::{
    CHANGED, CLUSTER, CONFIG_MAP, ERROR, Stage, config_map, digest, edition, installed_by,
    replaced, reset_by,
};
use crate::support::{
    TIMEOUT, TOUCH, apply_machine, delete_machine, example, wait_for_complaint,
    wait_until_provisioned,
};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_config_map_changes_the_next_machine_and_a_broken_one_holds_it_back() -> Result<()> {
    let mut stage = Stage::new(&["a", "b", "c"], &[])?;
    let (lab, management) = (&stage.lab, stage.lab.management()?);
    let [a, b, c] = &stage.hosts[..] else {
        unreachable!()
    };

    // Were this one to count, the first machine would wait.
    management.apply(&config_map("default", "linux", b"a tenant's"))?;
    management.kubectl(&["create", "namespace", "tenant"])?;
    management.apply(&config_map("tenant", "containerd", &edition(2)))?;
    stage.provision("first")?;
    assert_eq!(installed_by(a)?, "");
    let logins = a.logins()?;

    management.apply(&CHANGED.manifest)?;
    stage.wait_until_resolved("digest", &digest(&edition(1)))?;
    let list = stage.keyway(&["plugin", "list"])?.run()?;
    let lists = |name: &str, rest: &str| {
        let row = format!("default/{CLUSTER} {name} {rest}");
        list.lines().any(|line| {
            Vec::from_iter(line.split_whitespace())
                .join(" ")
                .starts_with(&row)
        })
    };
    let source = format!(
        "ConfigMap keyway-system/keyway-plugin-containerd {}",
        digest(&edition(1))
    );
    assert!(
        lists("containerd", &source) && lists("linux", "built-in sha256:"),
        "{list}"
    );
    stage.provision("second")?;
    assert_eq!(installed_by(b)?, "changed-edition-1");

    let broken = [
        (b"some text".to_vec(), "is not WebAssembly"),
        (b"\0asm\x01\0\0\0".to_vec(), "core WebAssembly module"),
        (
            replaced(&edition(1), "host@0.1.0", "host@0.9.0"),
            "built for keyway:plugin@0.9.0",
        ),
        (
            fs::read(checkout("plugins/built/deb.wasm"))?,
            "has the role repository",
        ),
        (edition(9), "settings of plugin containerd are invalid"),
        (edition(8), "while describing itself"),
    ];
    for (position, (component, words)) in broken.iter().enumerate() {
        stage.supply("containerd", component)?;
        wait_for(&format!("the report {words:?}"), TIMEOUT, || {
            let (status, ready) = stage.status("containerd")?;
            let noted = &management.get(CONFIG_MAP)?["metadata"]["annotations"][ERROR];
            for text in [noted, &status["error"], &ready["message"]] {
                ensure!(
                    text.as_str().is_some_and(|text| text.contains(words)),
                    "one place has {text}"
                );
            }
            ensure!(ready["status"] == "False", "{ready}");
            Ok(())
        })?;
        if position == 0 {
            stage.add_machine("third", &json!({}))?;
        }
        wait_for_complaint(lab, "third", &[words])?;
    }
    stage.before.assert_restored(c)?;

    stage.withdraw()?;
    wait_until_provisioned(lab, "third")?;
    assert_eq!(
        [installed_by(a)?, installed_by(b)?, installed_by(c)?],
        ["", "changed-edition-1", ""]
    );
    assert_eq!(a.logins()?, logins);

    for machine in ["first", "second", "third"] {
        delete_machine(lab, machine)?;
    }
    assert_eq!([reset_by(a)?, reset_by(b)?], ["", "changed-edition-1"]);
    stage.before.assert_all_restored()?;
    assert_eq!(stage.controller.process.status()?, None);
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_machine_keeps_the_plugin_that_it_started_with_until_it_is_reset() -> Result<()> {
    let mut stage = Stage::new(&["a"], &[])?;
    let host = stage.hosts[0].clone();
    stage.supply("containerd", &edition(1))?;
    stage.wait_until_resolved("digest", &digest(&edition(1)))?;

    // This unit holds the runtime's start, and with it the machine, in mid-install.
    let hold = "[Service]\nExecStartPre=/bin/sh -c 'touch /run/held; until [ -e /run/go ]; do sleep 0.1; done'\n";
    host.sh("mkdir -p /run/systemd/system/containerd.service.d")?;
    host.write("/run/systemd/system/containerd.service.d/hold.conf", hold)?;
    stage.add_machine("worker", &json!({}))?;
    wait_for("the install to be under way", TIMEOUT, || {
        host.sh("test -e /run/held")
    })?;
    stage.supply("containerd", &edition(2))?;
    stage.wait_until_resolved("digest", &digest(&edition(2)))?;
    stage.restart()?;
    host.sh("test ! -e /usr/local/bin/kubelet; touch /run/go")?;
    wait_until_provisioned(&stage.lab, "worker")?;
    assert_eq!(installed_by(&host)?, "changed-edition-1");

    stage.withdraw()?;
    stage.restart()?;
    let copy = format!(
        "/var/lib/keyway/plugins/{}.wasm",
        &digest(&edition(1))["sha256:".len()..]
    );
    assert_eq!(host.read(&copy)?, edition(1));
    host.write(&copy, edition(3))?;
    let management = stage.lab.management()?;
    management.kubectl(&["delete", "machine", "worker", "--wait=false"])?;
    wait_for_complaint(&stage.lab, "worker", &["containerd", "missing or altered"])?;
    assert_eq!(installed_by(&host)?, "changed-edition-1");
    assert_eq!(reset_by(&host)?, "");

    host.write(&copy, edition(1))?;
    management.kubectl(&["wait", "--for=delete", "machine/worker", "--timeout=180s"])?;
    assert_eq!(reset_by(&host)?, "changed-edition-1");
    stage.before.assert_all_restored()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn admitted_steps_run_in_order_with_checked_settings_and_the_log_shows_it() -> Result<()> {
    let sysctl = fs::read(example("sysctl")).context("run `cargo xtask plugins`")?;
    let stage = Stage::new(&["a"], &["--allowed-plugin-digest", &digest(&sysctl)])?;
    let (lab, host) = (&stage.lab, &stage.hosts[0]);
    let time_to_live = || host.sh("sysctl -n net.ipv4.ip_default_ttl");
    let original = time_to_live()?;
    let step = |value| json!({"plugin": "sysctl", "settings": {"values": {"net.ipv4.ip_default_ttl": value}}});

    let unknown = replaced(&sysctl, "99-zz-step", "99-zz-else");
    stage.supply("sysctl", &unknown)?;
    stage.add_machine("worker", &json!({"steps": [step(json!(70))]}))?;
    wait_for_complaint(
        lab,
        "worker",
        &[&digest(&unknown), "--allowed-plugin-digest"],
    )?;
    stage.supply("sysctl", &sysctl)?;
    wait_for_complaint(
        lab,
        "worker",
        &["settings of plugin sysctl are invalid", "ip_default_ttl"],
    )?;
    stage.before.assert_all_restored()?;
    delete_machine(lab, "worker")?;

    let steps = json!({"steps": [step(json!("70")), step(json!("71"))]});
    let data = format!(
        "{TOUCH}- echo ttl is $(sysctl -n net.ipv4.ip_default_ttl)\n- until [ -e /run/go ]; do sleep 0.1; done; echo released\n"
    );
    apply_machine(lab, CLUSTER, "second", &steps, &data)?;
    let mut follower = lab.spawn("logs", stage.keyway(&["logs", "second", "-f"])?)?;
    let follows = |line| follower.wait_for_log(line, 1, TIMEOUT);
    follows("bootstrap | ttl is 71")?;
    host.sh("touch /run/go")?;
    follows("bootstrap | released")?;
    wait_until_provisioned(lab, "second")?;

    let log = stage.keyway(&["logs", "second"])?.run()?;
    let record = |value| {
        let parts = [
            format!("@{} ", &digest(&sysctl)["sha256:".len()..][..12]),
            format!("ip_default_ttl={value}"),
            "allowed, exit 0".into(),
        ];
        log.lines()
            .position(|line| parts.iter().all(|part| line.contains(part)))
            .with_context(|| format!("no record for {value}:\n{log}"))
    };
    assert!(record(70)? < record(71)?, "{log}");
    assert!(log.contains("bootstrap | released"), "{log}");

    delete_machine(lab, "second")?;
    assert_eq!(time_to_live()?, original);
    // The garbage collector would delete it too, but it is slow to learn of new kinds.
    lab.management()?.kubectl(&[
        "delete",
        "secret",
        "second-keyway-log",
        "--ignore-not-found",
    ])?;
    let ended = wait_for("`keyway logs -f` to end", TIMEOUT, || {
        follower.status()?.context("it runs")
    })?;
    assert!(ended.success());
    stage.before.assert_all_restored()
}
