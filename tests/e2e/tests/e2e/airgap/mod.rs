//! `keyway artifacts pull`, and clusters made from its folder alone.

mod pull;
mod serving;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, Cluster, Controller, Report, install_api, instance, version};
use keyway_lab::{GATEWAY, Host, Lab, Registry, Run, sha256, wait_for};
use serde_json::{Value, json};

use crate::support::{TIMEOUT, alone};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_cluster_comes_up_on_hosts_that_reach_only_each_other() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let hosts = lab.hosts(&["a", "b"])?;
    let (mirror, registry) = (lab.mirror()?, lab.registry()?);
    let instances: Vec<Value> = hosts.iter().map(instance).collect();
    let mut cluster = Cluster::from_template(&lab, "closed", &instances, 1)?;
    let mut cli = Cli::new(&lab, &hosts)?;
    let (own, others) = cluster
        .objects
        .iter()
        .cloned()
        .partition::<Vec<_>, _>(|object| object["kind"] == "KKCluster");
    cli.cluster = own[0].clone();
    cli.others.extend(others);
    pull(
        &lab,
        &cli,
        &["--image", &format!("{}/busybox", registry.address())],
    )?;

    cut_off(&lab, &hosts[0])?;
    let asked = (mirror.requests(), registry.log()?);
    install_api(&lab)?;
    let folder = folder(&lab).display().to_string();
    let _controller = Controller::start(&lab, &["--files-dir", &folder], "info")?;
    let component = json!({"host": format!("file://{folder}"), "imageArchives": true});
    cluster.set("KKCluster", &json!({"component": component}));
    cluster.apply()?;
    cluster.wait_until_running(2, |_, _| {})?;
    cluster.make_ready(&hosts)?.check_service()?;

    for host in &hosts {
        // kubeadm's seven, and busybox.
        wait_for_images(host, |images| images.len() == 8)?;
    }
    assert_eq!((mirror.requests(), registry.log()?), asked);
    Ok(())
}

/// Lets no host open a connection to the gateway, which is all that there is besides the hosts.
fn cut_off(lab: &Lab, host: &Host) -> Result<()> {
    let reaches_mirror = || {
        host.sh(&format!("bash -c ': </dev/tcp/{GATEWAY}/8080'"))
            .is_ok()
    };
    ensure!(reaches_mirror());
    for program in ["iptables", "ip6tables"] {
        // The host's copy of the program, run in the lab's network.
        lab.command("nsenter")
            .args(["--mount", "--target", &host.pid().to_string(), program])
            .args("--append INPUT --in-interface lab --protocol tcp --syn --jump REJECT".split(' '))
            .run()?;
    }
    ensure!(!reaches_mirror());
    Ok(())
}

fn folder(lab: &Lab) -> PathBuf {
    lab.dir().join("offline")
}

fn pull_command(lab: &Lab, cli: &Cli, arguments: &[&str]) -> Result<Command> {
    let mut command = lab.command(&cli.program);
    command
        .args(["artifacts", "pull", "-f", &cli.manifests()?, "--to"])
        .arg(folder(lab));
    command
        .arg("--state-dir")
        .arg(lab.dir().join("pull-state"))
        .args(arguments);
    if !arguments.contains(&"--kubernetes-version") {
        command.args(["--kubernetes-version", &version()]);
    }
    Ok(command)
}

fn pull(lab: &Lab, cli: &Cli, arguments: &[&str]) -> Result<Report> {
    let report = Report::of(&mut pull_command(lab, cli, arguments)?)?;
    ensure!(report.succeeded, "keyway artifacts pull failed:\n{report}");
    Ok(report)
}

/// The paths of all files in a folder, within it.
fn files(folder: &Path) -> Result<BTreeSet<String>> {
    let listed = Command::new("find")
        .arg(folder)
        .args(["-type", "f", "-printf", "%P\\n"])
        .run()?;
    Ok(listed.lines().map(str::to_owned).collect())
}

/// The runtime tells kubelet of an imported image only a moment after the import.
fn wait_for_images(host: &Host, are_right: impl Fn(&BTreeSet<String>) -> bool) -> Result<()> {
    wait_for(&format!("the images of {}", host.name()), TIMEOUT, || {
        let images = pinned_images(host)?;
        ensure!(are_right(&images), "it has {images:#?}");
        Ok(())
    })
}

/// The names of a host's images, each of which kubelet must see as pinned.
fn pinned_images(host: &Host) -> Result<BTreeSet<String>> {
    let listed: Value = serde_json::from_str(&host.sh("crictl images --output json")?)?;
    let mut names = BTreeSet::new();
    for image in listed["images"].as_array().unwrap() {
        ensure!(image["pinned"] == true, "this is not pinned: {image}");
        let own = ["repoTags", "repoDigests"]
            .iter()
            .flat_map(|key| image[key].as_array().unwrap());
        names.extend(own.map(|name| name.as_str().unwrap().to_owned()));
    }
    Ok(names)
}

/// Turns an image into an index that also has a stand-in for arm64. Gives the index's digest.
fn add_arm64(registry: &Registry, image: &str) -> Result<String> {
    const OCI: &str = "application/vnd.oci.image";
    let (repository, tag) = image.split_once(':').unwrap();
    let describe = |kind: &str, content: &[u8]| -> Result<Value> {
        Ok(
            json!({"mediaType": format!("{OCI}.{kind}"), "digest": format!("sha256:{}", sha256(content)?), "size": content.len()}),
        )
    };
    let (config, layer) = (
        br#"{"os": "linux", "architecture": "arm64"}"#,
        b"a layer for arm64",
    );
    registry.add_blob(repository, config)?;
    registry.add_blob(repository, layer)?;
    let arm64 = json!({
        "schemaVersion": 2,
        "mediaType": format!("{OCI}.manifest.v1+json"),
        "config": describe("config.v1+json", config)?,
        "layers": [describe("layer.v1.tar", layer)?],
    });
    let mut builds = Vec::new();
    for (arch, manifest) in [
        ("arm64", arm64.to_string().into_bytes()),
        ("amd64", registry.manifest(repository, tag)?),
    ] {
        registry.add_manifest(repository, arch, &manifest)?;
        let mut build = describe("manifest.v1+json", &manifest)?;
        build["platform"] = json!({"os": "linux", "architecture": arch});
        builds.push(build);
    }
    let index = json!({"schemaVersion": 2, "mediaType": format!("{OCI}.index.v1+json"), "manifests": builds});
    registry.add_manifest(repository, tag, index.to_string().as_bytes())
}
