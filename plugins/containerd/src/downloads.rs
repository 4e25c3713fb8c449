//! Versions and addresses of containerd and runc.

use keyway_sdk::runtime::CN_MIRROR;
use keyway_sdk::{Artifact, Download, Problem, Result, Version};

use crate::Cx;

pub const PROGRAMS: [&str; 3] = ["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"];
const RUNC: &str = "1.4.3";

pub fn version(cx: &Cx) -> Result<Version> {
    let default = if cx.kubernetes()?.at_least(1, 36) {
        "2.3.4"
    } else {
        "2.2.7"
    };
    let version = cx.version(
        "containerd",
        cx.request.container_manager.version.as_deref(),
        default,
    )?;
    if !version.at_least(1, 6) || version.major > 2 {
        return Err(Problem::new(
            format!("containerd {version} is not supported"),
            "set containerManager.version to one from 1.6 to 2.x, or leave it out",
        ));
    }
    Ok(version)
}

pub fn containerd(cx: &Cx) -> Result<Artifact> {
    let version = version(cx)?;
    let is_static = cx
        .settings
        .static_build
        .unwrap_or_else(|| glibc_is_too_old(cx, &version));
    Ok(release(cx, &version, is_static))
}

/// The build that a machine with another glibc would get, if there is one.
pub fn other_build(cx: &Cx) -> Result<Option<Artifact>> {
    let version = version(cx)?;
    let is_open = cx.settings.static_build.is_none() && version.at_least(1, 7);
    Ok(is_open.then(|| release(cx, &version, !glibc_is_too_old(cx, &version))))
}

fn release(cx: &Cx, version: &Version, is_static: bool) -> Artifact {
    let build = if is_static {
        "containerd-static"
    } else {
        "containerd"
    };
    let path = format!(
        "containerd/containerd/releases/download/v{version}/{build}-{version}-linux-{}.tar.gz",
        cx.facts.arch
    );
    let download = Download::new(
        "containerd",
        version.to_string(),
        format!("https://github.com/{path}"),
    );
    let download = if is_static {
        download
    } else {
        download.zone("cn", format!("https://{CN_MIRROR}/{path}"))
    };
    download
        .checksum_file("{file}.sha256sum")
        .archive(&PROGRAMS)
        .build()
}

pub fn runc(cx: &Cx) -> Result<Artifact> {
    let tag = cx.version("runc", None, RUNC)?.tag();
    let path = format!(
        "opencontainers/runc/releases/download/{tag}/runc.{}",
        cx.facts.arch
    );
    Ok(
        Download::new("runc", tag, format!("https://github.com/{path}"))
            .zone("cn", format!("https://{CN_MIRROR}/{path}"))
            .checksum_file("runc.sha256sum")
            .build(),
    )
}

/// Whether the system's glibc is older than the one that this release is linked against.
fn glibc_is_too_old(cx: &Cx, version: &Version) -> bool {
    let release: u32 = cx
        .os("VERSION_ID")
        .split('.')
        .next()
        .and_then(|major| major.parse().ok())
        .unwrap_or(u32::MAX);
    let like_rhel = cx.os("ID_LIKE").split(' ').any(|like| like == "rhel");
    let glibc_minor = match (cx.os("ID"), release) {
        ("debian", ..=10)
        | ("ubuntu", ..=19)
        | ("amzn", 2)
        | ("kylin", _)
        | ("openEuler", ..=21) => 28,
        ("debian", 11) | ("ubuntu", 20 | 21) | ("sles" | "opensuse-leap", ..=15) => 31,
        ("amzn", 2023) | ("openEuler", 22) => 34,
        (id, ..=9) if like_rhel || ["rhel", "centos", "ol"].contains(&id) => {
            if release == 9 {
                34
            } else {
                28
            }
        }
        _ => return false,
    };
    match (version.major, version.minor) {
        // Early 1.6 releases have no static build.
        (1, 6) => false,
        (1, _) | (2, 0) => glibc_minor < 31,
        _ => true,
    }
}
