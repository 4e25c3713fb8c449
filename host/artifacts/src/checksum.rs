//! What a download must hash to, and the files in which publishers say so.

use ring::digest::SHA256;
use url::Url;

use crate::address::shown;
use crate::transfer::{Fetcher, Request};
use crate::{Error, S3};

const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(crate) struct Checksum {
    /// In lower-case hex.
    pub sha256: String,
    /// Who says so.
    pub witness: String,
}

pub(crate) struct Published {
    pub id: String,
    /// Checksum files, tried in order.
    pub files: Vec<Url>,
    /// Names that the artifact may have in them, tried in order.
    pub names: Vec<String>,
}

pub(crate) enum Expected {
    Stated(Checksum),
    Published(Published),
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&SHA256, bytes))
}

pub(crate) fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn stated(id: &str, text: &str, witness: &str) -> Result<Expected, Error> {
    let text = text.strip_prefix("sha256:").unwrap_or(text);
    if !is_sha256(text) {
        return Err(Error::BadChecksum { id: id.to_owned() });
    }
    Ok(Expected::Stated(Checksum {
        sha256: text.to_ascii_lowercase(),
        witness: witness.to_owned(),
    }))
}

impl Checksum {
    pub fn verify(&self, url: &Url, actual: &str) -> Result<(), Error> {
        if actual == self.sha256 {
            return Ok(());
        }
        Err(Error::ChecksumMismatch {
            url: shown(url),
            expected: self.sha256.clone(),
            actual: actual.to_owned(),
            witness: self.witness.clone(),
        })
    }
}

impl Expected {
    /// What tells it from another, with no network.
    pub fn identity(&self) -> Vec<&str> {
        match self {
            Self::Stated(checksum) => vec![&checksum.sha256],
            Self::Published(Published { files, names, .. }) => files
                .iter()
                .map(Url::as_str)
                .chain(names.iter().map(String::as_str))
                .collect(),
        }
    }

    pub async fn resolve(&self, fetcher: &Fetcher, s3: Option<&S3>) -> Result<Checksum, Error> {
        let Published { id, files, names } = match self {
            Self::Stated(checksum) => return Ok(checksum.clone()),
            Self::Published(published) => published,
        };
        let unknown = |cause| Error::NoChecksum {
            id: id.clone(),
            cause,
        };
        let mut failure = unknown("there is no checksum file".into());
        for url in files {
            failure = match fetcher
                .small(&Request::new(url.clone(), s3), MAX_FILE_BYTES)
                .await
            {
                Ok(text) => match find(&String::from_utf8_lossy(&text), names) {
                    Some(sha256) => {
                        return Ok(Checksum {
                            sha256,
                            witness: shown(url),
                        });
                    }
                    None => unknown(format!("{} does not give one SHA-256 for it", shown(url))),
                },
                Err(missing @ Error::Missing { .. }) => unknown(missing.to_string()),
                Err(other) => other,
            };
        }
        Err(failure)
    }
}

/// The hash of the first of `names` that a checksum file lists, unless it lists two for it.
fn find(text: &str, names: &[String]) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    // `sha256sum < file` names it `-`.
    let bare = text
        .strip_suffix(" -")
        .unwrap_or(text)
        .trim_end_matches([' ', '*']);
    if is_sha256(bare) {
        return Some(bare.to_ascii_lowercase());
    }
    let entries: Vec<_> = text.lines().filter_map(entry).collect();
    let whole: fn(&str) -> &str = |path| path.strip_prefix("./").unwrap_or(path);
    let last_part: fn(&str) -> &str = |path| path.rsplit('/').next().unwrap_or(path);
    for name in names {
        for part in [whole, last_part] {
            let mut hashes = entries
                .iter()
                .filter(|(_, path)| part(path) == name)
                .map(|(hash, _)| hash);
            if let Some(first) = hashes.next() {
                return hashes
                    .all(|other| other.eq_ignore_ascii_case(first))
                    .then(|| first.to_ascii_lowercase());
            }
        }
    }
    None
}

/// The hash and path in a line of GNU or BSD form. Other lines, such as PGP armour, have none.
fn entry(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (hash, path) = match line.strip_prefix("SHA256 (") {
        Some(rest) => rest.rsplit_once(") = ").map(|(path, hash)| (hash, path))?,
        None => line
            .split_once([' ', '\t'])
            .map(|(hash, path)| (hash, path.trim_start().trim_start_matches('*')))?,
    };
    is_sha256(hash).then_some((hash, path))
}
