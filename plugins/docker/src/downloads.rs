//! Versions and addresses of Docker Engine and cri-dockerd.

use keyway_sdk::{Artifact, Download, Result};

use crate::Cx;

pub const CN_MIRROR: &str = "mirrors.aliyun.com";
pub const PROGRAMS: [&str; 2] = ["docker/docker", "docker/dockerd"];
/// What dockerd runs.
pub const HELPERS: [&str; 5] = [
    "docker/containerd",
    "docker/containerd-shim-runc-v2",
    "docker/docker-init",
    "docker/docker-proxy",
    "docker/runc",
];
pub const CRI_DOCKERD: [&str; 1] = ["cri-dockerd/cri-dockerd"];

/// Neither project publishes checksums. A version, then its SHA-256 for amd64 and for arm64.
/// The first is the default.
type Known = [(&'static str, &'static str, &'static str); 2];
const DOCKER_RELEASES: Known = [
    (
        "29.6.1",
        "b0df4a43a98d7ecb708acbdb5a34a3416e13b6e39bcbbdf296f51f0f3442b29f",
        "917a4bb83565bcacb38c430f08daae8b59db3256331ac23f22394f0542509881",
    ),
    (
        "29.6.0",
        "4d2f6782406b56eb43a519ad5078a6a79abe4d663328acb69136aceff5e05224",
        "17aede86d504841427b92e52d8ebb50d3fa67e5fd6d6a90a4224dfc81cd79ebc",
    ),
];
const CRI_DOCKERD_RELEASES: Known = [
    (
        "0.3.26",
        "87f31c964d974cdce9c883c79b69e355c3c323e51d3a7d36cda140e6df7b8d5a",
        "d33e46e0d7ce28b22fdf7fa6327961cf0220ec3814fd7cc482f8cb77e7fd986a",
    ),
    (
        "0.3.25",
        "adb9b9785dc10fe49107f5d9e6a62c4271d268a214b9813f5dce251afc9d78ff",
        "7eda6e815ed80ddf28095587038a8c48cb9af2060f7b45f9d8e68603c42caa67",
    ),
];

pub fn docker(cx: &Cx) -> Result<Artifact> {
    let field = cx.request.container_manager.version.as_deref();
    let (version, hash) = release(cx, "docker", field, &DOCKER_RELEASES)?;
    let machine = if cx.facts.arch == "arm64" {
        "aarch64"
    } else {
        "x86_64"
    };
    let path = format!("linux/static/stable/{machine}/docker-{version}.tgz");
    Ok(Download::new(
        "docker",
        version,
        format!("https://download.docker.com/{path}"),
    )
    .zone("cn", format!("https://{CN_MIRROR}/docker-ce/{path}"))
    .sha256(hash)
    .archive(&[&PROGRAMS[..], &HELPERS].concat())
    .build())
}

pub fn cri_dockerd(cx: &Cx) -> Result<Artifact> {
    let field = cx.request.container_manager.cri_dockerd_version.as_deref();
    let (version, hash) = release(cx, "cri-dockerd", field, &CRI_DOCKERD_RELEASES)?;
    let file = format!("cri-dockerd-{version}.{}.tgz", cx.facts.arch);
    let url =
        format!("https://github.com/Mirantis/cri-dockerd/releases/download/v{version}/{file}");
    Ok(Download::new("cri-dockerd", version, url)
        .sha256(hash)
        .archive(&CRI_DOCKERD)
        .build())
}

/// The version to install, and its hash if that is known.
fn release(
    cx: &Cx,
    id: &str,
    field: Option<&str>,
    known: &Known,
) -> Result<(String, Option<&'static str>)> {
    let [(default, ..), _] = known;
    let version = cx.version(id, field, default)?.to_string();
    let hashes = known.iter().find(|(own, ..)| *own == version);
    Ok((
        version,
        hashes.map(|&(_, amd64, arm64)| {
            if cx.facts.arch == "arm64" {
                arm64
            } else {
                amd64
            }
        }),
    ))
}
