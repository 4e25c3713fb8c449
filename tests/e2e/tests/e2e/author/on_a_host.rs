//! `keyway plugin test` passes a sound plugin, and no other.

use std::fs;
use std::process::Command;

use anyhow::Result;
use keyway_e2e::{Cli, version};
use keyway_lab::Run;
use serde_json::json;

use super::project::Project;
use super::refused;
use crate::support::{Before, light_lab};

const APPLIES: &str = "ok: apply works";
const SETTLES: &str = "ok: a second apply changes nothing";
const RESTORES: &str = "ok: reset restores the host";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_plugin_is_judged_by_what_it_does_to_a_spare_host() -> Result<()> {
    let project = Project::new(&["careless", "--role", "step"])?;
    fs::write(
        project.path("src/lib.rs"),
        include_str!("../../../fixtures/careless.rs"),
    )?;
    let plugin = project.build()?;
    let lab = light_lab()?;
    let hosts = lab.hosts(&["spare"])?;
    let host = &hosts[0];
    let sleeper = "[Service]\nExecStart=/bin/sleep infinity\n";
    host.write("/etc/systemd/system/bystander.service", sleeper)?;
    let before = Before::take(&hosts)?;
    let test = |mistake: Option<&str>, arguments: &[&str]| -> Result<Command> {
        let mut cli = Cli::new(&lab, &hosts)?;
        cli.add_plugin(json!({"name": "careless", "settings": {"mistake": mistake}}));
        let mut command = lab.command(&cli.program);
        command.args([
            "plugin",
            "test",
            &plugin,
            "-f",
            &cli.manifests()?,
            "--kubernetes-version",
            &version(),
        ]);
        // The lab's parts are large, and another test may be building one.
        command
            .args(["--ignore", "/media/lab-parts", "--state-dir"])
            .arg(lab.dir().join("state"))
            .args(arguments);
        Ok(command)
    };

    let logins = host.logins()?;
    refused(&mut test(None, &[])?, &["Go on?", "--yes"])?;
    assert_eq!(host.logins()?, logins);

    let output = String::from_utf8(test(None, &[])?.run_with(b"y\n")?)?;
    assert!(
        output.ends_with(&format!("{APPLIES}\n{SETTLES}\n{RESTORES}\n")),
        "{output}"
    );
    refused(
        &mut test(Some("failing"), &["--yes"])?,
        &["FAILED: apply works", RESTORES],
    )?;
    before.assert_all_restored()?;

    let restless = [
        "FAILED: a second apply changes nothing\n    write /etc/careless",
        "\n    new: /opt/by-query.",
    ];
    let report = refused(&mut test(Some("restless"), &["--yes"])?, &restless)?;
    let second_apply = report.stdout.split("FAILED").nth(1).unwrap();
    assert!(second_apply.contains("/opt/by-query."), "{second_apply}");

    let left = [
        "FAILED: reset restores the host",
        "changed: /etc/issue",
        "new: bystander.service",
        "new: /opt/careless",
    ];
    refused(
        &mut test(Some("no-undo"), &["--yes"])?,
        &[&[APPLIES, SETTLES][..], &left].concat(),
    )?;

    let cli = Cli::new(&lab, &hosts)?;
    cli.run("apply", &[])?;
    refused(&mut test(None, &["--yes"])?, &["cli/lab/spare holds it"])?;
    host.sh("test -e /var/lib/keyway/ledger.jsonl && systemctl is-active containerd")?;
    cli.run("reset", &[])?;

    host.write("/etc/systemd/system/kubelet.service", sleeper)?;
    host.sh("systemctl start kubelet")?;
    let in_use = Before::take(&hosts)?;
    refused(&mut test(None, &["--yes"])?, &["kubelet"])?;
    in_use.assert_all_restored()
}
