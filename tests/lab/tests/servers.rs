//! The promises of the lab's mirror, registries and management plane.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use keyway_lab::{Access, Lab, Run, parts, sha256};

const TIMEOUT: Duration = Duration::from_secs(60);

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn each_release_matches_its_checksum_and_its_version() -> Result<()> {
    let lab = Lab::new()?;
    let (mirror, host) = (lab.mirror()?, lab.host("a")?);
    let containerd = format!("containerd-static-{}-linux-amd64.tar.gz", parts::CONTAINERD);
    let cni = format!("cni-plugins-linux-amd64-v{}.tgz", parts::CNI_PLUGINS);
    let crictl = format!("crictl-v{}-linux-amd64.tar.gz", parts::CRICTL);
    // conda-forge builds the CNI plugins without their version.
    let releases = [
        (
            "kubelet",
            "kubelet.sha256".into(),
            "./kubelet",
            parts::KUBERNETES,
        ),
        (
            "runc.amd64",
            "runc.sha256sum".into(),
            "./runc.amd64",
            parts::RUNC,
        ),
        (
            &containerd,
            format!("{containerd}.sha256sum"),
            "bin/containerd",
            parts::CONTAINERD,
        ),
        (
            &cni,
            format!("{cni}.sha256"),
            "./bridge",
            "CNI bridge plugin",
        ),
        (
            &crictl,
            format!("{crictl}.sha256"),
            "./crictl",
            parts::CRICTL,
        ),
    ];
    for (name, checksums, program, version) in &releases {
        let url = mirror.url() + &mirror.path_of(name)?;
        let printed = host.sh(&format!(
            "cd /tmp; /usr/lib/apt/apt-helper download-file {url} {name} >&2
            case {name} in *gz) tar xf {name} ;; *) chmod +x {name} ;; esac; {program} --version 2>&1"
        ))?;
        assert!(printed.contains(version), "{name}: {printed}");
        let hash = sha256(host.read(&format!("/tmp/{name}"))?.as_slice())?;
        assert!(
            String::from_utf8(mirror.read(&mirror.path_of(checksums)?)?)?.contains(&hash),
            "{name}"
        );
    }
    assert_eq!(mirror.requests().len(), releases.len());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn apt_installs_from_the_mirror_after_an_update() -> Result<()> {
    let lab = Lab::new()?;
    let (mirror, host) = (lab.mirror()?, lab.host("a")?);
    let install = format!(
        "apt-get install --yes {}",
        parts::REPOSITORY_PACKAGES.join(" ")
    );
    assert!(host.sh(&install).is_err());
    let before = host.snapshot()?;
    host.sh(&format!("apt-get update --error-on=any; {install}"))?;
    assert!(
        before
            .diff(&host.snapshot()?)
            .lines()
            .any(|line| line.starts_with("+ package socat"))
    );
    assert!(mirror.bytes_sent() > 0);
    Ok(())
}

/// Asks for the pause image's tags, with kubectl as an HTTP client that every lab has.
fn pause_tags(lab: &Lab, url: &str, authority: Option<&Path>, options: &[&str]) -> Result<String> {
    lab.command(parts::kubernetes(parts::KUBERNETES)?.join("kubectl"))
        .args([
            "get",
            "--raw=/v2/pause/tags/list",
            "--kubeconfig=/dev/null",
            "--server",
            url,
        ])
        .args(authority.map(|file| format!("--certificate-authority={}", file.display())))
        .args(options)
        .run()
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_secure_registry_lets_in_only_those_with_its_credentials() -> Result<()> {
    let lab = Lab::new()?;
    let tags = pause_tags(&lab, &lab.registry()?.url(), None, &[])?;
    assert!(tags.contains("3.10"), "{tags}");

    let registry = lab.secure_registry(Access::Login {
        user: "user",
        password: "right",
    })?;
    let ask = |password| {
        pause_tags(
            &lab,
            &registry.url(),
            registry.ca_certificate(),
            &["--username=user", password],
        )
    };
    assert_eq!(ask("--password=right")?, tags);
    assert!(ask("--password=wrong").is_err());

    let registry = lab.secure_registry(Access::ClientCertificate)?;
    let identity = registry.client_identity().context("no identity")?;
    let certificate = format!("--client-certificate={}", identity.certificate.display());
    let key = format!("--client-key={}", identity.key.display());
    let ask =
        |options: &[&str]| pause_tags(&lab, &registry.url(), registry.ca_certificate(), options);
    assert_eq!(ask(&[&certificate, &key])?, tags);
    assert!(ask(&["--token=none"]).is_err());
    Ok(())
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn the_management_plane_defaults_converts_refuses_and_reconciles() -> Result<()> {
    let lab = Lab::new()?;
    let management = lab.management()?;
    let manifests = include_str!("cluster.yaml");
    let refusal = management
        .apply(&manifests.replace("replicas: 1", "replicas: 2"))
        .unwrap_err();
    assert!(refusal.to_string().contains("even number"), "{refusal}");
    management.apply(manifests)?;
    let control_plane = management.wait_for("kubeadmcontrolplane/one", TIMEOUT, |object| {
        object["metadata"]["ownerReferences"][0]["kind"] == "Cluster"
            && object["status"]["conditions"].is_array()
    })?;
    assert_eq!(
        control_plane["spec"]["rollout"]["strategy"]["type"],
        "RollingUpdate"
    );
    let old = management.get("clusters.v1beta1.cluster.x-k8s.io/one")?;
    assert_eq!(
        old["spec"]["controlPlaneRef"]["apiVersion"],
        "controlplane.cluster.x-k8s.io/v1beta2"
    );

    // The management cluster stands in for one that Cluster API has made.
    let value = format!("--from-file=value={}", management.kubeconfig().display());
    management.kubectl(&["create", "secret", "generic", "itself-kubeconfig", &value])?;
    assert_eq!(management.workload("itself")?.list("clusters")?.len(), 1);

    let mut as_account = management.command();
    as_account.env(
        "KUBECONFIG",
        management.kubeconfig_for("default", "default")?,
    );
    let refusal = as_account.args(["get", "secrets"]).run().unwrap_err();
    assert!(refusal.to_string().contains("Forbidden"), "{refusal}");
    assert!(
        management
            .clusterctl()
            .arg("version")
            .run()?
            .contains(parts::CLUSTER_API)
    );
    Ok(())
}
