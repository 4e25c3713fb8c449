//! The files of a k3s release.

use keyway_sdk::runtime::CN_MIRROR;
use keyway_sdk::{Changes, Download, Problem, Resolution, Result, Version};

use crate::Cx;

pub const BINARY: &str = "k3s";
const IMAGES: &str = "k3s-images";
/// k3s imports and pins every archive here as it starts.
const IMAGE_FOLDER: &str = "/var/lib/rancher/k3s/agent/images";

pub fn downloads(cx: &Cx) -> Result<Resolution> {
    let (version, arch) = (cx.kubernetes()?, cx.facts.arch.as_str());
    let tag = tag(&version)?;
    let download = |id, file: &str| {
        let path = format!("/k3s-io/k3s/releases/download/{tag}/{file}");
        let url = format!("https://github.com{}", path.replace('+', "%2B"));
        // The version as the Machine has it, which is how CAPKK's overrides name it.
        Download::new(id, version.tag(), url)
            .mirror_path(path)
            .checksum_file(&format!("sha256sum-{arch}.txt"))
    };
    let file = match arch {
        "amd64" => "k3s".to_owned(),
        _ => format!("k3s-{arch}"),
    };
    let in_china = format!("https://{CN_MIRROR}/k3s/releases/download/{tag}/linux/{arch}/k3s");
    let mut resolution = Resolution {
        artifacts: vec![download(BINARY, &file).zone("cn", in_china).build()],
        ..Resolution::default()
    };
    let images = download(IMAGES, &format!("k3s-airgap-images-{arch}.tar.zst")).build();
    if wants_images(cx) {
        resolution.artifacts.push(images);
    } else if cx.settings.air_gap_images.is_none() {
        resolution.alternatives.push(images);
    }
    Ok(resolution)
}

/// The release's tag. A version with no `+k3sN` means the first build.
fn tag(version: &Version) -> Result<String> {
    let Some((_, build)) = version.suffix.split_once('+') else {
        return Ok(format!("{}+k3s1", version.tag()));
    };
    let number = build.strip_prefix("k3s").unwrap_or_default();
    if number.is_empty() || !number.bytes().all(|digit| digit.is_ascii_digit()) {
        return Err(Problem::new(
            format!("{} is not a version of k3s", version.tag()),
            "write it as v1.34.3+k3s1",
        ));
    }
    Ok(version.tag())
}

fn wants_images(cx: &Cx) -> bool {
    let is_offline = !cx.image_archives.is_empty();
    cx.settings.air_gap_images.unwrap_or(is_offline)
}

/// The names have no version, so that an upgrade leaves no old archive.
pub fn place_images(cx: &Cx, out: &mut Changes) {
    if wants_images(cx) {
        out.install(IMAGES, &format!("{IMAGE_FOLDER}/k3s.tar.zst"), 0o600);
    }
    for id in &cx.image_archives {
        let path = format!("{IMAGE_FOLDER}/keyway-{}.tar", id.replace('/', "_"));
        out.install(id, &path, 0o600);
    }
}
