//! The `docker` plugin on real dockerd, and on real cri-dockerd where there is one.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use keyway_e2e::{Cli, given_path};
use keyway_lab::{
    Access, DOCKER, Host, Lab, Registry, Run, condition, docker_archive, sha256, wait_for,
};
use serde_json::{Value, json};

use crate::support::images::{LOGIN, PASSWORD, with_password};
use crate::support::{Before, TIMEOUT, alone, busybox, kubeadm_init};

/// Docker asks for a lower OOM score and, for a privileged container, for every capability.
/// A lab host has less to give, so this runc asks for less.
const MODEST_RUNC: &str = r#"#!/bin/sh
for word; do
    [ "$previous" != --bundle ] || sed -Ei -e 's/"oomScoreAdj":-[0-9]+/"oomScoreAdj":0/' \
        -e 's/"CAP_SYS_(BOOT|MODULE|RESOURCE|TIME)",//g' "$word/config.json"
    previous=$word
done
exec runc "$@"
"#;

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn dockerd_pulls_with_each_registry_setting_and_a_reset_leaves_a_clean_host() -> Result<()> {
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let (host, before) = (&hosts[0], Before::take(&hosts)?);
    let (mirror, own) = (lab.registry()?, lab.secure_registry(LOGIN)?);
    let unverified = lab.secure_registry(Access::Open)?;
    let mut cli = with_docker(&lab, &hosts, &own, json!({"withoutCri": true}))?;
    apply_twice(&cli, &[])?;
    let running = host.sh("docker info --format '{{.ServerVersion}} {{.CgroupDriver}}'")?;
    assert!(
        running.starts_with(DOCKER) && running.ends_with(" systemd"),
        "{running}"
    );

    // The private CA is trusted, and the login is where kubelet looks.
    let images = host.sh("docker images --format {{.Repository}}")?;
    assert!(images.contains(&format!("{}/kube-apiserver", own.address())));
    assert_refused(host, &busybox(&own), "no basic auth credentials");
    assert_eq!(host.sh("stat -c %a /var/lib/kubelet/config.json")?, "600");
    host.sh(&format!(
        "docker --config /var/lib/kubelet pull {}",
        busybox(&own)
    ))?;

    assert_refused(host, &busybox(&unverified), "unknown authority");
    assert_refused(host, &busybox(mirror), "HTTP response to HTTPS client");
    let insecure = [unverified.address(), mirror.address()];
    cli.set(&json!({"registry": {"insecureRegistries": insecure}}));
    cli.set(&json!({"registry": {"registryMirrors": [mirror.url()]}}));
    cli.run("apply", &[])?;
    for image in [&busybox(&unverified), &busybox(mirror)] {
        host.sh(&format!("docker pull {image}"))?;
    }
    host.sh("docker pull docker.io/coredns/coredns:v1.12.1")?;
    assert!(mirror.log()?.contains("/v2/coredns/coredns/manifests/"));

    host.sh(&format!("docker run --detach {} sleep 4242", busybox(&own)))?;
    wait_for("the container", TIMEOUT, || {
        host.sh("pgrep -fx 'sleep 4242'")
    })?;
    cli.run("reset", &[])?;
    assert_clean(host, &before)
}

#[test]
#[ignore = "needs root and KEYWAY_CRI_DOCKERD: run by cargo xtask test"]
fn with_cri_dockerd_a_node_becomes_ready_and_a_reset_leaves_a_clean_host() -> Result<()> {
    let program = given_path("KEYWAY_CRI_DOCKERD")
        .context("set KEYWAY_CRI_DOCKERD to the path of a cri-dockerd")?;
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a"])?;
    let host = &hosts[0];
    host.write("/opt/modest-runc", MODEST_RUNC)?;
    host.sh("chmod +x /opt/modest-runc")?;
    let (before, own) = (Before::take(&hosts)?, lab.secure_registry(LOGIN)?);
    let config =
        json!({"default-runtime": "modest", "runtimes": {"modest": {"path": "/opt/modest-runc"}}});
    let mut cli = with_docker(&lab, &hosts, &own, json!({"config": config}))?;

    let folder = lab.dir().join("cri-dockerd");
    fs::create_dir(&folder)?;
    fs::copy(program, folder.join("cri-dockerd"))?;
    let archive = Command::new("tar")
        .args(["--create", "--use-compress-program=gzip -1", "cri-dockerd"])
        .current_dir(lab.dir())
        .run_with(&[])?;
    // The version only names the file.
    let path = "/Mirantis/cri-dockerd/releases/download/v0.3.0/cri-dockerd-0.3.0.amd64.tgz";
    publish(&lab, &mut cli, ("cri-dockerd", "0.3.0"), path, &archive)?;

    let data = cli.file("data", kubeadm_init(&own))?;
    apply_twice(&cli, &["--bootstrap", &data])?;
    let workload = lab.workload(host)?;
    workload.install_network(&hosts)?;
    let node = workload.wait_for("node/a", TIMEOUT, |node| {
        condition(node, "Ready")["status"] == "True"
    })?;
    let runtime = node["status"]["nodeInfo"]["containerRuntimeVersion"].to_string();
    assert!(runtime.contains(&format!("docker://{DOCKER}")), "{runtime}");
    // CoreDNS is ready only with a pod network and a Service that leads to the API server.
    workload.wait_for("deployment/coredns -n kube-system", TIMEOUT, |coredns| {
        coredns["status"]["readyReplicas"].as_u64() > Some(0)
    })?;

    cli.run("reset", &[])?;
    assert_clean(host, &before)
}

/// Manifests for Docker with these settings, and for a private registry with a login and its own CA.
pub fn with_docker<'a>(
    lab: &'a Lab,
    hosts: &[Host],
    registry: &Registry,
    settings: Value,
) -> Result<Cli<'a>> {
    let mut cli = Cli::new(lab, hosts)?;
    cli.cluster["spec"]["registry"] = with_password(registry, PASSWORD)?;
    cli.set(&json!({"plugins": [{"name": "docker", "settings": settings}]}));
    cli.set_template(&json!({"containerManager": {"type": "docker"}}));
    let path = format!("/linux/static/stable/x86_64/docker-{DOCKER}.tgz");
    let archive = fs::read(docker_archive()?)?;
    publish(lab, &mut cli, ("docker", DOCKER), &path, &archive)?;
    Ok(cli)
}

/// Puts a release on the mirror, and its version and checksum in an override.
fn publish(
    lab: &Lab,
    cli: &mut Cli,
    (id, version): (&str, &str),
    path: &str,
    archive: &[u8],
) -> Result<()> {
    lab.mirror()?.put(path, archive);
    let entry = json!({"id": id, "version": version, "checksum": {"value": sha256(archive)?}});
    let overrides = &mut cli.cluster["spec"]["component"]["overrides"];
    overrides.as_array_mut().unwrap().push(entry);
    Ok(())
}

fn apply_twice(cli: &Cli, arguments: &[&str]) -> Result<()> {
    cli.run("apply", arguments)?;
    let again = cli.run("apply", arguments)?;
    ensure!(again.changes("a").is_empty(), "{again}");
    Ok(())
}

fn assert_refused(host: &Host, image: &str, reason: &str) {
    let error = host.sh(&format!("docker pull {image}")).unwrap_err();
    assert!(format!("{error:#}").contains(reason), "{error:#}");
}

/// A snapshot has neither firewall rules nor processes.
pub fn assert_clean(host: &Host, before: &Before) -> Result<()> {
    let left = host.sh("(iptables-save; ps -eo comm=; pgrep -afx 'sleep 4242') | grep -Ei 'docker|containerd|kube|etcd|pause|sleep 4242' || true")?;
    assert_eq!(left, "");
    // At its start, dockerd tries a 32-bit program. Where that crashes, the kernel leaves a dump.
    host.sh("if grep -qs qemu-check /core; then rm /core; fi")?;
    before.assert_restored(host)
}
