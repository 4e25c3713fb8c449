//! The hook server itself: its certificate, its replicas, and whom it answers.

use std::fs;

use anyhow::Result;
use keyway_e2e::{Controller, install_api};
use keyway_lab::{Lab, Run, wait_for};
use serde_json::{Value, json};

use super::{HOOKS, wait_until_discovered};
use crate::support::TIMEOUT;

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn a_standby_answers_with_the_shared_authority_and_only_to_the_token() -> Result<()> {
    let lab = Lab::new()?;
    let management = lab.management()?;
    install_api(&lab)?;
    let elected = [&HOOKS[..], &["--leader-elect"]].concat();
    // The leader's port is not the one that Cluster API calls.
    let leader = Controller::start(
        &lab,
        &[&elected[..], &["--hook-port=9444"]].concat(),
        "info",
    )?;
    leader
        .process
        .wait_for_log("the controller is running", 1, TIMEOUT)?;
    let _standby = Controller::start(&lab, &elected, "info")?;
    let first = wait_until_discovered(&lab)?;
    assert_eq!(
        first["status"]["handlers"].as_array().map(Vec::len),
        Some(3)
    );

    management.kubectl(&[
        "delete",
        "secret",
        "keyway-hooks",
        "--namespace=keyway-system",
    ])?;
    management.wait_for("extensionconfig/keyway", TIMEOUT, |config| {
        config["spec"]["clientConfig"]["caBundle"] != first["spec"]["clientConfig"]["caBundle"]
    })?;
    let second = wait_until_discovered(&lab)?;

    let template = r#"--output=go-template={{index .data "ca.crt" | base64decode}}"#;
    let authority = lab.dir().join("hooks-ca.crt");
    let pem = management.kubectl(&[
        "get",
        "secret/keyway-hooks",
        "--namespace=keyway-system",
        template,
    ])?;
    fs::write(&authority, pem)?;
    let call = |port: u16, body: &Value| {
        let path = "/hooks.runtime.cluster.x-k8s.io/v1alpha1/updatemachine/updatemachine";
        management
            .command()
            .args([
                "create",
                "--raw",
                path,
                "--filename=-",
                "--kubeconfig=/dev/null",
                "--token=none",
            ])
            .arg(format!("--server=https://10.77.0.1:{port}"))
            .arg(format!("--certificate-authority={}", authority.display()))
            .run_with(body.to_string().as_bytes())
    };
    let known = json!({"settings": second["spec"]["settings"]});
    for port in [9443, 9444] {
        let answer = wait_for("a replica to answer", TIMEOUT, || call(port, &known))?;
        let answer = String::from_utf8(answer)?;
        assert!(
            answer.contains("not for a Machine with a KKMachine"),
            "{answer}"
        );
        for body in [json!({}), json!({"settings": first["spec"]["settings"]})] {
            let refusal = format!("{:#}", call(port, &body).unwrap_err());
            assert!(
                refusal.contains("token of Keyway's ExtensionConfig"),
                "{refusal}"
            );
        }
    }
    let large = json!({"settings": known["settings"], "padding": " ".repeat(5 << 20)});
    assert!(call(9443, &large).is_err());
    call(9443, &known).map(drop)
}
