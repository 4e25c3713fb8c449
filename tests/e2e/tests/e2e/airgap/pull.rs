//! What the folder holds, and how it gets there.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use keyway_e2e::{Cli, Report, machine_template, secret, version};
use keyway_lab::{Access, Lab, Run, parts, sha256, wait_for};
use serde_json::{Value, json};

use super::{add_arm64, files, folder, pull, pull_command};
use crate::support::TIMEOUT;

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_pull_survives_an_interruption_heals_damage_and_is_cheap_to_repeat() -> Result<()> {
    let lab = Lab::new()?;
    let (hosts, mirror, folder) = (lab.hosts(&["a"])?, lab.mirror()?, folder(&lab));
    let (user, password) = ("puller", "a \"password\"");
    let registry = lab.secure_registry(Access::Login { user, password })?;
    let mut cli = Cli::new(&lab, &hosts)?;
    cli.others.push(secret(
        "login",
        json!({"username": user, "password": password}),
    ));
    let auth = json!({"secret": "login", "caFile": registry.ca_certificate()});
    cli.cluster["spec"]["registry"] = json!({"privateRegistry": registry.address(), "auth": auth});

    let mut stopped = lab.spawn("pull", pull_command(&lab, &cli, &[])?)?;
    wait_for("the first file", TIMEOUT, || {
        ensure!(files(&folder)?.iter().any(|path| path.ends_with(".sha256")));
        Ok(())
    })?;
    assert!(!stopped.terminate()?.success());
    assert_eq!(
        hosts[0].logins()?,
        1,
        "the host is asked for its architecture"
    );
    for path in files(&folder)?
        .iter()
        .filter(|path| !path.contains(".sha256"))
    {
        assert!(
            fs::read(folder.join(path))? == mirror.read(&format!("/{path}"))?,
            "{path} is not whole"
        );
    }

    cli.set_host(0, &json!({"arch": "amd64"}));
    pull(&lab, &cli, &[])?;
    assert_eq!(hosts[0].logins()?, 1);
    assert_sound(&folder)?;
    let archive = folder.join(format!("images/images-{}-amd64.tar", version()));
    assert_eq!(
        names_in(&archive)?,
        kubeadm_images(parts::KUBERNETES, &registry.address())?
    );
    assert!(
        files(&folder)?
            .iter()
            .any(|path| path.contains("containerd-static-"))
    );

    // Without the cache too, only checksums and manifests are asked for.
    fs::remove_dir_all(lab.dir().join("pull-state/cache"))?;
    let (sent, log) = (mirror.bytes_sent(), registry.log()?.len());
    let again = pull(&lab, &cli, &[])?;
    assert!(!again.stdout.contains("pulled"), "{again}");
    assert!(mirror.bytes_sent() - sent < 10_000);
    let blobs = registry.log()?[log..]
        .lines()
        .filter(|line| line.contains("/blobs/"))
        .count();
    assert_eq!(blobs, 7, "one configuration for each image");

    let kubelet = folder.join(&mirror.path_of("kubelet")?[1..]);
    for file in [&archive, &kubelet] {
        fs::OpenOptions::new()
            .write(true)
            .open(file)?
            .write_all_at(b"damage", 1 << 20)?;
    }
    fs::remove_file(kubelet.with_file_name("kubeadm.sha256"))?;
    fs::create_dir(folder.join(".partial"))?;
    fs::write(folder.join(".partial/left-by-a-crash"), "half")?;
    assert_eq!(pull(&lab, &cli, &[])?.stdout.matches("pulled").count(), 2);
    assert_sound(&folder)
}

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_folder_serves_each_architecture_and_each_template() -> Result<()> {
    let lab = Lab::new()?;
    let (mirror, folder, kubernetes) = (lab.mirror()?, folder(&lab), parts::KUBERNETES_PREVIOUS);
    let registry = lab.secure_registry(Access::ClientCertificate)?;
    mirror.add_kubernetes(kubernetes)?;
    registry.add_kubernetes(kubernetes)?;
    // Stand-ins for the files of arm64, and for package ISOs.
    let mut published: Vec<_> = mirror
        .paths()
        .iter()
        .map(|path| path.replace("amd64", "arm64"))
        .collect();
    published.retain(|path| {
        path.contains("arm64") && !path.contains(".sha256") && !path.starts_with("/debian")
    });
    let release = "/kubesphere/kubekey/releases/download/v2.2.2";
    let isos = ["amd64", "arm64"].map(|arch| format!("{release}/debian12-debs-{arch}.iso"));
    let line = |path: &str, content: &[u8]| -> Result<String> {
        Ok(format!(
            "{}  {}\n",
            sha256(content)?,
            path.rsplit('/').next().unwrap()
        ))
    };
    let runc = mirror.path_of("runc.amd64")?;
    let mut all = line(&runc, &mirror.read(&runc)?)?;
    for path in published.iter().chain(&isos) {
        mirror.put(path, path);
        for ending in ["sha256", "sha256sum"] {
            mirror.put(&format!("{path}.{ending}"), line(path, path.as_bytes())?);
        }
        all += &line(path, path.as_bytes())?;
    }
    mirror.put(&mirror.path_of("runc.sha256sum")?, &all);
    mirror.put(&format!("{release}/debian12-debs.iso.sha256sum.txt"), &all);

    // There is no host, and no key to log in to one.
    let mut cli = Cli::new(&lab, &[])?;
    cli.others = vec![
        machine_template("plain", &json!({})),
        machine_template("packages", &json!({"repository": {"iso": "auto"}})),
    ];
    let identity = registry.client_identity().unwrap();
    let auth = json!({"caFile": registry.ca_certificate(), "certFile": identity.certificate, "keyFile": identity.key});
    cli.cluster["spec"]["registry"] = json!({"privateRegistry": registry.address(), "auth": auth});
    cli.set(&json!({"controlPlaneLoadBalancer": {"host": "api.lab.test"}, "component": {"host": "file:///not/here"}}));
    let url = mirror.url();
    let arguments = [
        "--kubernetes-version",
        kubernetes,
        "--from",
        &url,
        "--arch",
        "arm64",
        "--arch",
        "amd64",
        "--os",
        "debian:12",
    ];

    let refused = Report::of(&mut pull_command(&lab, &cli, &arguments[..8])?)?;
    assert!(
        !refused.succeeded && refused.stderr.contains("give `--os`"),
        "{refused}"
    );
    let refused = Report::of(&mut pull_command(&lab, &cli, &arguments)?)?;
    assert!(
        !refused.succeeded && refused.stderr.contains("no build for linux/arm64"),
        "{refused}"
    );

    let images = kubeadm_images(kubernetes, &registry.address())?;
    for image in &images {
        add_arm64(&registry, image.split_once('/').unwrap().1)?;
    }
    pull(&lab, &cli, &arguments)?;
    assert_sound(&folder)?;
    let files = files(&folder)?;
    assert!(
        isos.iter().all(|iso| files.contains(&iso[1..])),
        "{files:#?}"
    );
    for path in files.iter().filter(|path| path.contains("amd64")) {
        assert!(
            files.contains(&path.replace("amd64", "arm64")),
            "{path} has no twin"
        );
    }
    let stand_in = sha256(&b"a layer for arm64"[..])?;
    for (arch, has_stand_in) in [("amd64", false), ("arm64", true)] {
        let archive = folder.join(format!("images/images-v{kubernetes}-{arch}.tar"));
        assert_eq!(names_in(&archive)?, images);
        let members = Command::new("tar").arg("-tf").arg(&archive).run()?;
        assert_eq!(members.contains(&stand_in), has_stand_in);
    }
    Ok(())
}

/// Has `sha256sum` check every file in the folder against the checksum files.
fn assert_sound(folder: &Path) -> Result<()> {
    let (sums, files): (Vec<_>, Vec<_>) = files(folder)?
        .into_iter()
        .partition(|path| path.contains(".sha256"));
    let mut checked = 0;
    for path in sums.iter().map(|path| folder.join(path)) {
        let mut check = Command::new("sha256sum");
        checked += check
            .arg("--check")
            .arg(&path)
            .current_dir(path.parent().unwrap())
            .run()?
            .lines()
            .count();
    }
    ensure!(
        checked == files.len(),
        "only {checked} have a checksum among {files:#?}"
    );
    Ok(())
}

fn names_in(archive: &Path) -> Result<BTreeSet<String>> {
    let index = Command::new("tar")
        .arg("-xOf")
        .arg(archive)
        .arg("index.json")
        .run()?;
    let index: Value = serde_json::from_str(&index)?;
    let name = |entry: &Value| {
        entry["annotations"]["org.opencontainers.image.ref.name"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    Ok(index["manifests"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect())
}

fn kubeadm_images(version: &str, repository: &str) -> Result<BTreeSet<String>> {
    let listed = Command::new(parts::kubernetes(version)?.join("kubeadm"))
        .args(["config", "images", "list", "--kubernetes-version", version])
        .args(["--image-repository", repository])
        .run()?;
    Ok(listed.lines().map(str::to_owned).collect())
}
