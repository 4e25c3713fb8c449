//! The WIT is the whole contract: a plugin in Python runs from a registry.

use std::fs;
use std::process::Command;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use keyway_e2e::{Cli, Report, checkout, secret};
use keyway_lab::{Access, Run};
use serde_json::{Value, json};

use super::refused;
use crate::support::{Before, light_lab};

const USER: &str = "author";
const PASSWORD: &str = "pw-of-the-author";

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_python_example_is_pushed_and_runs_by_its_digest_with_a_pull_secret() -> Result<()> {
    let lab = light_lab()?;
    let file = lab.dir().join("motd.wasm").display().to_string();
    Command::new(checkout("plugins/examples/python/build.sh"))
        .arg(&file)
        .run()?;
    let hosts = lab.hosts(&["a"])?;
    let before = Before::take(&hosts)?;
    let registry = lab.secure_registry(Access::Login {
        user: USER,
        password: PASSWORD,
    })?;
    let reference = format!("{}/plugins/motd:1", registry.address());
    let trusting = |mut command: Command| {
        command
            .env("SSL_CERT_FILE", registry.ca_certificate().unwrap())
            .env("DOCKER_CONFIG", lab.dir());
        command
    };
    let mut cli = Cli::new(&lab, &hosts)?;
    let program = cli.program.clone();
    // All commands share a state folder, so the component is compiled once.
    let plugin = |arguments: &[&str]| {
        let mut command = trusting(lab.command(&program));
        command
            .arg("plugin")
            .args(arguments)
            .arg("--state-dir")
            .arg(lab.dir().join("state"));
        command
    };

    refused(
        &mut plugin(&["pack", &file]),
        &["at most 1 MiB", "keyway plugin push"],
    )?;
    refused(&mut plugin(&["push", &reference, &file]), &["--username"])?;
    let printed =
        plugin(&["push", &reference, &file, "--username", USER]).run_with(PASSWORD.as_bytes())?;
    let mut entry = serde_saphyr::from_slice::<Value>(&printed)?[0].take();
    assert_eq!(
        entry["digest"],
        format!("sha256:{}", keyway_lab::sha256(fs::File::open(&file)?)?)
    );

    let login = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let docker_config = json!({"auths": {registry.address(): {"auth": login}}}).to_string();
    cli.file("config.json", &docker_config)?;
    let shown = plugin(&["inspect", &format!("oci://{reference}")]).run()?;
    assert!(shown.contains(entry["digest"].as_str().unwrap()), "{shown}");

    let steps = json!([{"plugin": "motd", "settings": {"contact": "team-a"}}]);
    cli.set_template(&json!({"steps": steps}));
    cli.others
        .push(secret("pull", json!({".dockerconfigjson": docker_config})));
    let runtime = cli.cluster["spec"]["plugins"][0].clone();
    let mut apply = |entry: &Value| {
        cli.set(&json!({"plugins": [runtime, entry]}));
        Report::of(&mut trusting(cli.command("apply", &["--output", "json"])?))
    };

    apply(&entry)?.failed("a", "resolve", &["401"])?;
    entry["oci"]["pullSecret"] = "pull".into();
    let mut mistaken = entry.clone();
    mistaken["digest"] = format!("sha256:{}", "0".repeat(64)).into();
    apply(&mistaken)?.failed("a", "resolve", &["plugin motd has the digest", "is pinned"])?;
    before.assert_all_restored()?;

    apply(&entry)?.done("a")?;
    let platform = hosts[0].sh("systemd-detect-virt")?;
    assert_eq!(
        hosts[0].sh("cat /etc/motd.d/50-node")?,
        format!("a is a node of the cluster lab, on {platform}.\nAsk team-a before you change it.")
    );
    cli.run("reset", &[])?;
    before.assert_all_restored()
}
