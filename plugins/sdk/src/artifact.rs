//! Describing downloads.

use keyway_model::{Archive, Artifact};

use crate::strings;

/// Builds an [`Artifact`].
#[derive(Clone, Debug)]
pub struct Download(Artifact);

impl Download {
    /// A file at its publisher's site, which the capabilities must name.
    pub fn new(id: &str, version: String, url: String) -> Self {
        Self(Artifact {
            id: id.into(),
            version,
            url,
            ..Artifact::default()
        })
    }

    /// The name of the checksum file beside it, where `{file}` is the file's own name.
    pub fn checksum_file(mut self, name: &str) -> Self {
        self.0.checksum_file = Some(name.into());
        self
    }

    /// Its SHA-256, where that is known.
    pub fn sha256(mut self, hash: Option<&str>) -> Self {
        self.0.sha256 = hash.map(Into::into);
        self
    }

    /// Its path on an operator's mirror, where that differs from the publisher's.
    pub fn mirror_path(mut self, path: String) -> Self {
        self.0.mirror_path = Some(path);
        self
    }

    /// Its address in a zone.
    pub fn zone(mut self, zone: &str, url: String) -> Self {
        self.0.zones.insert(zone.into(), url);
        self
    }

    /// Marks it as a tar archive, of which these members are wanted. Empty means all.
    pub fn archive(mut self, members: &[&str]) -> Self {
        self.0.archive = Some(Archive {
            members: strings(members),
        });
        self
    }

    /// The artifact, for a `Resolution`.
    pub fn build(self) -> Artifact {
        self.0
    }
}
