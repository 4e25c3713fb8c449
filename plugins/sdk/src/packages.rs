//! What every repository plugin does, whatever its package manager.

use std::collections::BTreeSet;

use keyway_model::PackageSource;

use crate::{Artifact, Changes, Command, Context, Download, Problem, Result};

/// A repository plugin's own folder, which it reserves.
pub const FOLDER: &str = "/var/lib/keyway-packages";
/// Lists what the plugin has added. It is written before each install, and read at reset.
pub const RECORD: &str = "/var/lib/keyway-packages/added";
/// The root of the mounted package ISO.
pub const ISO_MOUNT: &str = "/var/lib/keyway-packages/iso";
/// The query that succeeds while the ISO is mounted.
pub const ISO_MOUNTED: &str = "mountpoint -q /var/lib/keyway-packages/iso";
/// The command that [`mount_iso`] runs.
pub const MOUNT: &str =
    "mount -o loop,ro /var/lib/keyway-packages/packages.iso /var/lib/keyway-packages/iso";
/// The command that ends what [`mount_iso`] began.
pub const UNMOUNT: &str = "umount /var/lib/keyway-packages/iso";
/// The query for the time. With it in its id, a command that is needed again runs again.
pub const NOW: &str = "date +%s";
/// How long a refresh, an install or a removal may take.
pub const TIMEOUT_SECONDS: u32 = 1800;

/// The packages to have, each once: those that plugins export for `format`, then the
/// operator's. `usual` stands in for the operator's list when only `iso` is set.
pub fn wanted<S>(cx: &Context<S>, format: &str, usual: &[&str]) -> Result<Vec<String>> {
    let repository = &cx.request.repository;
    let listed = match (&repository.packages, repository.iso.as_deref()) {
        (Some(packages), _) => packages.clone(),
        (None, None | Some("")) => Vec::new(),
        (None, Some(_)) => crate::strings(usual),
    };
    let needed = cx
        .exports
        .packages
        .iter()
        .filter_map(|package| package.0.get(format).cloned());
    let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
    for name in needed.chain(listed) {
        // A leading dash is an option, and apt takes a trailing one as "remove".
        if !is_word(&name, "+-._:=~") || name.ends_with('-') {
            return Err(Problem::new(
                format!("\"{name}\" is not a package name"),
                "correct repository.packages",
            ));
        }
        if seen.insert(name.clone()) {
            names.push(name);
        }
    }
    Ok(names)
}

/// The extra sources, once it is sure that each is signed and safe to put in a file.
pub fn sources<S>(cx: &Context<S>) -> Result<&[PackageSource]> {
    let sources = &cx.request.repository.sources;
    for source in sources {
        let mut parts = source.suites.iter().chain(&source.components);
        let fault = if !is_word(&source.name, "-_.") {
            "a name that is not letters, digits, dots and dashes"
        } else if !source.url.contains(":/") || !is_token(&source.url) {
            "no valid URL"
        } else if !parts.all(|part| is_token(part)) {
            "a suite or component that is not one word"
        } else if !source.key.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----") {
            "no ASCII-armoured public key"
        } else {
            continue;
        };
        return Err(Problem::new(
            format!("the package source \"{}\" has {fault}", source.name),
            "correct repository.sources",
        ));
    }
    Ok(sources)
}

/// Whether text is one word of printable ASCII, with no quote.
fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_graphic() && !"\"'".contains(c))
}

fn is_word(text: &str, others: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// The package ISO that the request names, as KubeKey publishes it. It comes from github.com.
pub fn iso<S>(cx: &Context<S>) -> Result<Option<Artifact>> {
    let (id, version, arch) = (cx.os("ID"), cx.os("VERSION_ID"), &cx.facts.arch);
    let name = match (cx.request.repository.iso.as_deref(), id) {
        (None | Some("" | "none"), _) => return Ok(None),
        (Some("auto"), "ubuntu") => format!("ubuntu-{version}-debs-{arch}.iso"),
        (Some("auto"), "debian") => format!("debian{version}-debs-{arch}.iso"),
        (Some("auto"), "centos") => format!("centos{version}-rpms-{arch}.iso"),
        (Some("auto"), _) => format!("{id}-{version}-{arch}.iso"),
        (Some(name), _) => name.to_owned(),
    };
    if !is_word(&name, "-_.+") {
        return Err(Problem::new(
            format!("\"{name}\" is not the name of a package ISO"),
            "set repository.iso to none, auto or a file name",
        ));
    }
    let stem = name
        .rsplit_once('-')
        .map_or(name.trim_end_matches(".iso"), |(stem, _)| stem);
    let url = format!("https://github.com/kubesphere/kubekey/releases/download/v2.2.2/{name}");
    let download = Download::new(id, version.into(), url);
    Ok(Some(
        download
            .checksum_file(&format!("{stem}.iso.sha256sum.txt"))
            .build(),
    ))
}

/// Mounts the ISO at [`ISO_MOUNT`]. `now` is the answer to [`NOW`].
pub fn mount_iso(out: &mut Changes, iso: &Artifact, now: &str) {
    out.install(&iso.id, &format!("{FOLDER}/packages.iso"), 0o644);
    out.folder(ISO_MOUNT, 0o755);
    out.run(&format!("mount-{now}"), Command::new(MOUNT));
}

/// Percent-encodes what could end a URL in a configuration file.
pub fn escape_url(url: &str) -> String {
    let escape = |byte: u8| match byte {
        b'!'..=b'~' if !b"\"'\\$".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    url.bytes().map(escape).collect()
}

/// A repository plugin's `resolve`: it refuses bad names and sources, and names the ISO.
pub fn resolve<S>(cx: &Context<S>, format: &str) -> Result<crate::Resolution> {
    wanted(cx, format, &[])?;
    sources(cx)?;
    Ok(crate::Resolution {
        artifacts: iso(cx)?.into_iter().collect(),
        ..Default::default()
    })
}
