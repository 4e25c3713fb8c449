//! One folder, served in each way that there is.

use std::fs;

use anyhow::Result;
use keyway_e2e::{Cli, machine_template, secret};
use keyway_lab::{Lab, S3, parts};
use serde_json::json;

use super::{add_arm64, files, folder, pull, wait_for_images};
use crate::support::{alone, busybox};

#[test]
#[ignore = "needs root: run by cargo xtask test"]
fn a_folder_is_enough_from_a_web_server_a_bucket_or_a_mirror_at_the_hosts_site() -> Result<()> {
    let _alone = alone();
    let lab = Lab::new()?;
    let (mirror, registry) = (lab.mirror()?, lab.registry()?);
    mirror.add_containerd(parts::CONTAINERD_1_7)?;
    let mut hosts = lab.hosts(&["web", "bucket"])?;
    hosts.extend([
        lab.host_with("curl", &["curl"])?,
        lab.host_with("wget", &["wget"])?,
    ]);
    let mut cli = Cli::new(&lab, &hosts)?;
    for (name, version) in [("old", parts::CONTAINERD_1_7), ("new", parts::CONTAINERD)] {
        let spec = json!({"containerManager": {"type": "containerd", "version": version}});
        cli.others.push(machine_template(name, &spec));
    }
    // Network plugins name their images by the digest of an index.
    let by_digest = format!(
        "{}/busybox@{}",
        registry.address(),
        add_arm64(registry, "busybox:latest")?
    );
    pull(&lab, &cli, &["--image", &by_digest])?;
    let (pulled, asked) = (mirror.requests().len(), registry.log()?);
    cli.set(&json!({"component": {"imageArchives": true}}));

    from_a_web_server(&lab, &mut cli)?;
    from_a_bucket(&lab, &mut cli)?;
    from_the_hosts_site(&lab, &mut cli)?;
    for host in &hosts {
        wait_for_images(host, |images| {
            images.len() == 8 && images.contains(&by_digest)
        })?;
    }
    for request in &mirror.requests()[pulled..] {
        assert!(
            ["/web/", "/site/"]
                .iter()
                .any(|copy| request.path.starts_with(copy)),
            "{request:?}"
        );
    }
    assert_eq!(registry.log()?, asked);

    // A later pull changes the archive under the same name, and reaches a host through the cache.
    cli.set(&json!({"component": {"host": format!("{}/web", mirror.url()), "siteMirror": null}}));
    let added = busybox(registry);
    pull(&lab, &cli, &["--from", &mirror.url(), "--image", &added])?;
    cli.run("apply", &["web", "--template", "old"])?;
    wait_for_images(&hosts[0], |images| images.contains(&added))
}

fn from_a_web_server(lab: &Lab, cli: &mut Cli) -> Result<()> {
    let mirror = lab.mirror()?;
    mirror.add_tree("/web", &folder(lab))?;
    cli.set(&json!({"component": {"host": format!("{}/web", mirror.url())}}));

    // The images have another name than the one that kubeadm would ask for.
    cli.set(&json!({"registry": {"namespaceOverride": "moved"}}));
    let report = cli.attempt("apply", &["web", "--template", "old"])?;
    report.failed("web", "distribution", &["lacks", "/moved/etcd:"])?;
    cli.set(&json!({"registry": {"namespaceOverride": null}}));
    cli.run("apply", &["web", "--template", "old"]).map(drop)
}

fn from_a_bucket(lab: &Lab, cli: &mut Cli) -> Result<()> {
    let s3 = lab.s3()?;
    for path in files(&folder(lab))? {
        s3.put(
            &format!("offline/{path}"),
            fs::read(folder(lab).join(&path))?,
        )?;
    }
    let keys = json!({"accessKeyID": S3::ACCESS_KEY, "secretAccessKey": S3::SECRET_KEY});
    cli.others.push(secret("bucket", keys));
    let service = json!({"endpoint": s3.endpoint(), "secret": "bucket"});
    cli.set(&json!({"component": {"host": format!("s3://{}/offline", S3::BUCKET), "s3": service}}));
    cli.run("apply", &["bucket", "--template", "new"]).map(drop)
}

fn from_the_hosts_site(lab: &Lab, cli: &mut Cli) -> Result<()> {
    const FETCHERS: [&str; 4] = ["curl", "wget", "--template", "new"];
    let mirror = lab.mirror()?;
    // A shell would make something else of this address.
    let prefix = "/site/$(id)'&;*";
    mirror.add_tree(prefix, &folder(lab))?;
    let (own, site) = (
        format!("file://{}", folder(lab).display()),
        format!("{}{prefix}", mirror.url()),
    );
    cli.set(&json!({"component": {"host": own, "siteMirror": site}}));
    let report = cli.attempt("check", &["bucket", "--template", "new"])?;
    report.failed("bucket", "check", &["curl or wget"])?;

    let runc = format!("{prefix}{}", mirror.path_of("runc.amd64")?);
    let mut tampered = mirror.read(&runc)?;
    tampered[1000] ^= 1;
    let oversized = tampered.repeat(3);
    for content in [tampered, oversized] {
        mirror.put(&runc, content);
        let report = cli.attempt("apply", &FETCHERS)?;
        for host in &FETCHERS[..2] {
            report.failed(
                host,
                "runtime",
                &["runc.amd64", "does not have the checksum"],
            )?;
        }
    }
    mirror.add_tree(prefix, &folder(lab))?;
    let report = cli.run("apply", &FETCHERS)?;
    for host in &FETCHERS[..2] {
        let done = report.done(host)?;
        assert!(done["bytesSent"].as_u64().unwrap() < 2 << 20, "{done}");
    }
    Ok(())
}
