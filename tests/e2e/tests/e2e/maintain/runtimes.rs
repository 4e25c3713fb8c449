//! A runtime changes under a container, which goes on running.

use anyhow::Result;
use keyway_e2e::Cli;
use keyway_lab::{Access, Host, Lab, parts};
use serde_json::json;

use super::invocation;
use crate::docker;
use crate::support::images::{self, start_sandbox, with_password};
use crate::support::{Before, TOUCH};

const LOGIN: Access = Access::Login {
    user: "puller",
    password: "second-word",
};

fn files_with(host: &Host, word: &str) -> Result<String> {
    host.sh(&format!(
        "grep -rIl {word} /etc /var/lib/keyway /var/lib/kubelet || true"
    ))
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn containerd_gets_new_versions_and_settings_under_a_running_pod() -> Result<()> {
    let lab = Lab::new()?;
    lab.mirror()?.add_containerd(parts::CONTAINERD_1_7)?;
    let hosts = lab.hosts(&["a", "b"])?;
    let (host, before) = (&hosts[0], Before::take(&hosts)?);
    let (private, proxy) = (lab.secure_registry(LOGIN)?, lab.proxy()?);
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.set_containerd(parts::CONTAINERD_1_7);
    cli.attempt("upgrade", &["a"])?
        .failed("a", "", &["no ledger"])?;
    cli.run("apply", &["a", "--bootstrap", &cli.file("data", TOUCH)?])?;
    start_sandbox(host)?;
    let pod = || host.sh("pgrep -x pause; crictl pods --quiet --state ready");
    let running = pod()?;

    cli.set_containerd(parts::CONTAINERD);
    cli.run("upgrade", &["a"])?;
    assert!(host.sh("crictl version")?.contains(parts::CONTAINERD));
    host.sh("grep -x 'version = 3' /etc/containerd/config.toml")?;
    assert_eq!(pod()?, running);
    let started = invocation(host, "containerd")?;
    assert_eq!(cli.run("reconfigure", &["a"])?.changes("a"), [""; 0]);

    cli.set_containerd(parts::CONTAINERD_1_7);
    let refused = cli.attempt("upgrade", &[])?;
    refused.failed("a", "check", &["may not read"])?;
    assert!(refused.stderr.contains("host b is left as it was"));
    assert_eq!(hosts[1].logins()?, 0);
    assert_eq!(invocation(host, "containerd")?, started);

    // The file still names 1.7, which a reconfiguration passes over.
    let pull = || host.sh(&format!("crictl pull {}/busybox:latest", private.address()));
    cli.cluster["spec"]["registry"] = with_password(&private, "first-word")?;
    cli.set(&json!({
        "registry": {"mirrors": {"images.test": [lab.registry()?.url()]}},
        "proxy": {"httpsProxy": proxy.url()},
    }));
    cli.run("reconfigure", &["a"])?;
    assert!(pull().is_err());
    host.sh("crictl pull images.test/busybox:latest")?;
    let proxied = proxy.requests().len();
    assert!(proxied > 0);

    cli.cluster["spec"]["registry"] = with_password(&private, "second-word")?;
    cli.set(&json!({"proxy": null}));
    cli.run("reconfigure", &["a"])?;
    pull()?;
    assert_eq!(proxy.requests().len(), proxied);
    assert_eq!(files_with(host, "first-word")?, "");
    assert_eq!(host.sh("ls /etc/containerd/certs.d")?, private.address());
    host.sh("test ! -e /etc/containerd/proxy.env")?;
    assert!(host.sh("crictl version")?.contains(parts::CONTAINERD));
    assert_eq!(pod()?, running);

    cli.run("reset", &["a"])?;
    assert!(host.sh("pgrep -x pause").is_err());
    before.assert_restored(host)
}

#[test]
#[ignore = "needs root: run by cargo xtask e2e"]
fn dockerd_gets_new_settings_under_a_running_container() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, before) = (&hosts[0], Before::take(&hosts)?);
    let (private, plain) = (lab.secure_registry(images::LOGIN)?, lab.registry()?);
    let mut cli = docker::with_docker(&lab, &hosts, &private, json!({"withoutCri": true}))?;
    cli.run("apply", &["--bootstrap", &cli.file("data", TOUCH)?])?;
    // As on a machine whose Docker somebody else has set up.
    host.sh("sed -i '/live-restore/d' /etc/docker/daemon.json; systemctl restart docker")?;
    let busybox = format!("{}/busybox:latest", private.address());
    host.sh(&format!(
        "docker --config /var/lib/kubelet run --detach {busybox} sleep 4242"
    ))?;
    let container = || host.sh("pgrep -fx 'sleep 4242'; docker ps --quiet");
    let (running, started) = (container()?, invocation(host, "docker")?);

    cli.cluster["spec"]["registry"] = json!({"insecureRegistries": [plain.address()]});
    cli.run("reconfigure", &[])?;
    assert_ne!(invocation(host, "docker")?, started);
    host.sh(&format!("docker pull {}/busybox:latest", plain.address()))?;
    host.sh("test ! -e /var/lib/kubelet/config.json")?;
    assert_eq!(host.sh("find /etc/docker -name ca.crt")?, "");
    assert_eq!(cli.run("upgrade", &[])?.changes("a"), [""; 0]);
    assert_eq!(container()?, running);

    cli.run("reset", &[])?;
    docker::assert_clean(host, &before)
}
