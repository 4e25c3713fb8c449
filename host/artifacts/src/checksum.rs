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

#[derive(Clone)]
pub(crate) struct Published {
    pub id: String,
    /// Checksum files, tried in order.
    pub files: Vec<Url>,
    /// Names that the artifact may have in them, tried in order.
    pub names: Vec<String>,
}

#[derive(Clone)]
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
    let text = text.trim_prefix("sha256:");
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
pub(crate) fn find(text: &str, names: &[String]) -> Option<String> {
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
    let whole: fn(&str) -> &str = |path| path.trim_prefix("./");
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
pub(crate) fn entry(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (hash, path) = match line.strip_prefix("SHA256 (") {
        Some(rest) => rest.rsplit_once(") = ").map(|(path, hash)| (hash, path))?,
        None => line
            .split_once([' ', '\t'])
            .map(|(hash, path)| (hash, path.trim_start().trim_start_matches('*')))?,
    };
    is_sha256(hash).then_some((hash, path))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::find;

    fn line(style: usize, hash: &str, name: &str) -> String {
        match style {
            0 => format!("{hash}  {name}"),
            1 => format!("{hash} *{name}"),
            2 => format!("{}\t./{name}", hash.to_uppercase()),
            3 => format!("{hash}  dist/release/{name}"),
            _ => format!("SHA256 ({name}) = {hash}"),
        }
    }

    #[test]
    fn two_hashes_for_one_name_are_no_answer() {
        let (one, two) = ("1".repeat(64), "2".repeat(64));
        let names = ["tool".to_owned()];
        assert_eq!(
            find(&format!("{one}  amd64/tool\n{two}  arm64/tool"), &names),
            None
        );
        assert_eq!(
            find(&format!("{one}  old/tool\n{two}  tool"), &names),
            Some(two)
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        // Two letters and a dot make many names prefixes and suffixes of each other.
        #[test]
        fn only_the_whole_name_matches(
            files in prop::collection::btree_map("[ab][ab.]{0,3}", "[0-9a-f]{64}", 1..8),
            wanted in "[ab][ab.]{0,3}",
            style in 0..5usize,
            newline in "\r?\n",
            signed: bool,
        ) {
            let mut lines: Vec<_> = files.iter().map(|(name, hash)| line(style, hash, name)).collect();
            if signed {
                lines.insert(0, "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n".into());
                lines.push("-----BEGIN PGP SIGNATURE-----\n\niQIzBAEB\n-----END PGP SIGNATURE-----".into());
            }
            let text = lines.join(&newline);
            for name in files.keys().chain([&wanted]) {
                let found = find(&text, std::slice::from_ref(name));
                prop_assert_eq!(found.as_ref(), files.get(name));
            }
        }

        #[test]
        fn a_bare_hash_counts_for_any_name(hash in "[0-9a-fA-F]{64}", start in "\u{feff}?", end in "(  -)?\r?\n?") {
            prop_assert_eq!(find(&format!("{start}{hash}{end}"), &[]), Some(hash.to_lowercase()));
        }

        #[test]
        fn other_text_has_no_hash(text in "([0-9a-f]{60,63}  a\n|[0-9a-f]{65,70}  a\n|SHA256 \\(a\\) = \n|\\PC{0,9}\n){0,6}") {
            prop_assert_eq!(find(&text, &["a".into()]), None);
        }
    }
}
