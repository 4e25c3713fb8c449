//! Credentials and bootstrap data reach nothing that others can read.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_e2e::{Cli, Controller, Report, add_plugin, install_api, instance, kk_cluster, secret};
use keyway_lab::{Host, Lab, wait_for};
use serde_json::{Value, json};

use crate::support::{
    TIMEOUT, add_sudo_user, apply_cluster, apply_machine, delete_machine, example, light_lab,
    wait_for_complaint,
};

const PASSWORD: &str = "login-Marker-5f1c";
const IN_FILE: &str = "file-Marker-9b2e";

/// It shows its own secret and then fails, so that its output is looked at.
fn data() -> String {
    format!(
        "#cloud-config\nwrite_files:\n- {{path: /etc/private, content: 'key: {IN_FILE}'}}\nruncmd:\n- cat /etc/private; echo; echo gave up; false\n"
    )
}

/// A host whose every new process is logged with its arguments.
fn watched_host(lab: &Lab) -> Result<Host> {
    let host = lab.host_with("a", &["strace"])?;
    add_sudo_user(&host, "admin", PASSWORD)?;
    let trace = "strace -f -qq -s 100000 -e trace=execve -e signal=none -o /var/log/processes";
    host.sh(&format!(
        "systemd-run -q {trace} -p 1 -p \"$(systemctl show -p MainPID --value ssh)\""
    ))?;
    wait_for("strace", TIMEOUT, || {
        host.sh("systemd-run -q true; test -s /var/log/processes")
    })?;
    Ok(host)
}

/// The step that logs all that it is told.
fn tell_all() -> Value {
    json!({"plugin": "misbehaving", "settings": {"misdeed": "tell-all"}})
}

fn assert_clean(lab: &Lab, place: &str, text: &str, sign_of_life: &str) -> Result<()> {
    assert!(
        text.contains(sign_of_life),
        "{place} lacks {sign_of_life:?}, so it proves nothing"
    );
    let key = fs::read_to_string(lab.private_key())?;
    for marker in [PASSWORD, IN_FILE, key.lines().nth(3).unwrap(), &data()] {
        let as_bytes = format!("{:?}", marker.as_bytes());
        for form in [
            marker,
            BASE64_STANDARD.encode(marker).trim_end_matches('='),
            as_bytes.trim_matches(['[', ']']),
        ] {
            let leak = text.lines().find(|line| line.contains(form));
            assert_eq!(leak, None, "a secret is in {place}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_controller_shows_no_secret() -> Result<()> {
    let lab = light_lab()?;
    let host = watched_host(&lab)?;
    install_api(&lab)?;
    let controller = Controller::start(&lab, &[], "trace")?;
    let management = lab.management()?;
    management.kubectl(&[
        "create",
        "configmap",
        "spy",
        &format!("--from-file=plugin.wasm={}", example("misbehaving")),
    ])?;
    let mut cluster = kk_cluster(&lab, "lab", &[instance(&host)])?;
    // The key is offered first and refused, so both credentials are used.
    cluster["spec"]["nodes"]["auth"] = json!({"user": "admin", "secret": "login"});
    add_plugin(
        &mut cluster,
        json!({"name": "misbehaving", "configMap": "spy"}),
    );
    let login = json!({"password": PASSWORD, "privateKey": fs::read_to_string(lab.private_key())?});
    management.apply(&secret("login", login).to_string())?;
    apply_cluster(&lab, &cluster)?;
    apply_machine(
        &lab,
        "lab",
        "worker",
        &json!({"steps": [tell_all()]}),
        &data(),
    )?;
    wait_for_complaint(&lab, "worker", &["gave up"])?;

    let objects = management.kubectl(&[
        "get",
        "kkclusters,kkhosts,kkmachines,kkinstances,machines,clusters,events",
        "--output=json",
    ])?;
    assert_clean(&lab, "the objects", &objects, "KKInstance")?;
    let arguments = fs::read_to_string(format!("/proc/{}/cmdline", controller.process.pid()))?;
    assert_clean(&lab, "the controller's arguments", &arguments, "controller")?;
    delete_machine(&lab, "worker")?;
    let log = controller.process.log()?;
    assert_clean(&lab, "the log", &log, "DEBUG")?;
    assert_clean(&lab, "a plugin's input", &log, "kubernetesVersion")?;
    assert_clean(
        &lab,
        "the process list",
        &host.sh("cat /var/log/processes")?,
        "/etc/private",
    )
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_command_line_shows_no_secret() -> Result<()> {
    let lab = light_lab()?;
    let host = watched_host(&lab)?;
    let mut cli = Cli::new(&lab, std::slice::from_ref(&host))?;
    cli.set(&json!({"nodes": {"auth": {"user": "admin", "password": PASSWORD}}}));
    cli.set_template(&json!({"steps": [tell_all()]}));
    let spy = example("misbehaving");
    let arguments = [
        "-v",
        "--plugin",
        &spy,
        "--bootstrap",
        &cli.file("data", data())?,
    ];
    for (action, sign_of_life) in [("plan", "kubernetesVersion"), ("apply", "gave up")] {
        let report = Report::of(cli.command(action, &arguments)?.env("RUST_LOG", "trace"))?;
        assert_clean(
            &lab,
            action,
            &(report.stdout + &report.stderr),
            sign_of_life,
        )?;
    }
    assert_clean(
        &lab,
        "the process list",
        &host.sh("cat /var/log/processes")?,
        "/etc/private",
    )?;
    assert_clean(
        &lab,
        "Keyway's folder",
        &host.sh("cat /var/lib/keyway/ledger.jsonl")?,
        "/etc/private",
    )
}
