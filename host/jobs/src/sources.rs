//! Where a job's downloads come from.

use std::collections::BTreeMap;

use keyway_api::Component;
use keyway_artifacts::{Override, S3, Sources};
use keyway_engine::Fault;
use keyway_model::Artifact;

use crate::given;
use crate::secrets::{Secret, Secrets};

/// Those that Keyway installs on.
pub const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

/// A KKCluster's `component`, with its Secret read.
pub async fn sources(component: &Component, secrets: &dyn Secrets) -> Result<Sources, Fault> {
    let overrides = component.overrides.iter().map(|entry| Override {
        id: entry.id.clone(),
        arch: given(&entry.arch),
        version: given(&entry.version),
        url: given(&entry.url),
        path: given(&entry.path),
        sha256: given(entry.checksum.value.trim_start_matches("sha256:")),
        checksum_path: given(&entry.checksum.path),
    });
    let s3 = match &component.s3 {
        Some(service) => Some(s3(service, secrets).await?),
        None => None,
    };
    Ok(Sources {
        zone: given(&component.zone),
        host: given(&component.host),
        overrides: overrides.collect(),
        s3,
        site_mirror: given(&component.site_mirror),
    })
}

async fn s3(service: &keyway_api::S3, secrets: &dyn Secrets) -> Result<S3, Fault> {
    let secret = Secret::read(secrets, &service.secret, "component.s3.secret").await?;
    let secret = secret
        .with_any_of(&["accessKeyID"])?
        .with_any_of(&["secretAccessKey"])?;
    Ok(S3 {
        endpoint: given(&service.endpoint),
        region: given(&service.region),
        access_key: secret.text("accessKeyID")?.map(Into::into),
        secret_key: secret.text("secretAccessKey")?.map(Into::into),
    })
}

/// The image archive of each architecture, if the cluster asks for them.
pub(crate) fn image_archives(
    component: &Component,
    kubernetes_version: &str,
) -> Result<BTreeMap<String, Vec<Artifact>>, Fault> {
    if !component.image_archives {
        return Ok(BTreeMap::new());
    }
    if component.host.is_empty() {
        let remedy =
            "set `component.host` to where the output of `keyway artifacts pull` is served";
        return Err(Fault::new(
            "NoMirror",
            "`component.imageArchives` is set, but there is no mirror",
            remedy,
        ));
    }
    Ok(ARCHITECTURES
        .into_iter()
        .map(|arch| {
            (
                arch.to_owned(),
                vec![image_archive(kubernetes_version, arch)],
            )
        })
        .collect())
}

/// The archive of a cluster's images on a mirror. It has no version of its own, so that its
/// checksum is read anew for each job.
pub fn image_archive(kubernetes_version: &str, arch: &str) -> Artifact {
    Artifact {
        id: "images".to_owned(),
        mirror_path: Some(format!("/images/images-{kubernetes_version}-{arch}.tar")),
        checksum_file: Some("{file}.sha256".to_owned()),
        ..Artifact::default()
    }
}
