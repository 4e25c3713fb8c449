//! Finds one platform's part of a container image.

use oci_client::Reference;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::repository::Repository;
use super::{Registries, parse};
use crate::checksum::{is_sha256, sha256};
use crate::error::one_line;
use crate::{Error, Store};

const MEDIA_TYPES: [&str; 4] = [
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
];
const MAX_CONFIG_BYTES: u64 = 4 << 20;
const NAME_ANNOTATION: &str = "org.opencontainers.image.ref.name";

/// An image whose manifests are known, and whose layers are still in the registry.
pub(super) struct Image {
    pub repository: Repository,
    /// Its name with its tag, unless it has only a digest.
    pub tagged: Option<String>,
    /// What an archive's index says of it, once for each of its names.
    pub entries: Vec<Value>,
    pub manifests: Vec<Vec<u8>>,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// An index, or one platform's manifest.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Manifest {
    media_type: Option<String>,
    manifests: Option<Vec<Descriptor>>,
    config: Descriptor,
    layers: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Descriptor {
    pub digest: String,
    pub size: u64,
    platform: Platform,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

impl Platform {
    fn is(&self, arch: &str) -> bool {
        self.os == "linux" && self.architecture == arch
    }
}

impl Image {
    /// Asks each place in turn, and fails as the last one does.
    pub async fn find(
        store: &Store,
        registries: &Registries,
        name: &str,
        arch: &str,
    ) -> Result<Self, Error> {
        let reference = parse(name)?;
        let mut failure = None;
        for place in registries.places(store, &reference)? {
            if let Some(earlier) = failure.take() {
                tracing::warn!("{earlier}; trying the next address");
            }
            match Self::read(place, &reference, arch).await {
                Ok(image) => return Ok(image),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| unusable(&reference, "it has no registry")))
    }

    async fn read(
        repository: Repository,
        reference: &Reference,
        arch: &str,
    ) -> Result<Self, Error> {
        let accept = MEDIA_TYPES.join(", ");
        let version = reference.digest().or(reference.tag()).unwrap_or("latest");
        let top = repository.manifest(version, &accept).await?;
        let mut manifest: Manifest = decode(reference, &top)?;
        let top_entry = manifest.entry(&top);
        let (mut own_entry, mut manifests) = (top_entry.clone(), vec![top]);
        let other_platform = || unusable(reference, format!("it has no build for linux/{arch}"));

        if let Some(builds) = &manifest.manifests {
            // The lowest variant runs on every machine of the architecture.
            let fitting = builds.iter().filter(|build| build.platform.is(arch));
            let build = fitting.min_by_key(|build| &build.platform.variant);
            let digest = checked(reference, build.ok_or_else(other_platform)?)?;
            let own = repository.manifest(digest, &accept).await?;
            manifest = decode(reference, &own)?;
            own_entry = manifest.entry(&own);
            // A pod that names a digest names that of the index.
            manifests.retain(|_| reference.digest().is_some());
            manifests.push(own);
        }
        for part in manifest.layers.iter().chain([&manifest.config]) {
            checked(reference, part)?;
        }
        let config = repository
            .blob(&manifest.config.digest, MAX_CONFIG_BYTES)
            .await?;
        if !decode::<Platform>(reference, &config.read().await?)?.is(arch) {
            return Err(other_platform());
        }

        let name = format!("{}/{}", reference.registry(), reference.repository());
        let tagged = reference.tag().map(|tag| format!("{name}:{tag}"));
        let pinned = reference.digest().map(|digest| format!("{name}@{digest}"));
        let named = |(name, mut entry): (Option<String>, Value)| {
            entry["annotations"] = json!({ NAME_ANNOTATION: name? });
            Some(entry)
        };
        let names = [(tagged.clone(), own_entry), (pinned, top_entry)];
        Ok(Self {
            repository,
            tagged,
            entries: names.into_iter().filter_map(named).collect(),
            manifests,
            config: manifest.config,
            layers: manifest.layers,
        })
    }
}

impl Manifest {
    fn entry(&self, bytes: &[u8]) -> Value {
        let implied = match self.manifests {
            Some(_) => OCI_IMAGE_INDEX_MEDIA_TYPE,
            None => OCI_IMAGE_MEDIA_TYPE,
        };
        json!({
            "mediaType": self.media_type.as_deref().unwrap_or(implied),
            "digest": format!("sha256:{}", sha256(bytes)),
            "size": bytes.len(),
        })
    }
}

/// A digest becomes part of an address, and of a name in the archive.
fn checked<'a>(reference: &Reference, part: &'a Descriptor) -> Result<&'a str, Error> {
    let is_valid = part.digest.strip_prefix("sha256:").is_some_and(is_sha256);
    let invalid = || {
        unusable(
            reference,
            "its manifest names a part without a SHA-256 digest",
        )
    };
    is_valid.then_some(part.digest.as_str()).ok_or_else(invalid)
}

fn decode<T: DeserializeOwned>(reference: &Reference, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|cause| unusable(reference, cause))
}

fn unusable(reference: &Reference, cause: impl std::fmt::Display) -> Error {
    Error::BadImage {
        reference: reference.whole(),
        cause: one_line(cause),
    }
}
