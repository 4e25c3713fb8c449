//! The files and images of a Kubernetes release.

use keyway_sdk::runtime::CN_MIRROR;
use keyway_sdk::{Artifact, Download, Result, node};

use crate::{Cx, PROGRAMS};

pub const CNI: &str = "kubecni";
pub const CNI_CN_MIRROR: &str = "containernetworking.pek3b.qingstor.com";
const CNI_VERSION: &str = "1.9.1";
const PUBLIC_REPOSITORY: &str = "registry.k8s.io";

/// The tags that kubeadm uses, each from a minor and patch version of Kubernetes 1 on.
type Tags = &'static [((u32, u32), &'static str)];
const PAUSE: Tags = &[
    ((0, 0), "3.7"),
    ((25, 0), "3.8"),
    ((26, 0), "3.9"),
    ((31, 0), "3.10"),
    ((34, 0), "3.10.1"),
    ((36, 0), "3.10.2"),
];
const ETCD: Tags = &[
    ((30, 0), "3.5.12-0"),
    ((30, 5), "3.5.15-0"),
    ((31, 14), "3.5.24-0"),
    ((32, 0), "3.5.16-0"),
    ((32, 10), "3.5.24-0"),
    ((33, 0), "3.5.21-0"),
    ((33, 6), "3.5.24-0"),
    ((34, 0), "3.6.4-0"),
    ((34, 2), "3.6.5-0"),
    ((35, 0), "3.6.6-0"),
    ((36, 0), "3.6.8-0"),
    ((37, 0), "3.7.0-0"),
];
const COREDNS: Tags = &[
    ((30, 0), "v1.11.1"),
    ((30, 5), "v1.11.3"),
    ((31, 0), "v1.11.1"),
    ((31, 1), "v1.11.3"),
    ((33, 0), "v1.12.0"),
    ((34, 0), "v1.12.1"),
    ((35, 0), "v1.13.1"),
    ((36, 0), "v1.14.2"),
    ((37, 0), "v1.14.6"),
];

pub fn artifacts(cx: &Cx) -> Result<Vec<Artifact>> {
    let (tag, arch) = (cx.kubernetes()?.tag(), &cx.facts.arch);
    let program = |(id, _): (&str, _)| {
        let path = format!("release/{tag}/bin/linux/{arch}/{id}");
        Download::new(id, tag.clone(), format!("https://dl.k8s.io/{path}"))
            .mirror_path(format!("/kubernetes-release/{path}"))
            .zone("cn", format!("https://{CN_MIRROR}/{path}"))
    };
    let cni = cx.version(CNI, None, CNI_VERSION)?.tag();
    let path = format!("plugins/releases/download/{cni}/cni-plugins-linux-{arch}-{cni}.tgz");
    let cni = Download::new(
        CNI,
        cni,
        format!("https://github.com/containernetworking/{path}"),
    )
    .zone("cn", format!("https://{CNI_CN_MIRROR}/{path}"))
    .archive(&[]);
    let downloads = PROGRAMS.into_iter().map(program).chain([cni]);
    Ok(downloads
        .map(|download| download.checksum_file("{file}.sha256").build())
        .collect())
}

pub fn pause_image(cx: &Cx) -> Result<String> {
    Ok(format!(
        "{}/pause:{}",
        repository(cx)?,
        tag(cx, "pause", PAUSE)?.unwrap_or_default()
    ))
}

/// What `kubeadm config images list` would print for this node.
pub fn images(cx: &Cx) -> Result<Vec<String>> {
    let repository = repository(cx)?;
    // A tag cannot hold a plus sign.
    let version = cx.kubernetes()?.tag().replace('+', "_");
    // kubeadm keeps CoreDNS in a folder only in its own repository.
    let coredns = if repository == PUBLIC_REPOSITORY {
        "coredns/coredns"
    } else {
        "coredns"
    };
    let mut images = vec![
        ("kube-proxy", Some(version.as_str())),
        (coredns, tag(cx, "coredns", COREDNS)?),
    ];
    if cx.request.host.control_plane {
        let control_plane = [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ];
        images.extend(control_plane.map(|name| (name, Some(version.as_str()))));
        images.push(("etcd", tag(cx, "etcd", ETCD)?));
    }
    let references = images
        .into_iter()
        .filter_map(|(name, tag)| Some(format!("{repository}/{name}:{}", tag?)));
    Ok(references.chain([pause_image(cx)?]).collect())
}

fn tag<'a>(cx: &'a Cx, id: &str, tags: Tags) -> Result<Option<&'a str>> {
    let version = cx.kubernetes()?;
    let known = tags
        .iter()
        .rev()
        .find(|(since, _)| *since <= (version.minor, version.patch));
    Ok(cx.named_version(id, None).or(known.map(|&(_, tag)| tag)))
}

pub fn repository(cx: &Cx) -> Result<String> {
    if let Some(repository) = &cx.settings.image_repository {
        return Ok(repository.trim_end_matches('/').into());
    }
    Ok(node::private_repository(cx)?.unwrap_or_else(|| PUBLIC_REPOSITORY.into()))
}
