//! Each common failure is told once, with its host, step, cause and remedy, and can be put right.

use anyhow::Result;
use keyway_e2e::{
    Cli, Controller, Report, instance, kk_cluster, merge, secret, serve_light_files_but,
};
use keyway_lab::Lab;
use serde_json::{Value, json};

use crate::support::{
    Before, TOUCH, add_sudo_user, alone, apply_cluster, apply_machine, delete_machine, light_lab,
    replace_host_keys, wait_for_complaint, wait_until_provisioned,
};

const WRONG_SUM: &str = "0000000000000000000000000000000000000000000000000000000000000000";
/// Real kubeadm, stopped by its own preflight.
const FAILING_JOIN: &str = "#cloud-config\nruncmd:\n- echo 0 >/proc/sys/net/ipv4/ip_forward\n\
    - kubeadm join 127.0.0.1:6443 --token abcdef.0123456789abcdef --discovery-token-unsafe-skip-ca-verification\n";

fn with_wrong_checksum(cluster: &Value) -> Value {
    let mut cluster = cluster.clone();
    merge(
        &mut cluster["spec"]["component"]["overrides"][1],
        &json!({"checksum": {"value": WRONG_SUM}}),
    );
    cluster
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn on_the_command_line_a_host_that_cannot_be_reached_holds_up_no_other() -> Result<()> {
    let lab = light_lab()?;
    let hosts = lab.hosts(&["password", "port", "key", "sound"])?;
    add_sudo_user(&hosts[0], "admin", "right")?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.run("check", &["key"])?;
    replace_host_keys(&hosts[2])?;
    cli.set_host(0, &json!({"auth": {"user": "admin", "password": "wrong"}}));
    cli.set_host(1, &json!({"auth": {"port": 2222}}));

    let report = cli.attempt("apply", &[])?;
    report.failed("password", "connect", &["admin"])?;
    report.failed("port", "connect", &["2222", "refused"])?;
    report.failed("key", "connect", &["host key"])?;
    report.done("sound")?;
    assert_eq!(hosts[2].logins()?, 1, "no credential goes to a changed key");
    let plain = Report::of(&mut cli.command("check", &[])?)?;
    for host in ["password", "port", "key"] {
        let messages: Vec<_> = plain
            .stderr
            .lines()
            .filter(|line| line.contains(&format!("host {host}, step connect")))
            .collect();
        assert!(
            matches!(messages[..], [message] if message.contains("To fix:")),
            "{plain}"
        );
    }

    cli.set_host(0, &json!({"auth": {"password": "right"}}));
    cli.set_host(1, &json!({"auth": null}));
    cli.set_host(2, &json!({"hostKey": hosts[2].host_key()?}));
    cli.run("apply", &[]).map(drop)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn on_the_command_line_an_install_goes_on_once_its_cause_is_put_right() -> Result<()> {
    let lab = Lab::new()?;
    serve_light_files_but(&lab, &["kubeadm"])?;
    let hosts = lab.hosts(&["a"])?;
    let before = Before::take(&hosts)?;
    let mut cli = Cli::new(&lab, &hosts)?;
    let sound = cli.cluster.clone();

    cli.set(&json!({"distribution": "kubernetis"}));
    cli.attempt("apply", &[])?
        .failed("a", "resolve", &["kubernetis"])?;
    cli.cluster = with_wrong_checksum(&sound);
    cli.attempt("apply", &[])?
        .failed("a", "runtime", &["runc", WRONG_SUM])?;
    cli.cluster = sound;
    let path = lab.mirror()?.path_of("kubelet")?;
    let kubelet = lab.mirror()?.read(&path)?;
    lab.mirror()?.remove(&path)?;
    std::fs::remove_dir_all(lab.dir().join("state/cache"))?;
    cli.attempt("apply", &[])?
        .failed("a", "distribution", &["kubelet", "does not exist"])?;
    lab.mirror()?.put(&path, kubelet);
    cli.run("apply", &[])?;

    let failing = cli.attempt("apply", &["--bootstrap", &cli.file("data", FAILING_JOIN)?])?;
    failing.failed("a", "bootstrap", &["ip_forward"])?;
    cli.attempt("apply", &["--bootstrap", &cli.file("data", TOUCH)?])?
        .failed("a", "bootstrap", &["failed"])?;
    hosts[0].sh("test ! -e /run/bootstrapped")?;
    cli.run("reset", &[])?;
    before.assert_all_restored()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn in_the_controller_each_failure_is_a_condition_and_an_event() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    serve_light_files_but(&lab, &["kubeadm"])?;
    let names = [
        "password", "port", "key", "checksum", "missing", "plugin", "kubeadm", "sound",
    ];
    let hosts = lab.hosts(&names)?;
    add_sudo_user(&hosts[0], "admin", "right")?;
    let _controller = Controller::install(&lab)?;
    let management = lab.management()?;
    let login = |password: &str| {
        management.apply(&secret("login", json!({"password": password})).to_string())
    };
    login("wrong")?;

    // A cluster for each, so that no Machine can turn to another's host.
    let mut sound = hosts
        .iter()
        .map(|host| kk_cluster(&lab, host.name(), &[instance(host)]))
        .collect::<Result<Vec<_>>>()?;
    sound[0]["spec"]["nodes"]["auth"] = json!({"user": "admin", "secret": "login"});
    let mut broken = sound.clone();
    broken[1]["spec"]["nodes"]["auth"]["port"] = json!(2222);
    broken[2]["spec"]["nodes"]["instances"][0]["hostKey"] = json!(hosts[2].host_key()?);
    replace_host_keys(&hosts[2])?;
    sound[2]["spec"]["nodes"]["instances"][0]["hostKey"] = json!(hosts[2].host_key()?);
    broken[3] = with_wrong_checksum(&sound[3]);
    broken[4]["spec"]["component"]["overrides"][1]["path"] = json!("/nowhere/runc.amd64");
    broken[5]["spec"]["distribution"] = json!("kubernetis");
    for (name, cluster) in names.iter().zip(&broken) {
        apply_cluster(&lab, cluster)?;
        apply_machine(
            &lab,
            name,
            name,
            &json!({}),
            if *name == "kubeadm" {
                FAILING_JOIN
            } else {
                TOUCH
            },
        )?;
    }

    let expected = [
        ("connect", "admin"),
        ("connect", "refused"),
        ("connect", "host key"),
        ("runtime", WRONG_SUM),
        ("runtime", "does not exist"),
        ("resolve", "kubernetis"),
        ("bootstrap", "ip_forward"),
    ];
    for (name, (step, cause)) in names.iter().zip(expected) {
        wait_for_complaint(
            &lab,
            name,
            &[&format!("host {name}, step {step}"), cause, "To fix:"],
        )?;
    }
    wait_until_provisioned(&lab, "sound")?;

    login("right")?;
    sound
        .iter()
        .try_for_each(|cluster| apply_cluster(&lab, cluster))?;
    delete_machine(&lab, "kubeadm")?;
    apply_machine(&lab, "kubeadm", "replacement", &json!({}), TOUCH)?;
    for (name, host) in names.iter().zip(&hosts) {
        wait_until_provisioned(
            &lab,
            if *name == "kubeadm" {
                "replacement"
            } else {
                name
            },
        )?;
        assert_eq!(host.sh("cat /run/bootstrapped")?, "ran");
    }
    Ok(())
}
