//! Where an artifact is, and what vouches for it.

use keyway_model::Artifact;
use url::Url;

use crate::address::{self, ANY, WEB};
use crate::checksum::{self, Expected, Published};
use crate::{Error, S3, guard};

/// The operator's say on downloads. An empty string counts as absent.
#[derive(Clone, Default)]
pub struct Sources {
    /// Picks among an artifact's other addresses. It is ignored once there is a `host`.
    pub zone: Option<String>,
    /// A mirror of everything: `http(s)://host/prefix`, `s3://bucket/prefix` or `file:///folder`.
    pub host: Option<String>,
    pub overrides: Vec<Override>,
    pub s3: Option<S3>,
    /// A mirror from which the machine fetches its files by itself.
    pub site_mirror: Option<String>,
}

/// Another address or checksum for one artifact. Of several that match, the most specific
/// one that sets a field decides it.
#[derive(Clone, Default)]
pub struct Override {
    pub id: String,
    /// Absent, it matches any.
    pub arch: Option<String>,
    /// Absent, it matches any. A leading `v` is ignored.
    pub version: Option<String>,
    /// Replaces the whole address.
    pub url: Option<String>,
    /// Replaces the path, below the prefix of `host`.
    pub path: Option<String>,
    pub sha256: Option<String>,
    /// A checksum file: a URL, or a path on the artifact's server.
    pub checksum_path: Option<String>,
}

pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

struct Located {
    url: Url,
    /// What an override's paths are below.
    base: Url,
    in_zone: bool,
}

impl Sources {
    /// The address that an artifact is fetched from. It may hold the operator's login.
    pub fn locate(&self, artifact: &Artifact, arch: &str) -> Result<Url, Error> {
        Ok(self.located(artifact, arch)?.url)
    }

    /// Where the machine fetches an artifact by itself, if it does.
    pub fn at_site(&self, artifact: &Artifact, arch: &str) -> Result<Option<Url>, Error> {
        const WHAT: &str = "the site mirror";
        let Some(mirror) = given(&self.site_mirror) else {
            return Ok(None);
        };
        let base = address::parse(mirror, WEB, WHAT)?;
        guard::admit(&base, None)?;
        if address::shown(&base) != base.as_str() {
            return Err(Error::BadAddress {
                what: WHAT.into(),
                cause: "it has a login or a query, which any user of a machine could see".into(),
            });
        }
        self.on_mirror(mirror).locate(artifact, arch).map(Some)
    }

    /// These sources with every file on another mirror, at the path that it has below `host`.
    #[must_use]
    pub fn on_mirror(&self, mirror: &str) -> Self {
        let mut moved = self.clone();
        moved.host = Some(mirror.to_owned());
        moved
            .overrides
            .iter_mut()
            .for_each(|entry| entry.url = None);
        moved
    }

    /// These sources without their mirror, and without the paths that are on it.
    #[must_use]
    pub fn without_mirror(&self) -> Self {
        let mut direct = self.clone();
        if given(&direct.host.take()).is_some() {
            for entry in direct
                .overrides
                .iter_mut()
                .filter(|entry| given(&entry.url).is_none())
            {
                entry.path = None;
                entry.checksum_path.take_if(|path| !path.contains("://"));
            }
        }
        direct
    }

    /// Whether an override sends for the artifact, or for its checksum, past any mirror.
    pub fn bypass_mirror(&self, artifact: &Artifact, arch: &str) -> bool {
        self.matching(artifact, arch).iter().any(|entry| {
            given(&entry.url).is_some()
                || given(&entry.checksum_path).is_some_and(|path| path.contains("://"))
        })
    }

    /// Whether an override ties the artifact to one file, by its address or its hash.
    pub fn single_out(&self, artifact: &Artifact, arch: &str) -> bool {
        let mut overrides = self.matching(artifact, arch).into_iter();
        overrides.any(|entry| {
            [&entry.url, &entry.path, &entry.sha256]
                .into_iter()
                .any(|field| given(field).is_some())
        })
    }

    fn located(&self, artifact: &Artifact, arch: &str) -> Result<Located, Error> {
        let id = &artifact.id;
        let overrides = self.matching(artifact, arch);
        let moved = overrides
            .iter()
            .find(|entry| given(&entry.url).or(given(&entry.path)).is_some());
        if let Some(url) = moved.and_then(|entry| given(&entry.url)) {
            let url = address::parse(url, ANY, &format!("the url in the override of {id}"))?;
            return Ok(Located {
                base: address::root(&url),
                url,
                in_zone: false,
            });
        }
        let path = moved.and_then(|entry| given(&entry.path));
        let what = format!("the path of {id}");
        if let Some(host) = given(&self.host) {
            let base = address::parse(host, ANY, "the download host")?;
            let url = match path.or(given(&artifact.mirror_path)) {
                Some(path) => address::below(&base, path, &what)?,
                None => address::below(&base, publisher(artifact)?.path(), &what)?,
            };
            return Ok(Located {
                url,
                base,
                in_zone: false,
            });
        }
        let zone = given(&self.zone).and_then(|zone| artifact.zones.get(zone));
        let url = match zone {
            Some(url) => address::parse(url, WEB, &format!("the plugin's zone address for {id}"))?,
            None => publisher(artifact)?,
        };
        let base = address::root(&url);
        let url = path.map_or(Ok(url), |path| address::below(&base, path, &what))?;
        Ok(Located {
            url,
            base,
            in_zone: zone.is_some() && path.is_none(),
        })
    }

    /// The user's checksum, else the plugin's, else the published one.
    pub(crate) fn expected(&self, artifact: &Artifact, arch: &str) -> Result<Expected, Error> {
        let id = &artifact.id;
        let Located { url, base, in_zone } = self.located(artifact, arch)?;
        let publisher = publisher(artifact).ok();
        // A zone may give one architecture's file the name that another has in the list.
        let named_by = [(!in_zone).then_some(&url), publisher.as_ref()];
        let names: Vec<_> = named_by
            .into_iter()
            .flatten()
            .map(address::file_name)
            .collect();
        let published = |files| {
            Ok(Expected::Published(Published {
                id: id.clone(),
                files,
                names: names.clone(),
            }))
        };
        let what = format!("the checksum file of {id}");

        for entry in self.matching(artifact, arch) {
            if let Some(sha256) = given(&entry.sha256) {
                return checksum::stated(id, sha256, "the override");
            }
            match given(&entry.checksum_path) {
                Some(url) if url.contains("://") => {
                    return published(vec![address::parse(url, ANY, &what)?]);
                }
                Some(path) => return published(vec![address::below(&base, path, &what)?]),
                None => {}
            }
        }
        if let Some(sha256) = given(&artifact.sha256) {
            return checksum::stated(id, sha256, "the plugin");
        }
        let Some(pattern) = given(&artifact.checksum_file) else {
            return Err(Error::NoChecksum {
                id: id.clone(),
                cause: "neither the plugin nor the publisher has one".into(),
            });
        };
        let sites = [Some(&url), publisher.as_ref().filter(|_| in_zone)];
        let files = sites.into_iter().flatten().map(|site| {
            let file = site.path().rsplit('/').next().unwrap_or_default();
            address::beside(site, &pattern.replace("{file}", file), &what)
        });
        published(files.collect::<Result<_, _>>()?)
    }

    /// The overrides that apply, the most specific first.
    fn matching(&self, artifact: &Artifact, arch: &str) -> Vec<&Override> {
        let same_version = |version: &str| {
            version.trim_start_matches('v') == artifact.version.trim_start_matches('v')
        };
        let mut entries: Vec<_> = (self.overrides.iter())
            .filter(|entry| entry.id == artifact.id)
            .filter(|entry| given(&entry.arch).is_none_or(|wanted| wanted == arch))
            .filter(|entry| given(&entry.version).is_none_or(same_version))
            .collect();
        entries.sort_by_key(|entry| {
            (
                given(&entry.arch).is_none(),
                given(&entry.version).is_none(),
            )
        });
        entries
    }
}

/// A plugin may name web sites only: never a local file, nor a bucket with the operator's keys.
fn publisher(artifact: &Artifact) -> Result<Url, Error> {
    address::parse(
        &artifact.url,
        WEB,
        &format!("the plugin's address for {}", artifact.id),
    )
}
